"""From a photo to the model's input, in two halves: geometry, then normalisation.

Masking happens between them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace
from PIL import Image

from vxcode_onnx.arrays import Array, Pixels
from vxcode_onnx.detector.description import MAX_SIZE, MIN_SIZE, Input
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import TensorSpec


@dataclass(frozen=True)
class Frame:
    """The resized photo, and where it sits in the model's input."""

    pixels: Pixels
    offset_xy: tuple[int, int]
    input_wh: tuple[int, int]
    image_wh: tuple[int, int]  # of the user's image

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]


def fit_to_graph(spec: Input, tensor: TensorSpec, size: int | None) -> Input:
    """Settle the input's size, from the graph, the user's `size` and the description in turn."""
    channels_at, height_at, width_at = (3, 1, 2) if spec.layout == "nhwc" else (1, 2, 3)
    if len(tensor.shape) != 4 or tensor.shape[channels_at] not in (3, None):
        raise VxcodeError(
            f"expected a 3-channel {spec.layout} image input, but the model has {tensor}"
        )
    if tensor.dtype.kind != "f":
        levels = _levels(spec)
        if not np.array_equal(levels, levels.astype(tensor.dtype)):
            raise VxcodeError(
                f"the model's input is {tensor.dtype}, which can't hold normalised pixels; "
                "check divide_by, mean and std"
            )
    if size is not None and not MIN_SIZE <= size <= MAX_SIZE:
        raise VxcodeError(f"size must be from {MIN_SIZE} to {MAX_SIZE}, got {size}")
    width, height = tensor.shape[width_at], tensor.shape[height_at]
    if width and height:
        if size not in (None, min(width, height)):
            raise VxcodeError(f"size {size} can't be used: the model's input is fixed at {tensor}")
        if spec.resize == "shortest-side" or spec.size_wh not in (None, (width, height)):
            raise VxcodeError(
                f"the model's input is fixed at {tensor}, which doesn't fit "
                f"resize = {spec.resize!r} with size_wh = {spec.size_wh}"
            )
        return replace(spec, size_wh=(width, height))
    if spec.resize == "shortest-side":
        shortest = size or spec.shortest_side
        longest = max(spec.longest_side, spec.longest_side * shortest // spec.shortest_side)
        return replace(spec, shortest_side=shortest, longest_side=longest)
    if size is not None:
        width, height = spec.size_wh or (1, 1)
        shortest = min(width, height)
        return replace(spec, size_wh=(width * size // shortest, height * size // shortest))
    if spec.size_wh is None:
        raise VxcodeError(f"the model's input {tensor} has no fixed size; pass --size")
    return spec


def make_frame(image: Pixels, spec: Input) -> Frame:
    height, width = image.shape[:2]
    size = _resized_wh(width, height, spec)
    input_wh = size if spec.resize == "shortest-side" else spec.size_wh or size
    offset = (0, 0)
    if spec.resize == "letterbox-centred":
        offset = ((input_wh[0] - size[0]) // 2, (input_wh[1] - size[1]) // 2)
    if spec.antialias:
        pixels = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))
    else:
        pixels = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_LINEAR))
    return Frame(pixels, offset, input_wh, (width, height))


def to_tensor(pixels: Pixels, frame: Frame, spec: Input, tensor: TensorSpec) -> Array:
    """Pad and normalise `pixels`, which stand in for the frame's own."""
    (left, top), (width, height) = frame.offset_xy, frame.size_wh
    canvas = np.full((*frame.input_wh[::-1], 3), spec.pad_value, np.uint8)
    canvas[top : top + height, left : left + width] = pixels
    levels = _levels(spec)
    channels = (0, 1, 2) if spec.color == "rgb" else (2, 1, 0)
    planes = [levels[:, i].astype(tensor.dtype)[canvas[..., c]] for i, c in enumerate(channels)]
    return np.stack(planes, axis=-1 if spec.layout == "nhwc" else 0)[None]


def _levels(spec: Input) -> Array:
    """(256, 3): what the model sees for each value of each channel."""
    return np.asarray((np.arange(256)[:, None] / spec.divide_by - spec.mean) / spec.std)


def _resized_wh(width: int, height: int, spec: Input) -> tuple[int, int]:
    """Each kind rounds as the libraries that use it do."""
    if spec.resize == "shortest-side":
        short, long = sorted((width, height))
        scaled = (spec.shortest_side, spec.shortest_side * long // short)
        if scaled[1] > spec.longest_side:
            scaled = (max(round(spec.longest_side * short / long), 1), spec.longest_side)
        return scaled if width <= height else (scaled[1], scaled[0])
    target = spec.size_wh or (width, height)
    if spec.resize == "stretch":
        return target
    scale = min(target[0] / width, target[1] / height)
    rounding = 0.5 if spec.resize == "letterbox-centred" else 0
    return max(int(width * scale + rounding), 1), max(int(height * scale + rounding), 1)
