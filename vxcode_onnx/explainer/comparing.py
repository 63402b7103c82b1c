"""Explain one object with two models, and replay each one's order on the other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detections import Detection
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.matching import SAME_OBJECT, iou
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.explaining import check_detectors, run_jobs
from vxcode_onnx.explainer.recorder import Job, Progress, Recorder, part_of
from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.game.grid import PAPER_REACH, Grid
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.images import ImageLike, as_pixels
from vxcode_onnx.results.comparison import Comparison, Side
from vxcode_onnx.results.explanation import Explanation
from vxcode_onnx.settings import NOISE_RUNS, Options, Settings, modes_for

_NOISE = 2.0  # grey levels, a standard deviation: about what saving as a JPEG does
_MAX_NOISE_RUNS = 100


def compare(
    detectors: tuple[Detector, Detector],
    image: ImageLike,
    detections: tuple[Detection, Detection],
    mode: str = "both",
    progress: Progress | None = None,
    noise_runs: int = NOISE_RUNS,
    **options: Unpack[Options],
) -> list[Comparison]:
    """Compare two detectors on their detections of one object: a result for each mode."""
    if not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in (detectors, detections)):
        raise VxcodeError("compare takes a pair of detectors, an image, and a pair of detections")
    check_detectors(*detectors)
    modes, settings, pixels = modes_for(mode), Settings(**options), as_pixels(image)
    if settings.method != "vxcode" or settings.steps:
        raise VxcodeError("a comparison replays whole orders, so it takes no method and no steps")
    if not 1 <= noise_runs <= _MAX_NOISE_RUNS:
        raise VxcodeError(f"noise-runs must be from 1 to {_MAX_NOISE_RUNS}, got {noise_runs}")
    if settings.reach is None:
        settings = replace(settings, reach=PAPER_REACH)  # or a search might add cells of its own
    stages = [Stage(detector, pixels, settings) for detector in detectors]
    targets = [stage.target(each) for stage, each in zip(stages, detections, strict=True)]
    if (overlap := iou(targets[0].box, targets[1].box)) < SAME_OBJECT:
        raise VxcodeError(f"the detections are not of one object: their IoU is {overlap:.2f}")
    shared = stages[0].layout(*targets)
    jobs = [
        [
            Job(target, mode, replace(shared, grid=Grid(shared.grid.d, stage.frame.size_wh)))
            for mode in modes
        ]
        for stage, target in zip(stages, targets, strict=True)
    ]

    def explain(side: int, run: int) -> list[Explanation]:
        report = part_of(progress, 2 * run + side, 2 * noise_runs + 3)
        photo = _perturbed(pixels, run) if run else pixels
        return run_jobs(Recorder(detectors[side], photo, settings, report), jobs[side])

    runs = [[explain(side, run) for side in (0, 1)] for run in range(1 + noise_runs)]
    own, *noisy = runs
    comparisons = []
    for k in range(len(modes)):
        sides = []
        for side in (0, 1):
            rivals = [own[1 - side][k], *(run[side][k] for run in noisy)]
            other, *again = _replay(stages[side], jobs[side][k], rivals)
            sides.append(Side(own[side][k], other, again))
        comparisons.append(Comparison(overlap, *sides))
    part_of(progress, 0, 1)(1)
    return comparisons


def _replay(stage: Stage, job: Job, explanations: Sequence[Explanation]) -> list[list[float]]:
    game = CellGame(stage.board([job.target], job.layout.grid), 0, job.mode)
    curves = []
    for explanation in explanations:
        game.adopt(explanation.order or [])
        curves.append(game.steps[:, 0].tolist())
    return curves


def _perturbed(pixels: Pixels, seed: int) -> Pixels:
    noise = np.random.default_rng(seed).standard_normal(pixels.shape, np.float32)
    return np.asarray(np.clip(np.rint(pixels + _NOISE * noise), 0, 255), np.uint8)
