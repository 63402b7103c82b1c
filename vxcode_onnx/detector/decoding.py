"""From a model's outputs to proposals, as its description says."""

import functools

import numpy as np

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.detector.description import Boxes, Classes, Description, Objectness
from vxcode_onnx.detector.detections import Proposals
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import Outputs, TensorSpec


class Decoder:
    def __init__(self, description: Description, outputs: list[TensorSpec]) -> None:
        self._description = description
        self._specs = outputs
        self._positions: dict[str | int, int] = {spec.name: i for i, spec in enumerate(outputs)}
        self._positions.update({i: i for i in range(len(outputs))})
        for part in (description.boxes, description.classes, description.objectness):
            if part is not None and part.output not in self._positions:
                raise self._misfit(f"there is no output {part.output!r}")

    def decode(self, outputs: Outputs, frame: Frame) -> Proposals:
        described = self._description
        boxes = self._boxes(self._columns(outputs, described.boxes, 4), frame)
        classes = self._columns(outputs, described.classes)
        probabilities = _activate(classes, described.classes.activation)
        objectness = None
        if described.objectness is not None:
            column = self._columns(outputs, described.objectness, 1)[:, 0]
            objectness = _activate(column, described.objectness.activation)
        if len(boxes) != len(classes) or (objectness is not None and len(objectness) != len(boxes)):
            raise self._misfit("boxes and scores differ in number")
        background = {"first": 0, "last": classes.shape[1] - 1}.get(described.classes.background)
        return Proposals(boxes, probabilities, objectness, background)

    def check(self, outputs: Outputs, proposals: Proposals) -> None:
        """Refuse what a rightly described detector can't output."""
        if any(np.isnan(output).any() for output in outputs) or np.isnan(proposals.boxes).any():
            raise VxcodeError("the model outputs NaN for this image")
        for values in (proposals.probabilities, proposals.objectness):
            if (
                values is not None
                and values.size
                and not 0 <= values.min() <= values.max() <= 1.001
            ):
                raise self._misfit(
                    f"scores run from {values.min():.3g} to {values.max():.3g}, not from 0 to 1"
                )
        best = proposals.scores().max(axis=1, initial=0)
        has_area = np.prod(proposals.boxes[:, 2:] - proposals.boxes[:, :2], axis=1) > 0
        if (best >= 0.5).any() and has_area[best >= 0.5].mean() < 0.5:
            raise self._misfit("its confident boxes are empty or lie outside the image")
        columns, names = proposals.probabilities.shape[1], len(self._description.labels)
        if names and names not in (columns, columns - (proposals.background == columns - 1)):
            raise self._misfit(f"it has {names} labels for {columns} class columns")

    def _columns(
        self, outputs: Outputs, part: Boxes | Classes | Objectness, count: int | None = None
    ) -> Floats:
        tensor = outputs[self._positions[part.output]]
        if tensor.ndim != 3 or tensor.shape[2] < part.first_column + (count or 1):
            raise self._misfit(
                f"expected output {part.output!r} as (batch, proposals, "
                f"{part.first_column + (count or 1)} or more columns), got {tensor.shape}"
            )
        stop = count and part.first_column + count
        return tensor[0, :, part.first_column : stop].astype(np.float32, copy=False)

    def _boxes(self, columns: Floats, frame: Frame) -> Floats:
        described = self._description.boxes
        boxes = columns.T.copy()  # (4, proposals): long rows keep NumPy fast
        first, second = boxes[:2], boxes[2:]
        if described.units == "yolox-grid":
            cells, strides = self._yolox_anchors(frame.input_wh, len(columns))
            if len(columns) and np.median(second[0, ::16]) > _MAX_LOG_SIZE:
                raise self._misfit("its boxes are already in pixels")
            first += cells
            np.exp(np.minimum(second, 40), out=second)
            boxes *= strides
        if described.format == "cxcywh":
            first -= second / 2
            second += first
        corners = boxes.reshape(2, 2, -1)  # (corner, x or y, proposals)
        if described.units == "relative":
            corners *= _column(frame.input_wh)
        corners -= _column(frame.offset_xy)
        corners *= _column(frame.image_wh) / _column(frame.size_wh)
        np.minimum(np.maximum(corners, 0, out=corners), _column(frame.image_wh), out=corners)
        return boxes.T

    def _yolox_anchors(self, input_wh: tuple[int, int], count: int) -> tuple[Floats, Floats]:
        for strides in [(8, 16, 32), (8, 16, 32, 64)]:
            anchors = _anchor_grid(input_wh, strides)
            if len(anchors[1]) == count:
                return anchors
        raise self._misfit(f"{count} proposals are no YOLOX grid at {input_wh[0]} × {input_wh[1]}")

    def _misfit(self, reason: str) -> VxcodeError:
        return VxcodeError(
            f"the {self._description.family!r} description doesn't fit this model: {reason} "
            f"(outputs: {', '.join(map(str, self._specs))})"
        )


_MAX_LOG_SIZE = 5  # a typical box of e⁵ strides would be wider than any image


def _column(pair: tuple[int, int]) -> Floats:
    return np.array(pair, np.float32)[:, None]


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
