"""Masks over the resized image in, rewards out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.detector.adapter import AdaptedModel
from vxcode_onnx.detector.decoding import Decoder
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.detector.targets import Target
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.variants import Mask, Passes


@dataclass(frozen=True)
class Scorer:
    """Every pass scores all targets. The proposals are never kept."""

    passes: Passes
    decoder: Decoder | AdaptedModel
    frame: Frame
    targets: Sequence[Target]
    reward: Reward

    def __call__(self, masks: Iterable[Mask]) -> Iterator[Floats]:
        """For each mask (targets, 3): the reward, and the best match's IoU and class score."""
        return self.passes.run(masks, self.score)

    def score(self, outputs: Outputs) -> Floats:
        proposals = self.decoder.decode(outputs, self.frame)
        by_part = ([self.reward(proposals, part) for part in t.parts] for t in self.targets)
        return np.array([np.sum(outcomes, axis=0) / len(outcomes) for outcomes in by_part])
