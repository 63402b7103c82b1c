"""`vxcode compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import note, progress_bar, say, say_json
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import check_holds_no_run, check_writable, fresh_path
from vxcode_onnx.settings import NOISE_RUNS

if TYPE_CHECKING:
    from vxcode_onnx.detector.detections import Detection
    from vxcode_onnx.detector.detector import Detector

_PER_MODEL: dict[str, Any] = {"family": str, "spec": options.PATH, "size": int}
_model_options = options.all_of(
    *(
        click.option(f"--{name}{suffix}", type=kind, help=f"For {whom}.")
        for name, kind in _PER_MODEL.items()
        for suffix, whom in (("", "both models"), ("-a", "MODEL_A"), ("-b", "MODEL_B"))
    )
)


@click.command(context_settings={"show_default": True})
@click.argument("model_a", type=options.PATH)
@click.argument("model_b", type=options.PATH)
@click.argument("image", type=options.PATH)
@_model_options
@options.device_option
@options.detection_option
@options.label_option
@options.all_option
@options.threshold_option
@options.search_options
@click.option("--noise-runs", default=NOISE_RUNS, help="Perturbed images for the noise floor.")
@options.out_option
@options.json_option
def compare(image: Path, out: Path, threshold: float, as_json: bool, **rest: Any) -> None:
    """Explain an object that two models detect, and replay each one's order on the other.

    By default it is the most confident of MODEL_A's detections that MODEL_B shares.
    """
    options.settings_in(rest)
    check_writable(out)
    check_holds_no_run(out)

    from vxcode_onnx.detector.choosing import choose_pairs
    from vxcode_onnx.detector.matching import match
    from vxcode_onnx.explainer import comparing
    from vxcode_onnx.explainer.recorder import part_of
    from vxcode_onnx.images import read_image

    pixels = read_image(image)
    detectors = _open_both(rest)
    first, second = (detector.detect(pixels, threshold) for detector in detectors)
    pairs = match(first, second)
    choice = [rest.pop(name) for name in ("indices", "label", "everything")]
    chosen, saved = choose_pairs(first, second, pairs, threshold, *choice), []
    for detector in detectors:
        options.announce(detector)
    tell = note if as_json else say
    alone = {
        "only_a": [each for i, each in enumerate(first) if i not in pairs],
        "only_b": [each for i, each in enumerate(second) if i not in pairs.values()],
    }
    tell(
        f"both detect {len(pairs)}; only A: {_names(alone['only_a'])}; "
        f"only B: {_names(alone['only_b'])}"
    )
    with progress_bar("comparing") as progress:
        for number, (index, pair) in enumerate(chosen.items()):
            part = part_of(progress, number, len(chosen))
            for found in comparing.compare(detectors, pixels, pair, progress=part, **rest):
                words = [image.stem, str(index), pair[0].label, found.mode, "compared"]
                saved.append((index, found, found.save(fresh_path(out, words), image.name)))
    for index, found, folder in saved:
        tell(f"{index}: {found.a.explanation.label}, {found.mode} (IoU {found.iou:.2f})")
        for name, other, side in (("A", "B", found.a), ("B", "A", found.b)):
            tell(
                f"    {name}: {found.describe(side)}; on {other}'s order it loses {side.gap:.3f} "
                f"of search AUC (noise floor {side.noise_floor:.3f})"
            )
        tell(f"    picture: {folder / 'figure.png'}")
    tell("only a loss well above its noise floor shows that the models use different evidence")
    if as_json:
        records = [found.to_dict() | {"folder": str(folder)} for _, found, folder in saved]
        summaries = {name: [each.summary() for each in only] for name, only in alone.items()}
        say_json({"comparisons": records, **summaries})


def _open_both(rest: dict[str, Any]) -> "tuple[Detector, Detector]":
    from vxcode_onnx.detector.detector import Detector

    shared, device = {name: rest.pop(name) for name in _PER_MODEL}, rest.pop("device")
    detectors = []
    for side in "ab":
        own = {name: rest.pop(f"{name}_{side}") or value for name, value in shared.items()}
        try:
            detectors.append(Detector(rest.pop(f"model_{side}"), device=device, **own))
        except VxcodeError as error:
            flags = ", ".join(f"--{name}-{side}" for name in _PER_MODEL)
            hint = f" (for this model alone, the flags are {flags})" if "--" in str(error) else ""
            if any(shared.values()):
                hint = " (a flag without -a or -b at its end is for both models)"
            raise VxcodeError(f"MODEL_{side.upper()}: {error}{hint}") from None
    return detectors[0], detectors[1]


def _names(detections: "list[Detection]") -> str:
    from vxcode_onnx.detector.targets import Target

    return Target(tuple(detections)).label.replace(" + ", ", ") or "none"
