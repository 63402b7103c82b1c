"""From a model's outputs to proposals, as its description says."""

import functools
import math

import numpy as np

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.detector.description import Boxes, Columns, Description
from vxcode_onnx.detector.detections import Proposals
from vxcode_onnx.detector.preprocessing import Frame, column
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import Outputs, TensorSpec

YOLOX_STRIDES = [(8, 16, 32), (8, 16, 32, 64)]
_MAX_UNNAMED_CLASSES = 2048
_MAX_LOG_SIZE = 5  # a typical box of e⁵ strides would be wider than any image


class Decoder:
    def __init__(self, description: Description, outputs: list[TensorSpec]) -> None:
        self._description = described = description
        self._specs = outputs
        self._positions: dict[str | int, int] = {spec.name: i for i, spec in enumerate(outputs)}
        self._positions.update({i: i for i in range(len(outputs))})
        parts = (described.classes, described.objectness, described.scores, described.class_ids)
        for part in (described.boxes, *parts):
            if part is not None and part.output not in self._positions:
                raise self.misfit(f"there is no output {part.output!r}")

    def decode(self, outputs: Outputs, frame: Frame) -> Proposals:
        described = self._description
        boxes = self._boxes(self._columns(outputs, described.boxes, 4), frame)
        probabilities, background = self._classes(outputs)
        objectness = None
        if described.objectness is not None:
            values = self._columns(outputs, described.objectness, 1)[:, 0]
            objectness = _activate(values, described.objectness.activation)
        rows = probabilities.shape if described.boxes.per_class else probabilities.shape[:1]
        if len(boxes) != math.prod(rows) or (objectness is not None and len(objectness) != rows[0]):
            raise self.misfit("boxes and scores differ in number")
        return Proposals(boxes.reshape(*rows, 4), probabilities, objectness, background)

    def _classes(self, outputs: Outputs) -> tuple[Floats, int | None]:
        """The class vectors and their background column. A label with a score is one-hot."""
        described = self._description
        if classes := described.classes:
            values = self._columns(outputs, classes, classes.count)
            background = {"first": 0, "last": values.shape[1] - 1}.get(classes.background)
            return _activate(values, classes.activation), background
        scores, ids = (
            self._columns(outputs, part, 1)[:, 0]
            for part in (described.scores, described.class_ids)
            if part is not None
        )
        count = len(described.labels) or _MAX_UNNAMED_CLASSES
        if len(ids) != len(scores) or (ids % 1).any() or (ids >= count).any():
            raise self.misfit(f"expected a whole class id below {count} for each score")
        vectors = np.zeros((len(ids), count), np.float32)
        rows = np.flatnonzero(ids >= 0)  # filler rows have class -1
        vectors[rows, ids[rows].astype(int)] = scores[rows]
        return vectors, None

    def _columns(self, outputs: Outputs, part: Columns, count: int | None) -> Floats:
        tensor = outputs[self._positions[part.output]]
        rows = tensor[0] if self._description.batch_axis and tensor.ndim else tensor
        if isinstance(part, Boxes) and part.per_class and rows.ndim == 3:
            rows = rows.reshape(-1, rows.shape[2])
        rows = rows[:, None] if rows.ndim == 1 else rows.T if part.transposed else rows
        needed = part.first_column + (count or 1)
        if rows.ndim != 2 or rows.shape[1] < needed:
            raise self.misfit(
                f"expected {needed} or more columns for each proposal in output {part.output!r}, "
                f"whose shape is {tensor.shape}"
            )
        return rows[:, part.first_column : count and needed].astype(np.float32, copy=False)

    def _boxes(self, columns: Floats, frame: Frame) -> Floats:
        described = self._description.boxes
        # (4, proposals): long rows keep NumPy fast.
        boxes = (columns.T[[1, 0, 3, 2]] if described.format == "yxyx" else columns.T).copy()
        first, second = boxes[:2], boxes[2:]
        if described.units == "yolox-grid":
            cells, strides = self._yolox_anchors(frame.input_wh, len(columns))
            if np.median(second[0, ::16]) > _MAX_LOG_SIZE:
                raise self.misfit("its boxes are already in pixels")
            first += cells
            np.exp(np.minimum(second, 40), out=second)
            boxes *= strides
        if described.format == "cxcywh":
            first -= second / 2
        if described.format.endswith("wh"):
            second += first
        corners = boxes.reshape(2, 2, -1)
        if described.units == "relative":
            corners *= column(frame.input_wh)
        corners -= column(frame.offset_xy)
        frame.to_image(corners)
        return boxes.T

    def _yolox_anchors(self, input_wh: tuple[int, int], count: int) -> tuple[Floats, Floats]:
        for strides in YOLOX_STRIDES:
            anchors = _anchor_grid(input_wh, strides)
            if len(anchors[1]) == count:
                return anchors
        raise self.misfit(f"{count} proposals are no YOLOX grid at {input_wh[0]} × {input_wh[1]}")

    def misfit(self, reason: str) -> VxcodeError:
        return VxcodeError(
            f"the {self._description.family!r} description doesn't fit this model: {reason} "
            f"(outputs: {', '.join(map(str, self._specs))})"
        )


@functools.lru_cache(maxsize=8)
def _anchor_grid(input_wh: tuple[int, int], strides: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Each anchor's cell (2, anchors) and stride (anchors,), level by level, row by row."""
    width, height = input_wh
    levels = [np.indices((height // s, width // s))[::-1].reshape(2, -1) for s in strides]
    per_anchor = np.repeat(strides, [level.shape[1] for level in levels])
    return np.hstack(levels).astype(np.float32), per_anchor.astype(np.float32)


def _activate(values: Array, activation: str) -> Array:
    if activation == "sigmoid":
        return np.asarray(1 / (1 + np.exp(np.minimum(-values, 80))))
    if activation == "softmax":
        powers = np.exp(values - values.max(axis=-1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
    return values
