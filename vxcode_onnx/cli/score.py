"""`vxcode score`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import progress_bar, say, say_json
from vxcode_onnx.errors import VxcodeError


@click.command(context_settings={"show_default": True})
@options.model_options
@click.argument("image", type=options.PATH)
@click.argument("heatmap", type=options.PATH)
@options.target_options
@options.annotations_option
@options.scoring_options
@options.curve_option
@options.json_option
def score(image: Path, heatmap: Path, annotations: Path | None, as_json: bool, **rest: Any) -> None:
    """Score a heat map: a .npy file from anywhere, or a result's folder.

    A result is scored for its own target. A .npy file is scored for the most confident
    detection, unless another is named.
    """
    options.settings_in(rest)

    from vxcode_onnx.detector.targets import Target
    from vxcode_onnx.explainer import scoring
    from vxcode_onnx.images import read_image
    from vxcode_onnx.results.explanation import Explanation
    from vxcode_onnx.truth.annotations import Annotations

    pixels = read_image(image)
    heat = scoring.load_heat(heatmap)
    truth = Annotations(annotations).of(image) if annotations else None
    detector = options.open_detector(rest)
    is_named = any(rest[name] for name in ("indices", "label", "box", "together"))
    if isinstance(heat, Explanation) and not is_named:
        parts = scoring.target_of(heat, detector, pixels, rest["threshold"])
    else:
        parts, *others = options.pop_targets(rest, detector, pixels).values()
        if others:
            raise VxcodeError("a heat map is scored for one target; add --together, or name one")
    settings = {name: rest[name] for name in ("reward", "alpha", "fill", "curve_steps")}
    with progress_bar(f"scoring on {detector.provider}") as progress:
        scores = scoring.score(detector, pixels, parts, heat, truth, progress, **settings)
    options.announce(detector)

    target = Target(tuple(parts))
    areas = {"insertion": scores.insertion.auc, "deletion": scores.deletion.auc}
    if as_json:
        about = {name: getattr(target, name) for name in ("box", "class_id", "label", "score")}
        curves = {mode: asdict(getattr(scores, mode)) for mode in areas}
        verdict = scores.truth and asdict(scores.truth)
        say_json(about | areas | {"overall": scores.overall, "curves": curves, "truth": verdict})
        return
    figures = ", ".join(f"{mode} {auc:.3f}" for mode, auc in areas.items())
    say(f"{target.label} {target.score:.2f}: {figures}, over-all {scores.overall:.3f}")
    if scores.truth:
        say(f"by the annotations: {scores.truth.kind}")
        for name, games in (("box", scores.truth.box), ("mask", scores.truth.mask)):
            if games:
                hit, centre = ("hit" if each else "miss" for each in (games.hit, games.centre_hit))
                say(f"against its {name}: {hit} (box centre: {centre}), energy {games.energy:.3f}")
