"""Signs that a model is being misread. Each is something that no working detector outputs."""

from collections.abc import Sequence

import numpy as np

from vxcode_onnx.detector.detections import Proposals

_MANY = 100  # proposals; among fewer, any pattern may be chance


def implausibility(proposals: Proposals, labels: Sequence[str], pixel: float) -> str | None:
    """The first such sign. `pixel` is the size of one of the model's pixels in the user's image."""
    return _of_scores(proposals, labels) or _of_boxes(proposals, pixel)


def _of_scores(proposals: Proposals, labels: Sequence[str]) -> str | None:
    probabilities = proposals.probabilities
    for values in (probabilities, proposals.objectness):
        if values is not None and values.size and not 0 <= values.min() <= values.max() <= 1.001:
            return f"scores run from {values.min():.3g} to {values.max():.3g}, not from 0 to 1"
    rows, columns = probabilities.shape
    if labels and len(labels) not in (columns, columns - (proposals.background == columns - 1)):
        return f"it has {len(labels)} labels for {columns} class columns"
    if rows < _MANY:
        return None
    scores = proposals.scores()
    if rows >= 10 * _MANY and (scores >= 0.5).mean(axis=0).max() > 0.9:
        return "nearly every proposal is a detection; check `background` and `activation`"
    if (((scores == 0) | (scores == 1)).all(axis=0) & (scores.mean(axis=0) > 0.1)).any():
        return "a class column holds only 0s and 1s, as class ids would"
    return None


def _of_boxes(proposals: Proposals, pixel: float) -> str | None:
    everything = proposals.boxes
    if np.count_nonzero(everything[..., 2]) >= _MANY and everything.max() < 16 * pixel:
        return "all its boxes huddle in the top left corner, so they aren't in pixels"
    rows, class_ids = np.nonzero(proposals.scores() >= 0.5)
    boxes = everything[rows] if everything.ndim == 2 else everything[rows, class_ids]
    sides = boxes[:, 2:] - boxes[:, :2]
    if len(boxes) and np.mean((sides > 0).all(axis=1)) < 0.5:
        return "its confident boxes are empty or lie outside the image"
    if len(boxes) and sides.max() <= 1.5 * pixel:
        return "its confident boxes are all about one pixel wide"
    return None
