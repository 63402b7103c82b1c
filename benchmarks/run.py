"""Print the tables of docs/performance.md. Start it again, and it goes on where it stopped."""

from collections.abc import Callable

import click
import faithfulness
import scale
import speed


@click.command(help=__doc__)
@click.argument("sections", nargs=-1)
@click.option("--device", default="cpu", show_default=True)
@click.option(
    "--exact-seconds",
    default=60.0,
    show_default=True,
    help="Exact searches that would take longer are timed as passes × one pass.",
)
@click.option("--as-they-stand", is_flag=True, help="Use the exact runs' bounds so far.")
def main(sections: tuple[str, ...], device: str, exact_seconds: float, as_they_stand: bool) -> None:
    available: dict[str, Callable[[], str]] = {
        "passes": lambda: speed.passes(device),
        "faster-rcnn": lambda: speed.faster_rcnn(device),
        "start-up": lambda: speed.start_up(device),
        "explanations": lambda: speed.explanations(device, exact_seconds),
        "overhead": lambda: speed.overhead(device),
        "held-out": lambda: faithfulness.held_out(device, as_they_stand),
        "growth": lambda: faithfulness.growth(device),
        "budgets": lambda: faithfulness.budgets(device, as_they_stand),
        "workers": lambda: scale.workers(device),
        "memory": lambda: scale.memory(device),
        "many-images": lambda: scale.many_images(device),
        "report": scale.large_report,
    }
    if set(sections) - set(available):
        raise click.UsageError(f"the sections are {', '.join(available)}")
    for name in sections or available:
        print(available[name](), flush=True)


if __name__ == "__main__":
    main()
