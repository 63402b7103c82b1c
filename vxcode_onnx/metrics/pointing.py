"""The pointing games (Sec. C.1.1): does the heat lie on the object?"""

import cv2
import numpy as np

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.detector.detections import Box


def peak_of(heat: Floats) -> Array:
    """The pixels of the first hottest plateau. A flat map has none."""
    hottest = heat == heat.max()
    if hottest.all():
        return np.zeros(heat.shape, bool)
    plateaus = cv2.connectedComponents(hottest.astype(np.uint8), connectivity=4)[1]
    return np.asarray(plateaus == plateaus.flat[hottest.argmax()])


def is_hit(peak: Array, region: Array) -> bool:
    """A peak may be larger than a small object, so any of its pixels counts."""
    return bool((peak & region).any())


def energy_share(heat: Floats, region: Array) -> float:
    """The share of the positive heat that lies in the region."""
    energy = np.maximum(heat, 0)
    total = energy.sum(dtype=np.float64)
    return float(energy[region].sum(dtype=np.float64) / total) if total else 0.0


def box_region(box: Box, size_wh: tuple[int, int]) -> Array:
    """The pixels that the box touches."""
    left, top = np.maximum(np.floor(box[:2]), 0).astype(int)
    right, bottom = np.maximum(np.ceil(box[2:]), 0).astype(int)
    region = np.zeros(size_wh[::-1], bool)
    region[top:bottom, left:right] = True
    return region
