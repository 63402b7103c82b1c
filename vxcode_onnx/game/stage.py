"""One detector and one image, set up to score masks."""

import functools
from collections.abc import Sequence

import numpy as np

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.missed import class_names
from vxcode_onnx.detector.targets import Target, TargetLike, as_target
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.game.cells import Board
from vxcode_onnx.game.fills import hidden_image
from vxcode_onnx.game.grid import Grid, relative
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.game.scorer import Scorer
from vxcode_onnx.runtime.variants import Variants
from vxcode_onnx.settings import Settings

_RECOGNISED = 0.5  # a detection's reward on its own image is 1


class Stage:
    def __init__(self, detector: Detector, pixels: Pixels, settings: Settings) -> None:
        self.detector = detector
        self.pixels = pixels
        self.settings = settings
        self.frame = detector.frame(pixels)
        self.reward = Reward(settings.reward_kind, settings.alpha, settings.overlap)
        self._proposals = detector.propose(pixels)
        self.class_names = class_names(self._proposals, detector.labels)

    def target(self, given: TargetLike) -> Target:
        target = as_target(given, self._proposals, self.detector.labels)
        for part in target.parts:
            if Reward()(self._proposals, part)[0] < _RECOGNISED and not target.missed:
                raise VxcodeError(
                    f"this model doesn't detect the target {part.label!r} in this image; "
                    "pass a detection from the same detector and image, or use `target_at`"
                )
        return target

    def layout(self, *targets: Target, d: int | None = None) -> Layout:
        parts = [part for target in targets for part in target.parts]
        boxes = np.array([relative(part.box, self.frame.image_wh) for part in parts])
        settings = self.settings
        return Layout.around(boxes, self.frame.size_wh, d or settings.grid, settings.reach)

    def variants(self, grid: Grid | None) -> Variants:
        edges = None if grid is None else (grid.row_edges, grid.column_edges)
        return self.detector.variants(self.frame, self._hidden, edges)

    def scorer(self, targets: Sequence[Target], grid: Grid | None = None) -> Scorer:
        """For masks of the grid's cells or, without a grid, for soft masks of pixels."""
        passes = self.detector.engine.passes(self.variants(grid))
        return Scorer(passes, self.detector.decoder, self.frame, targets, self.reward)

    def board(self, targets: Sequence[Target], grid: Grid) -> Board:
        scorer = self.scorer(targets, grid)
        return Board(scorer, grid.d, scorer.passes.batch_size)

    @functools.cached_property
    def _hidden(self) -> Pixels:
        return hidden_image(self.frame.pixels, self.settings.fill)
