"""`vxcode explain`."""

import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import interrupts_deferred, note, progress_bar, say, say_json
from vxcode_onnx.files import check_writable, fresh_path
from vxcode_onnx.settings import FILLS, MODES, REWARDS, SEARCHES, Settings

if TYPE_CHECKING:
    from vxcode_onnx.detector.detections import Detection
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
    from vxcode_onnx.explainer import explain_many
    from vxcode_onnx.images import read_image

    pixels = read_image(image)
    detector = options.open_detector(rest)
    started = time.perf_counter()
    targets = choose_targets(detector, pixels, **choice)
    saver = _Saver(out, image.stem, targets, time.perf_counter() - started)
    try:
        with progress_bar(f"explaining on {detector.provider}") as progress:
            explain_many(
                detector, pixels, list(targets.values()), mode, progress, saver.save, **rest
            )
    except KeyboardInterrupt:
        if not saver.saved:
            note("no cell had been ordered yet, so nothing was saved")
        raise
    finally:
        if saver.saved:
            options.announce(detector)
            saver.report(as_json)


@dataclasses.dataclass
class _Saver:
    out: Path
    stem: str
    targets: "dict[int, Detection]"
    detection_seconds: float  # counted once, in the first result
    saved: "list[tuple[int, Explanation, Path]]" = dataclasses.field(default_factory=list)

    def save(self, result: "Explanation") -> None:
        if not self.saved:
            result = dataclasses.replace(result, seconds=result.seconds + self.detection_seconds)
        index = next(k for k, target in self.targets.items() if target.box is result.box)
        folder = fresh_path(self.out, [self.stem, str(index), result.label, result.mode])
        with interrupts_deferred():
            # Saved from a copy, so that the full-size heat map isn't kept.
            self.saved.append((index, result, dataclasses.replace(result).save(folder)))

    def report(self, as_json: bool) -> None:
        saved = sorted(self.saved, key=lambda entry: list(self.targets).index(entry[0]))
        for index, result, folder in saved:
            (note if as_json else say)(_summary(index, result))
            (note if as_json else say)(f"    picture: {folder / 'figure.png'}")
        if saved[0][1].survivors_only:
            note("this model picks its own boxes, so the reward saw only those that survived")
        if as_json:
            say_json([result.to_dict() | {"folder": str(folder)} for _, result, folder in saved])


def _summary(index: int, result: "Explanation") -> str:
    quality = f"partial, {len(result.order)} cells" if result.partial else f"AUC {result.auc:.3f}"
    return (
        f"{index}: {result.label} {result.score:.2f}, {result.mode}: {quality} "
        f"({result.search} search, {result.passes:,} passes, {result.seconds:.1f} s)"
    )
