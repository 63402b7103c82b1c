"""Score any heat map on a model: ours, or one made elsewhere."""

import itertools
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from vxcode_onnx.arrays import Array, Floats, Pixels
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.matching import match
from vxcode_onnx.detector.targets import Part, Target, TargetLike
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.explaining import check_detectors
from vxcode_onnx.explainer.recorder import Progress
from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.images import ImageLike, as_pixels
from vxcode_onnx.metrics.curves import Curve, order_curve, pixel_curve
from vxcode_onnx.metrics.heatmaps import over_the_photo, read_heatmap, resized
from vxcode_onnx.metrics.pointing import peak_of
from vxcode_onnx.results.explanation import RECORD, Explanation
from vxcode_onnx.results.loading import load
from vxcode_onnx.settings import MODES, ScoringOptions, Settings
from vxcode_onnx.truth.objects import ImageTruth, Truth
from vxcode_onnx.truth.verdicts import (
    MISSED,
    UNJUDGED,
    Verdict,
    as_one,
    centre_pixel,
    check_classes,
    judge,
    sort_out,
)


@dataclass(frozen=True)
class Scores:
    insertion: Curve
    deletion: Curve
    truth: Verdict | None = None

    @property
    def overall(self) -> float:
        return self.insertion.auc - self.deletion.auc


def score(
    detector: Detector,
    image: ImageLike,
    target: TargetLike,
    heat: Explanation | Array | str | os.PathLike[str],
    truth: ImageTruth | None = None,
    progress: Progress | None = None,
    **options: Unpack[ScoringOptions],
) -> Scores:
    """Both curves of an explanation, an array or a .npy file; with `truth`, the pointing games.

    A VX-CODE result is ranked by its order, and anything else pixel by pixel.
    """
    check_detectors(detector)
    stage = Stage(detector, as_pixels(image), Settings(**options))
    checked, report = stage.target(target), progress or (lambda share: None)
    kind, objects = _objects_of(checked, stage, truth) if truth else ("", [])
    if isinstance(heat, str | os.PathLike):
        heat = load_heat(heat)
    if isinstance(heat, Explanation):
        if heat.image_wh != stage.frame.image_wh:
            raise VxcodeError("that explanation is of an image of another size")
        if heat.partial or heat.seen is False:
            raise VxcodeError("that explanation is partial or has no heat, so it can't be scored")
        verdict = heat.judged(kind, objects).truth if truth else None
        if heat.order is not None:
            return replace(_by_order(stage, checked, heat.order, heat.grid, report), truth=verdict)
        return replace(_by_pixel(stage, checked, heat.saliency, report), truth=verdict)
    plane, verdict = over_the_photo(heat, stage.frame), None
    if truth:
        whole = resized(plane, stage.frame.image_wh)
        centre = centre_pixel(checked.parts[0].box, stage.frame.image_wh)
        verdict = judge(kind, objects, whole, peak_of(whole), centre)
    return replace(_by_pixel(stage, checked, plane, report), truth=verdict)


def load_heat(path: str | os.PathLike[str]) -> Explanation | Array:
    """A result's folder, or a .npy file."""
    is_result = Path(path).is_dir() or Path(path).name == RECORD
    return load(path) if is_result else read_heatmap(path)


def target_of(
    result: Explanation, detector: Detector, image: Pixels, threshold: float
) -> list[Part]:
    """A stored result's target, as this detector sees it."""
    if result.seen is not None:
        return [detector.target_at(image, result.box, result.label, threshold)]
    return [*detector.find_again(image, result.together or [result])]


def _objects_of(target: Target, stage: Stage, truth: ImageTruth) -> tuple[str, list[Truth]]:
    if not isinstance(truth, ImageTruth):
        raise VxcodeError("truth is what `vx.Annotations(path).of(image_name)` gives")
    truth.check_size(stage.frame.image_wh)
    check_classes(truth, stage.class_names.values())
    if target.missed:
        [(_, found)] = sort_out(target.parts, truth)[0]
        return (UNJUDGED, []) if found is None else (MISSED, [truth.objects[found]])
    # A more confident detection may have taken the object.
    detections = stage.detector.detect(stage.pixels, 0.99 * min(p.score for p in target.parts))
    kinds, pairs = sort_out(detections, truth)[0], match(target.parts, detections)
    each = [kinds[pairs[i]] if i in pairs else (UNJUDGED, None) for i in range(len(target.parts))]
    kind, objects = as_one(each)
    return kind, [truth.objects[index] for index in objects]


def _by_order(
    stage: Stage, target: Target, order: list[int], d: int | None, report: Progress
) -> Scores:
    layout = stage.layout(target, d=d)
    board = stage.board([target], layout.grid)
    board.on_pass = lambda: report(min(board.passes / (2 * len(order)), 1))
    curves = []
    for mode in MODES:
        game = CellGame(board, 0, mode)
        game.adopt(order)
        curves.append(order_curve(game, layout))
    return Scores(curves[0], curves[1])


def _by_pixel(stage: Stage, target: Target, heat: Floats, report: Progress) -> Scores:
    scorer, steps, count = stage.scorer([target]), stage.settings.curve_steps, itertools.count(1)

    def on_pass() -> None:
        report(next(count) / (2 * steps + 2))

    ranked = resized(heat, stage.frame.size_wh)
    insertion, deletion = (pixel_curve(scorer, ranked, mode, steps, on_pass) for mode in MODES)
    return Scores(insertion, deletion)
