"""Masks over the resized image in, rewards out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats, Pixels
from vxcode_onnx.detector.adapter import AdaptedModel
from vxcode_onnx.detector.decoding import Decoder
from vxcode_onnx.detector.detections import Detection
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.variants import Mask, Passes, Variants


def grid_variants(detector: Detector, frame: Frame, hidden: Pixels, grid: Grid) -> Variants:
    return detector.variants(frame, hidden, grid.row_edges, grid.column_edges)


@dataclass(frozen=True)
class Scorer:
    """Every pass scores all targets. The proposals are never kept."""

    passes: Passes
    decoder: Decoder | AdaptedModel
    frame: Frame
    targets: Sequence[Detection]
    reward: Reward

    def __call__(self, masks: Iterable[Mask]) -> Iterator[Floats]:
        """For each mask (targets, 3): the reward, and the best match's IoU and class score."""
        return self.passes.run(masks, self._score)

    def _score(self, outputs: Outputs) -> Floats:
        proposals = self.decoder.decode(outputs, self.frame)
        return np.array([self.reward(proposals, target) for target in self.targets])
