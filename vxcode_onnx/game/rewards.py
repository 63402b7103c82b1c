"""How well a set of proposals reproduces a target. See docs/method.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.detector.detections import Proposals
from vxcode_onnx.detector.matching import SAME_OBJECT, box_iou
from vxcode_onnx.detector.missed import Missed
from vxcode_onnx.detector.targets import Part
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.jit import kernel
from vxcode_onnx.locks import USERS_CODE

Overlap = Callable[[Floats, Floats], Floats]  # (target box, proposals' boxes) to one value each
CustomReward = Callable[[Proposals, Any], float]  # of a `Detection` or a `Missed`


class Factors(NamedTuple):
    """What multiplies a proposal's overlap with the target."""

    cosine: bool = False
    presence: bool = False
    objectness: bool = False


_FACTORS = {
    "detection": Factors(cosine=True, presence=True),
    "box-class": Factors(cosine=True),  # Eq. 3
    "box-position": Factors(),  # Eq. 12
    "box-proba": Factors(objectness=True),
    "drise": Factors(cosine=True, objectness=True),
    "class": Factors(),  # only to find the proposal, whose probability is then the reward
}
_NONE = np.empty(0, np.float32)


@dataclass(frozen=True)
class Reward:
    kind: str | CustomReward = "detection"
    alpha: float | None = None
    overlap: Overlap | None = None

    def __call__(self, proposals: Proposals, target: Part) -> tuple[float, float, float]:
        """The reward, and the IoU and class score of the proposal that matches best."""
        classes = proposals.probabilities.shape[1]
        factors = _FACTORS[self.kind if isinstance(self.kind, str) else "detection"]
        if isinstance(target, Missed):
            # It has no class vector, so the label's score stands in for the cosine.
            vector, full_score = np.ones(classes, np.float32), 1.0
            factors = Factors(presence=True) if factors.cosine else factors
        else:
            vector, full_score = target.probabilities, target.score
        if len(vector) != classes or not 0 <= target.class_id < classes:
            raise VxcodeError(
                f"the target is another model's: it is class {target.class_id} of {len(vector)}, "
                f"and this model has {classes}"
            )
        box, boxes = np.array(target.box, np.float32), proposals.boxes_of(target.class_id)
        ious = box_iou(box, boxes)
        objectness = _NONE if proposals.objectness is None else proposals.objectness
        best, reward = _best_proposal(
            ious if self.overlap is None else self._custom_overlaps(self.overlap, box, boxes),
            proposals.probabilities,
            objectness,
            -1 if proposals.background is None else proposals.background,
            vector,
            target.class_id,
            full_score,
            *factors,
            *((1.0, 1.0) if self.alpha is None else (1.0 - self.alpha, float(self.alpha))),
        )
        if best >= 0 and self.kind == "class":
            reward = float(proposals.probabilities[best, target.class_id])
        if isinstance(target, Missed) and len(near := np.flatnonzero(ious >= SAME_OBJECT)):
            # The one that would count as a detection first.
            best = near[proposals.scores_of(target.class_id)[near].argmax()]
        iou = score = 0.0
        if best >= 0:
            iou, score = ious[best], float(proposals.probabilities[best, target.class_id])
            if len(objectness):
                score *= float(objectness[best])
        if callable(self.kind):
            with USERS_CODE:
                reward = float(self.kind(proposals, target))
        if not np.isfinite(reward):
            raise VxcodeError(
                "the reward is not a number: the model outputs NaN for a masked image"
            )
        if not 0 <= reward <= 1.001:
            raise VxcodeError(f"a reward must be from 0 to 1, got {reward:.4g}")
        return min(reward, 1.0), iou, score

    @staticmethod
    def _custom_overlaps(overlap: Overlap, box: Floats, boxes: Floats) -> Floats:
        with USERS_CODE:
            values = np.array(overlap(box, boxes), np.float64)
        if values.shape != (len(boxes),):
            raise VxcodeError(
                f"the overlap function should return shape ({len(boxes)},), got {values.shape}"
            )
        return values


@kernel
def _best_proposal(
    overlaps: Floats,
    probabilities: Floats,
    objectness: Floats,
    background: int,
    target: Floats,
    class_id: int,
    target_score: float,
    use_cosine: bool,
    use_presence: bool,
    use_objectness: bool,
    box_power: float,
    class_power: float,
) -> tuple[int, float]:
    """The proposal with the highest overlap^box_power × factors^class_power; -1 if all are 0."""
    target_norm = np.sqrt(np.sum(target.astype(np.float64) ** 2))
    best, best_value = -1, 0.0
    for i in range(len(overlaps)):
        if np.isnan(overlaps[i]) or np.isnan(probabilities[i, class_id]):
            return i, np.nan
        box_term = max(overlaps[i], 0.0) ** box_power if box_power != 1 else overlaps[i]
        if box_term <= best_value:
            continue  # no factor exceeds 1
        row = probabilities[i]
        factor = 1.0
        if use_presence:
            score = np.float64(row[class_id]) * (objectness[i] if len(objectness) else 1.0)
            factor *= min(score / target_score, 1.0)
        if use_objectness and len(objectness):
            factor *= objectness[i]
        elif use_objectness:
            strongest = 0.0
            for column in range(len(row)):
                if column != background:
                    strongest = max(strongest, row[column])
            factor *= strongest
        if use_cosine and box_term * factor**class_power > best_value:
            dot = squares = 0.0
            for column in range(len(row)):
                dot += np.float64(row[column]) * target[column]
                squares += np.float64(row[column]) ** 2
            factor *= min(dot / (np.sqrt(squares) * target_norm), 1.0) if squares else 0.0
        value = box_term * factor**class_power
        if np.isnan(value):
            return i, np.nan
        if value > best_value:
            best, best_value = i, value
    return best, best_value
