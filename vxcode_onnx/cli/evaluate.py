"""`vxcode evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import say, say_json, say_table

if TYPE_CHECKING:
    from vxcode_onnx.runs.evaluation import Evaluation, Group

_SHOWN = 10


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@options.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV alone.")
@click.option("--ranking", is_flag=True, help="List every detection, by its reliance on context.")
def evaluate(folder: Path, as_json: bool, as_csv: bool, ranking: bool) -> None:
    """Sum up a run by class and by box size, and rank its detections by reliance on context."""
    if as_json and as_csv:
        raise click.UsageError("pass --json or --csv, not both")

    from vxcode_onnx.runs import evaluation
    from vxcode_onnx.runs.folder import FAILURES

    found = evaluation.evaluate(folder)
    if as_json:
        say_json(found.to_dict())
    elif as_csv:
        text = found.detections_csv() if ranking else found.groups_csv()
        click.echo(text.encode(errors="backslashreplace"), nl=False)
    elif ranking:
        _say_ranking(found, len(found.detections))
    else:
        setup = found.setup
        way = f"{setup['search']} search" if setup["search"] else setup.get("method")
        say(f"{setup['file']}: {way}, reward {setup['reward']}")
        if (folder / FAILURES).exists():
            say(f"the run skipped some images; {folder / FAILURES} says why")
        _say_groups("Means, with 95% intervals", evaluation.CURVES, found.groups)
        few = [group for group in found.groups if group.by.endswith(("all", "size"))]
        _say_groups("Pointing games, against boxes", evaluation.POINTING[:3], few)
        _say_groups("Pointing games, against masks", evaluation.POINTING[3:], few)
        _say_ranking(found, _SHOWN)


def _say_groups(title: str, metrics: Sequence[str], groups: "list[Group]") -> None:
    if names := [name for name in metrics if any(name in group.metrics for group in groups)]:
        rows = []
        for group in groups:
            if counts := [group.metrics[name].n for name in names if name in group.metrics]:
                heading = group.by if group.name == "all" else f"{group.by}: {group.name}"
                rows.append([heading, max(counts), *(group.metrics.get(n, "") for n in names)])
        say_table(title, ["", "n", *(name.replace("_", " ") for name in names)], rows)
        say("")


def _say_ranking(found: "Evaluation", count: int) -> None:
    rows = [
        [
            f"{row.metrics['context_reliance']:.3f}",
            row.label,
            f"{row.score:.2f}",
            row.size,
            row.image,
            row.folder,
        ]
        for row in found.detections[:count]
        if "context_reliance" in row.metrics
    ]
    if rows:
        title = "Most reliant on context: the reward lost when only the box's cells show"
        say_table(title, ["lost", "class", "score", "size", "image", "result"], rows)
