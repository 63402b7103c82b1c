"""`vxcode explain`."""

import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import interrupts_deferred, note, progress_bar, say, say_json
from vxcode_onnx.files import check_holds_no_run, check_writable, fresh_path, replace_file
from vxcode_onnx.settings import BOX_VS_CLASS, MODES, modes_for

if TYPE_CHECKING:
    from vxcode_onnx.explainer.recorder import Job
    from vxcode_onnx.results.explanation import Explanation


@click.command(context_settings={"show_default": True})
@options.model_options
@click.argument("image", type=options.PATH)
@options.target_options
@options.explanation_options
@click.option("--box-vs-class", is_flag=True, help="Explain at three alphas, side by side.")
@options.out_option
@options.json_option
def explain(
    image: Path, out: Path, mode: str, box_vs_class: bool, as_json: bool, **rest: Any
) -> None:
    """Explain detections in an image. By default, the most confident one."""
    if box_vs_class and rest["alpha"] is not None:
        raise click.UsageError("--box-vs-class sets --alpha itself")
    alphas = BOX_VS_CLASS if box_vs_class else [rest["alpha"]]
    all_settings = [options.settings_in(rest | {"alpha": alpha}) for alpha in alphas]
    check_writable(out)
    check_holds_no_run(out)

    from vxcode_onnx.explainer.explaining import plan_jobs, run_jobs
    from vxcode_onnx.explainer.recorder import Recorder, part_of
    from vxcode_onnx.images import read_image

    pixels = read_image(image)
    detector = options.open_detector(rest)
    started = time.perf_counter()
    targets = options.pop_targets(rest, detector, pixels)
    names = {id(parts[0]): name for name, parts in targets.items()}
    saver = _Saver(out, image, names, time.perf_counter() - started)
    try:
        with progress_bar(f"explaining on {detector.provider}") as progress:
            for index, settings in enumerate(all_settings):
                recorder = Recorder(
                    detector, pixels, settings, part_of(progress, index, len(alphas))
                )
                recorder.on_result = saver.save
                run_jobs(recorder, plan_jobs(recorder, list(targets.values()), modes_for(mode)))
    except KeyboardInterrupt:
        if not saver.saved:
            note("there was no result yet, so nothing was saved")
        raise
    finally:
        if saver.saved:
            options.announce(detector)
            saver.report(as_json)
    for picture in saver.draw_box_against_class() if box_vs_class else ():
        (note if as_json else say)(f"box against class: {picture}")


@dataclasses.dataclass
class _Saver:
    out: Path
    image: Path
    names: dict[int, str]  # of the targets, by the identity of their first part
    detection_seconds: float  # counted once, in the first result
    saved: "list[tuple[str, Explanation, Path]]" = dataclasses.field(default_factory=list)

    def save(self, job: "Job", result: "Explanation") -> None:
        seconds = result.seconds + (0 if self.saved else self.detection_seconds)
        result = dataclasses.replace(result, seconds=seconds, image=self.image.name)
        name = self.names[id(job.target.parts[0])]
        method = [] if result.method == "vxcode" else [result.method]
        folder = fresh_path(self.out, [self.image.stem, name, result.label, *method, result.mode])
        with interrupts_deferred():
            self.saved.append((name, result, result.save(folder)))

    def report(self, as_json: bool) -> None:
        from vxcode_onnx.results.explanation import FIGURE

        saved = sorted(self.saved, key=lambda entry: list(self.names.values()).index(entry[0]))
        for name, result, folder in saved:
            for line in (*_summary(name, result), f"    picture: {folder / FIGURE}"):
                (note if as_json else say)(line)
        if saved[0][1].survivors_only:
            note("this model picks its own boxes, so the reward saw only those that survived")
        if as_json:
            say_json([result.to_dict() | {"folder": str(folder)} for _, result, folder in saved])

    def draw_box_against_class(self) -> list[Path]:
        from vxcode_onnx.results.figures import draw_box_against_class, to_png

        pictures = []
        for name in self.names.values():
            for mode in MODES:
                if trio := [r for own, r, _ in self.saved if (own, r.mode) == (name, mode)]:
                    words = [self.image.stem, name, trio[0].label, mode, "box_vs_class"]
                    pictures.append(fresh_path(self.out, words, ".png"))
                    replace_file(pictures[-1], to_png(draw_box_against_class(trio)))
        return pictures


def _summary(name: str, result: "Explanation") -> list[str]:
    from vxcode_onnx.results.captions import quality, sighting

    way = f"{result.search} search" if result.search else result.method
    lines = [
        f"{name}: {result.label} {result.score:.2f}, {result.mode}: {quality(result)} "
        f"({way}, {result.passes:,} passes, {result.seconds:.1f} s)"
    ]
    if result.seen is not None:
        lines.append(f"    {sighting(result)}")
    elif name == "box":
        lines.append("    the model does detect it, so this explains that detection")
    return lines
