"""Which boxes, and which class names, mean the same thing."""

import functools
import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.jit import kernel

SAME_OBJECT = 0.5  # IoU
_COCO_FOR_VOC = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}


class Labelled(Protocol):
    @property
    def box(self) -> Box: ...
    @property
    def label(self) -> str: ...


class Scored(Labelled, Protocol):
    @property
    def score(self) -> float: ...


@functools.lru_cache(maxsize=8192)
def class_key(label: str) -> str:
    """Equal for names that differ in case or spacing, or as VOC's do from COCO's."""
    key = re.sub(r"[\s_/-]+", "", label.casefold())
    return _COCO_FOR_VOC.get(key, key)


def iou(first: Box, second: Box) -> float:
    return float(box_iou(np.array(first, np.float32), np.array([second], np.float32))[0])


def match(firsts: Sequence[Labelled], seconds: Sequence[Labelled]) -> dict[int, int]:
    """Each of `firsts` in turn takes the free box of its class that it overlaps most."""
    boxes = np.array([second.box for second in seconds], np.float32).reshape(-1, 4)
    keys = np.array([class_key(second.label) for second in seconds], object)
    pairs: dict[int, int] = {}
    for index, first in enumerate(firsts):
        overlaps = box_iou(np.array(first.box, np.float32), boxes)
        overlaps[keys != class_key(first.label)] = 0
        overlaps[list(pairs.values())] = 0
        if overlaps.max(initial=0) >= SAME_OBJECT:
            pairs[index] = int(overlaps.argmax())
    return pairs


@kernel
def box_iou(box: Floats, boxes: Floats) -> Floats:
    left, top, right, bottom = box.astype(np.float64)
    area = (right - left) * (bottom - top)
    ious = np.zeros(len(boxes))
    for i in range(len(boxes)):
        x1, y1, x2, y2 = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        width, height = min(right, x2) - max(left, x1), min(bottom, y2) - max(top, y1)
        if np.isnan(x1 + y1 + x2 + y2):
            ious[i] = np.nan
        elif width > 0 and height > 0:
            own_area = (np.float64(x2) - x1) * (np.float64(y2) - y1)
            ious[i] = width * height / (area + own_area - width * height)
    return ious
