"""`vxcode explain`."""

import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import note, progress_bar, say, say_json
from vxcode_onnx.files import check_writable, fresh_path
from vxcode_onnx.settings import FILLS, MODES, REWARDS, SEARCHES, Settings

if TYPE_CHECKING:
    from vxcode_onnx.results.explanation import Explanation


@click.command(context_settings={"show_default": True})
@options.model_options
@click.argument("image", type=options.PATH)
@click.option(
    "--detection",
    "indices",
    type=int,
    multiple=True,
    metavar="K",
    help="A position in detect's list; may be repeated. By default, the most confident.",
)
@click.option("--label", metavar="NAME", help="Choose among detections of this class only.")
@click.option("--all", "everything", is_flag=True, help="Explain every detection.")
@options.threshold_option
@click.option("--mode", type=click.Choice([*MODES, "both"]), default="both")
@click.option(
    "--search", type=click.Choice(SEARCHES), help="fast by default; exact is the paper's."
)
@click.option("--budget", type=int, metavar="PASSES", help="The most passes for each explanation.")
@click.option("--steps", type=int, metavar="CELLS", help="Stop once this many cells are ordered.")
@click.option("-r", default=Settings.r, help="Cells a step. From 2 on, the search is exact.")
@click.option("--top-l", default=Settings.top_l, help="With r ≥ 2, combine the best L cells.")
@click.option("--gamma", default=Settings.gamma, help="With r ≥ 2, the share of cells to combine.")
@click.option("--reward", type=click.Choice(REWARDS), default=Settings.reward)
@click.option("--alpha", type=float, help="Weigh the box (0) against the class (1).")
@click.option("--grid", type=int, metavar="D", help="D × D cells. By default 8, 16 or 24, by box.")
@click.option("--reach", type=float, help="Test only cells this near a small box (0.2 = a fifth).")
@click.option("--fill", type=click.Choice(FILLS), default=Settings.fill, help="Masked pixels.")
@options.out_option
@options.json_option
def explain(image: Path, out: Path, mode: str, as_json: bool, **rest: Any) -> None:
    """Explain detections in an image with VX-CODE."""
    choice = {name: rest.pop(name) for name in ("indices", "label", "everything", "threshold")}
    Settings(**{f.name: rest[f.name] for f in dataclasses.fields(Settings) if f.name in rest})
    check_writable(out)

    from vxcode_onnx.detector.targets import choose_targets
    from vxcode_onnx.explainer import Interrupted, explain_many
    from vxcode_onnx.images import read_image

    pixels = read_image(image)
    detector = options.open_detector(rest)
    started = time.perf_counter()
    targets = choose_targets(detector, pixels, **choice)
    detection_seconds = time.perf_counter() - started

    was_interrupted = False
    try:
        with progress_bar(f"explaining on {detector.provider}") as progress:
            results = explain_many(detector, pixels, list(targets.values()), mode, progress, **rest)
    except Interrupted as interrupt:
        results, was_interrupted = interrupt.explanations, True
    if results:
        options.announce(detector)
        results[0] = dataclasses.replace(results[0], seconds=results[0].seconds + detection_seconds)

    records = []
    for result in results:
        index = next(
            k for k, t in targets.items() if (t.box, t.label) == (result.box, result.label)
        )
        folder = result.save(fresh_path(out, [image.stem, str(index), result.label, result.mode]))
        records.append(result.to_dict() | {"folder": str(folder)})
        (note if as_json else say)(_summary(index, result))
        (note if as_json else say)(f"    picture: {folder / 'figure.png'}")
    if as_json:
        say_json(records)
    if was_interrupted:
        raise click.Abort


def _summary(index: int, result: "Explanation") -> str:
    quality = f"partial, {len(result.order)} cells" if result.partial else f"AUC {result.auc:.3f}"
    return (
        f"{index}: {result.label} {result.score:.2f}, {result.mode}: {quality} "
        f"({result.search} search, {result.passes:,} passes, {result.seconds:.1f} s)"
    )
