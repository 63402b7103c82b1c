"""A detector's proposals, and the detections picked from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from vxcode_onnx.arrays import Floats

Box = tuple[float, float, float, float]  # xyxy, in pixels of the user's upright image


@dataclass(frozen=True)
class Proposals:
    """All that the model outputs for one image, before NMS and before any threshold."""

    boxes: Floats  # (proposals, 4) as `Box`, or (proposals, classes, 4) with a box for each class
    probabilities: Floats  # (proposals, classes), with the background column if there is one
    objectness: Floats | None = None  # (proposals,)
    background: int | None = None  # its column

    @staticmethod
    def from_array(rows: Floats, background: int | None = None) -> "Proposals":
        """From Xplique's layout, (boxes, 4 + 1 + classes): xyxy, objectness, probabilities."""
        return Proposals(rows[:, :4], rows[:, 5:], rows[:, 4], background)

    def to_array(self) -> Floats:
        """In Xplique's layout. Without objectness, that is the best foreground probability."""
        scores = self.scores()
        boxes = self.boxes
        if boxes.ndim == 3:
            boxes = boxes[np.arange(len(boxes)), scores.argmax(axis=1)]
        objectness = scores.max(axis=1) if self.objectness is None else self.objectness
        return np.column_stack([boxes, objectness, self.probabilities])

    def boxes_of(self, class_id: int) -> Floats:
        return self.boxes if self.boxes.ndim == 2 else self.boxes[:, class_id]

    def scores_of(self, class_id: int) -> Floats:
        return self.probabilities[:, class_id] * (1 if self.objectness is None else self.objectness)

    def scores(self) -> Floats:
        """(proposals, classes): objectness × probability, and 0 for the background."""
        scores = self.probabilities * (1 if self.objectness is None else self.objectness[:, None])
        if self.background is not None:
            scores[:, self.background] = 0
        return scores


@dataclass(frozen=True)
class Detection:
    box: Box
    class_id: int
    label: str
    score: float
    probabilities: Floats = field(repr=False, compare=False)  # its proposal's class vector

    def summary(self) -> dict[str, Any]:
        return {
            "box": list(self.box),
            "class_id": self.class_id,
            "label": self.label,
            "score": self.score,
        }


def label_of(class_id: int, labels: Sequence[str]) -> str:
    return labels[class_id] if labels else f"class {class_id}"


def pick_detections(
    proposals: Proposals, threshold: float, nms_iou: float | None, labels: Sequence[str]
) -> list[Detection]:
    """Most confident first. A box is given its best class, unless it was made for one."""
    all_scores = proposals.scores()
    if proposals.boxes.ndim == 2:
        rows, class_ids = np.arange(len(all_scores)), all_scores.argmax(axis=1)
        boxes = proposals.boxes
    else:
        rows, class_ids = np.nonzero(all_scores >= threshold)
        boxes = proposals.boxes[rows, class_ids]
    scores, sizes = all_scores[rows, class_ids], boxes[:, 2:] - boxes[:, :2]
    kept = np.flatnonzero((scores >= threshold) & (scores > 0) & (sizes > 0).all(axis=1))
    if nms_iou is not None and len(kept):
        xywh = np.hstack([boxes[:, :2], sizes])[kept].tolist()
        survivors = cv2.dnn.NMSBoxesBatched(
            xywh, scores[kept].tolist(), class_ids[kept].tolist(), 0, nms_iou
        )
        kept = np.sort(kept[np.asarray(survivors)])
    return [
        Detection(
            box=tuple(boxes[i].tolist()),
            class_id=int(class_ids[i]),
            label=label_of(class_ids[i], labels),
            score=float(scores[i]),
            probabilities=proposals.probabilities[rows[i]].copy(),
        )
        for i in kept[np.argsort(-scores[kept], kind="stable")]
    ]
