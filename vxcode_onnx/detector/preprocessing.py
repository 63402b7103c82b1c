"""From a photo to the model's input, in two halves: geometry, then normalisation.

Masking happens between them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace
from PIL import Image

from vxcode_onnx.arrays import Array, Floats, Pixels
from vxcode_onnx.detector.description import MAX_SIZE, MIN_SIZE, Input
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import Model, TensorSpec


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

    def to_image(self, corners: Floats) -> None:
        """Move (2 corners, x and y, boxes) from the resized photo to the user's, and clip them."""
        corners *= column(self.image_wh) / column(self.size_wh)
        np.minimum(np.maximum(corners, 0, out=corners), column(self.image_wh), out=corners)


def column(pair: tuple[int, int]) -> Floats:
    return np.array(pair, np.float32)[:, None]


class Preprocessor:
    """Preprocessing as a description gives it."""

    def __init__(self, spec: Input, model: Model, size: int | None) -> None:
        self.channels_last = spec.layout == "nhwc"
        self._image = model.image_input
        self._others = [tensor for tensor in model.inputs if tensor is not self._image]
        self._spec = spec = _fit_to_graph(spec, self._image, size)
        # (256, 3): what the model sees for each value of each channel.
        levels = (np.arange(256)[:, None] / spec.divide_by - spec.mean) / spec.std
        self._levels = levels.astype(self._image.dtype)
        if self._image.dtype.kind != "f" and not np.array_equal(levels, self._levels):
            raise VxcodeError(
                f"the model's input is {self._image.dtype}, which can't hold normalised pixels; "
                "check divide_by, mean and std"
            )
        if unmatched := {tensor.name for tensor in self._others} ^ set(spec.extras):
            raise VxcodeError(
                f"[input.extras] must name the model's other inputs, and differs in "
                f"{', '.join(sorted(unmatched))} (inputs: {', '.join(map(str, model.inputs))})"
            )

    def frame(self, image: Pixels) -> Frame:
        return make_frame(image, self._spec)

    def tensor(self, pixels: Pixels, frame: Frame) -> Array:
        """Pad and normalise `pixels`, which stand in for the frame's own."""
        spec = self._spec
        (left, top), (width, height) = frame.offset_xy, frame.size_wh
        planes = np.empty((3, *frame.input_wh[::-1]), self._levels.dtype)
        for plane, levels, channel in zip(
            planes, self._levels.T, map("rgb".index, spec.color), strict=True
        ):
            plane[...] = 0 if spec.pad_value == "mean" else levels[spec.pad_value]
            plane[top : top + height, left : left + width] = levels[pixels[..., channel]]
        return np.ascontiguousarray(planes.transpose(1, 2, 0) if self.channels_last else planes)[
            None
        ]

    def extras(self, frame: Frame) -> dict[str, Array]:
        """The other inputs, for one image. Sizes are the resized photo's, as the boxes' are."""
        named = {"size-wh": frame.size_wh, "size-hw": frame.size_wh[::-1], "ones": 1}
        feeds = {}
        for tensor in self._others:
            given = self._spec.extras[tensor.name]
            values = np.array(named[given] if isinstance(given, str) else given, tensor.dtype)
            # A mask's free axes follow the image, and a vector's its values.
            free = frame.input_wh[::-1] if len(tensor.shape) > 2 else (values.size,)
            defaults = ((1,) * 4 + free)[4 + len(free) - len(tensor.shape) :]
            shape = [n or default for n, default in zip(tensor.shape, defaults, strict=True)]
            if len(shape) > 1:
                shape[0] = 1
            try:
                feeds[tensor.name] = np.broadcast_to(values, shape).copy()
            except ValueError:
                raise VxcodeError(f"the value {given!r} doesn't fit the input {tensor}") from None
        return feeds


def _fit_to_graph(spec: Input, tensor: TensorSpec, size: int | None) -> Input:
    """Settle the input's size, from the graph, the user's `size` and the description in turn."""
    channels_at, height_at, width_at = (-1, -3, -2) if spec.layout == "nhwc" else (-3, -2, -1)
    if len(tensor.shape) not in (3, 4) or tensor.shape[channels_at] not in (3, None):
        raise VxcodeError(
            f"expected a 3-channel {spec.layout} image input, but the model has {tensor}"
        )
    if size is not None and not MIN_SIZE <= size <= MAX_SIZE:
        raise VxcodeError(f"size must be from {MIN_SIZE} to {MAX_SIZE}, got {size}")
    width, height = tensor.shape[width_at], tensor.shape[height_at]
    follows_the_photo = spec.resize in ("shortest-side", "none")
    if width and height:
        if size not in (None, min(width, height)) or spec.size_wh not in (None, (width, height)):
            raise VxcodeError(
                f"size {size or spec.size_wh} can't be used: the model's input is fixed at {tensor}"
            )
        resize = "stretch" if follows_the_photo else spec.resize
        return replace(spec, resize=resize, size_wh=(width, height), pad_to_multiple=1)
    if size is None:
        if spec.size_wh is None and not follows_the_photo:
            raise VxcodeError(f"the model's input {tensor} has no fixed size; pass --size")
        return spec
    if follows_the_photo:
        longest = max(spec.longest_side, spec.longest_side * size // spec.shortest_side)
        return replace(spec, resize="shortest-side", shortest_side=size, longest_side=longest)
    width, height = spec.size_wh or (1, 1)
    shortest = min(width, height)
    return replace(spec, size_wh=(width * size // shortest, height * size // shortest))


def make_frame(image: Pixels, spec: Input) -> Frame:
    height, width = image.shape[:2]
    size = _resized_wh(width, height, spec)
    canvas_wh = (spec.size_wh or size) if spec.resize.startswith("letterbox") else size
    input_width, input_height = (n + -n % spec.pad_to_multiple for n in canvas_wh)
    offset = (0, 0)
    if spec.resize == "letterbox-centred":
        offset = ((input_width - size[0]) // 2, (input_height - size[1]) // 2)
    if spec.antialias:
        filter_ = Image.Resampling.BICUBIC if spec.bicubic else Image.Resampling.BILINEAR
        pixels = np.asarray(Image.fromarray(image).resize(size, filter_))
    else:
        interpolation = cv2.INTER_CUBIC if spec.bicubic else cv2.INTER_LINEAR
        pixels = np.asarray(cv2.resize(image, size, interpolation=interpolation))
    return Frame(pixels, offset, (input_width, input_height), (width, height))


def _resized_wh(width: int, height: int, spec: Input) -> tuple[int, int]:
    """Each kind rounds as the libraries that use it do."""
    if spec.resize in ("shortest-side", "none"):
        short, long = sorted((width, height))
        side = short if spec.resize == "none" else spec.shortest_side
        scaled = [side, side * long // short]
        if scaled[1] > spec.longest_side:
            scaled = [round(spec.longest_side * short / long), spec.longest_side]
        multiple = spec.floor_to_multiple
        short, long = (max(n - n % multiple, multiple) for n in scaled)
        return (short, long) if width <= height else (long, short)
    target = spec.size_wh or (width, height)
    if spec.resize == "stretch":
        return target
    scale = min(target[0] / width, target[1] / height)
    rounding = 0.5 if spec.resize == "letterbox-centred" else 0
    return max(int(width * scale + rounding), 1), max(int(height * scale + rounding), 1)
