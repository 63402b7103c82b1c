"""Heat maps that were made elsewhere."""

import math
import os

import cv2
import numpy as np

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.images import MAX_PIXELS


def read_heatmap(path: str | os.PathLike[str]) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except (OSError, ValueError) as error:
        reason = (
            getattr(error, "strerror", None) or f"not a .npy of numbers ({one_line(error, 80)})"
        )
        raise VxcodeError(f"cannot read heat map {os.fspath(path)!r}: {reason}") from None


def over_the_photo(heat: Array, frame: Frame) -> Floats:
    """Check a map, and crop it to the photo if its shape shows that it covers the padding too."""
    plane = np.squeeze(heat)
    if plane.ndim != 2 or plane.dtype.kind not in "biuf" or not 0 < plane.size <= MAX_PIXELS:
        raise VxcodeError(
            f"a heat map is (height, width) numbers; got {heat.dtype} of shape {heat.shape}"
        )
    plane = np.array(plane, np.float32)
    if not np.isfinite(plane).all():
        raise VxcodeError("the heat map holds NaN or infinity")
    size_wh = plane.shape[1], plane.shape[0]
    fits = [shape for shape in (frame.image_wh, frame.input_wh) if _is_scaled(size_wh, shape)]
    if not fits:
        raise VxcodeError(
            f"a heat map of (height, width) = {plane.shape} has the proportions of neither the "
            f"image {frame.image_wh[::-1]} nor the model's input {frame.input_wh[::-1]}"
        )
    # A coarse map may fit both.
    covered = min(fits, key=lambda wh: abs(math.log(size_wh[0] * wh[1] / (size_wh[1] * wh[0]))))
    if covered == frame.image_wh:
        return plane
    (left, top), (width, height) = frame.offset_xy, frame.size_wh
    return resized(plane, frame.input_wh)[top : top + height, left : left + width]


def resized(heat: Floats, size_wh: tuple[int, int]) -> Floats:
    shrinks = math.prod(size_wh) < heat.size
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(heat, size_wh, interpolation=method), np.float32)


def _is_scaled(size_wh: tuple[int, int], of_wh: tuple[int, int]) -> bool:
    """Whether one scale gives both sides, to within a pixel, as a network's stride does."""
    lowest, highest = (np.divide(np.add(size_wh, slack), of_wh) for slack in (-1, 1))
    return bool(lowest.max() < highest.min())
