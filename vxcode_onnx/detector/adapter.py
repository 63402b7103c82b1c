"""A detector that is read by the user's own functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vxcode_onnx.arrays import Array, Pixels
from vxcode_onnx.detector.detections import Proposals
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.images import as_pixels
from vxcode_onnx.locks import USERS_CODE
from vxcode_onnx.runtime.model import Model, Outputs
from vxcode_onnx.runtime.variants import Variants


@dataclass(frozen=True)
class Adapter:
    """Your own preprocessing, in two halves, and decoding. Masking happens between the halves.

    Args:
        resize: From the RGB photo to a resized one, both uint8, without padding or cropping.
        normalise: From the resized photo to the model's input for one image, padded if need be.
        decode: From the outputs by name and the resized photo's (width, height), to proposals
            whose boxes are xyxy in the resized photo's pixels.
        labels: The names of the class columns.
        nms_iou: The overlap at which `detect` suppresses boxes; None for no NMS.
    """

    resize: Callable[[Pixels], Pixels]
    normalise: Callable[[Pixels], Array]
    decode: Callable[[dict[str, Array], tuple[int, int]], Proposals]
    labels: Sequence[str] = ()
    nms_iou: float | None = None
    family: ClassVar[str] = "custom"


class AdaptedModel:
    """Stands in for a description's preprocessor and decoder."""

    def __init__(self, adapter: Adapter, model: Model) -> None:
        if len(model.inputs) > 1:
            raise VxcodeError("an Adapter feeds one input; describe this model in a TOML file")
        self.channels_last = model.is_channels_last
        self._adapter = adapter
        self._model = model

    def frame(self, image: Pixels) -> Frame:
        pixels = as_pixels(self._adapter.resize(image.copy()))
        size_wh = pixels.shape[1], pixels.shape[0]
        return Frame(
            np.ascontiguousarray(pixels), (0, 0), size_wh, (image.shape[1], image.shape[0])
        )

    def tensor(self, pixels: Pixels, frame: Frame) -> Array:
        tensor = np.asarray(self._adapter.normalise(pixels.copy()))
        dtype = self._model.image_input.dtype
        if tensor.shape[:-3] not in [(), (1,)] or not np.can_cast(tensor.dtype, dtype, "same_kind"):
            raise VxcodeError(
                f"normalise should return {dtype} for {self._model.image_input}, "
                f"got {tensor.dtype} of shape {tensor.shape}"
            )
        return np.ascontiguousarray(tensor.reshape(1, *tensor.shape[-3:]), dtype)

    def extras(self, frame: Frame) -> dict[str, Array]:
        return {}

    def masking_first_if_needed(self, mixed: Variants, frame: Frame, hidden: Pixels) -> Variants:
        """Mixing normalised images is fast, but right only if `normalise` goes pixel by pixel."""
        raw = Variants(
            frame.pixels[None],
            hidden[None],
            True,
            mixed.row_edges,
            mixed.column_edges,
            finish=lambda pixels: self.tensor(pixels[0], frame),
            is_soft=mixed.is_soft,
        )
        _, height, _, width = mixed.whole
        # A blend survives only a linear function, which is more than we can check.
        if mixed.is_soft or width < frame.size_wh[0] or height < frame.size_wh[1]:
            return raw
        masks = np.random.default_rng(0).random((3, *mixed.mask_shape)) < [
            [[0.1]],
            [[0.5]],
            [[0.9]],
        ]
        is_same = all(
            np.array_equal(mixed.render(mask), self.tensor(raw.render(mask)[0], frame))
            for mask in [*masks, *~masks]
        )
        return mixed if is_same else raw

    def decode(self, outputs: Outputs, frame: Frame) -> Proposals:
        by_name = {spec.name: out for spec, out in zip(self._model.outputs, outputs, strict=True)}
        with USERS_CODE:
            given = self._adapter.decode(by_name, frame.size_wh)
        if not isinstance(given, Proposals):
            raise self.misfit(f"it should return a vx.Proposals, not a {type(given).__name__}")
        boxes, classes = (
            np.array(given.boxes, np.float32),
            np.array(given.probabilities, np.float32),
        )
        objectness = None if given.objectness is None else np.array(given.objectness, np.float32)
        if (
            classes.ndim != 2
            or boxes.shape not in [(len(classes), 4), (*classes.shape, 4)]
            or (objectness is not None and objectness.shape != (len(classes),))
        ):
            raise self.misfit(
                "expected boxes (proposals, 4), probabilities (proposals, classes) and objectness "
                f"(proposals,), got {boxes.shape}, {classes.shape} and {np.shape(objectness)}"  # type: ignore[arg-type]
            )
        corners = boxes.reshape(-1, 4).T.copy()
        frame.to_image(corners.reshape(2, 2, -1))
        background = None if given.background is None else given.background % classes.shape[1]
        return Proposals(corners.T.reshape(boxes.shape), classes, objectness, background)

    def misfit(self, reason: str) -> VxcodeError:
        return VxcodeError(f"the Adapter's decode doesn't fit this model: {reason}")
