"""Score any heat map on a model: ours, or one made elsewhere."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from vxcode_onnx.arrays import Array, Floats, Pixels
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.matching import match
from vxcode_onnx.detector.targets import Part, Target, TargetLike
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.recorder import Progress
from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.images import ImageLike, as_pixels
from vxcode_onnx.metrics.curves import Curve, order_curve, pixel_curve
from vxcode_onnx.metrics.heatmaps import over_the_photo, read_heatmap, resized
from vxcode_onnx.metrics.pointing import peak_of
from vxcode_onnx.results.explanation import Explanation, Member
from vxcode_onnx.settings import MODES, ScoringOptions, Settings
from vxcode_onnx.truth.objects import ImageTruth, Truth
from vxcode_onnx.truth.verdicts import (
    MISSED,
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
    stage = Stage(detector, as_pixels(image), Settings(**options))
    checked, report = stage.target(target), progress or (lambda share: None)
    kind, objects = _objects_of(checked, stage, truth) if truth else ("", [])
    if isinstance(heat, str | os.PathLike):
        heat = read_heatmap(heat)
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


def target_of(
    result: Explanation, detector: Detector, image: Pixels, threshold: float
) -> list[Part]:
    """A stored result's target, as this detector sees it."""
    if result.seen is not None:
        return [detector.target_at(image, result.box, result.label, threshold)]
    members: Sequence[Member | Explanation] = result.together or [result]
    detections = detector.detect(image, min(threshold, *(0.99 * each.score for each in members)))
    pairs = match(members, detections)
    if len(pairs) < len(members):
        raise VxcodeError(f"this model doesn't detect the result's {result.label!r} in this image")
    return [detections[index] for index in pairs.values()]


def _objects_of(target: Target, stage: Stage, truth: ImageTruth) -> tuple[str, list[Truth]]:
    truth.check_size(stage.frame.image_wh)
    check_classes(truth, stage.class_names.values())
    kind, found = as_one(sort_out(target.parts, truth)[0])
    return MISSED if target.missed and found else kind, [truth.objects[i] for i in found]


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
