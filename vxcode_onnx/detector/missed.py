"""An object that the model should have detected, and didn't."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats, Pixels
from vxcode_onnx.detector.detections import Box, Proposals, label_of
from vxcode_onnx.detector.matching import SAME_OBJECT, box_iou, class_key
from vxcode_onnx.errors import VxcodeError


@dataclass(frozen=True)
class Missed:
    box: Box
    class_id: int
    label: str
    score: float  # the best that a proposal on the box gives the label
    threshold: float  # the score at which the model would see it


def missed_object(
    proposals: Proposals,
    labels: Sequence[str],
    image: Pixels,
    box: Sequence[float],
    label: str,
    threshold: float,
) -> Missed:
    class_id = find_class(label, class_names(proposals, labels))
    inside = _clipped(box, image)
    ious = box_iou(inside, proposals.boxes_of(class_id))
    score = proposals.scores_of(class_id)[ious >= SAME_OBJECT].max(initial=0)
    name = label_of(class_id, labels)
    return Missed(tuple(inside.tolist()), class_id, name, float(score), threshold)


def class_names(proposals: Proposals, labels: Sequence[str]) -> dict[int, str]:
    """By id, without the background."""
    ids = range(len(labels) or proposals.probabilities.shape[1])
    return {i: label_of(i, labels) for i in ids if i != proposals.background}


def find_class(label: str, names: dict[int, str]) -> int:
    ids = [i for i, name in names.items() if class_key(name) == class_key(label)]
    if not ids:
        nearest = difflib.get_close_matches(label, names.values(), n=3, cutoff=0)
        raise VxcodeError(f"the model has no class {label!r}; the nearest are {', '.join(nearest)}")
    return min(ids, key=lambda i: names[i] != label)


def _clipped(box: Sequence[float], image: Pixels) -> Floats:
    height, width = image.shape[:2]
    corners = np.array(box, np.float32)
    if corners.shape == (4,) and np.isfinite(corners).all():
        corners = np.clip(corners, 0, np.array([width, height] * 2, np.float32))
        # Shares of the image, mistaken for pixels, would pass any other test.
        if (corners[2:] - corners[:2] > 0).all() and corners.max() > 1:
            return corners
    raise VxcodeError(
        f"a box is X1,Y1,X2,Y2 in pixels (not shares), left to right and top to bottom, "
        f"inside the {width} × {height} image; got {','.join(f'{n:g}' for n in np.ravel(box))}"
    )
