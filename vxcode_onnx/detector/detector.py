"""An ONNX detector: a model, its description and the device that runs it."""

import functools
import hashlib
import os
from collections.abc import Sequence

import numpy as np

from vxcode_onnx.arrays import Array, Ints, Pixels
from vxcode_onnx.detector.adapter import AdaptedModel, Adapter
from vxcode_onnx.detector.decoding import Decoder
from vxcode_onnx.detector.description import Description, read_description
from vxcode_onnx.detector.detections import Detection, Proposals, pick_detections
from vxcode_onnx.detector.families import describe
from vxcode_onnx.detector.matching import Scored, match
from vxcode_onnx.detector.missed import Missed, missed_object
from vxcode_onnx.detector.plausibility import implausibility
from vxcode_onnx.detector.preprocessing import Frame, Preprocessor
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.images import ImageLike, as_pixels
from vxcode_onnx.runtime.devices import usable_cores
from vxcode_onnx.runtime.engine import Engine
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.variants import Variants


class Detector:
    """Load a detector.

    Args:
        path: The ONNX file.
        family: The name of a known family, for a file that doesn't show which it is.
        spec: For any other model, a TOML description or an `Adapter` of your own functions.
        size: The input's shortest side, where the model allows a choice.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or another ONNX Runtime provider's name.
        threads: How many cores to use on a CPU. All of them by default.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        family: str | None = None,
        spec: str | os.PathLike[str] | Adapter | None = None,
        size: int | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        if family is not None and spec is not None:
            raise VxcodeError("pass a family or a spec, not both")
        if not isinstance(spec, str | os.PathLike | Adapter | None):
            raise VxcodeError(f"spec should be a path or an Adapter, not a {type(spec).__name__}")
        if threads is not None and threads < 1:
            raise VxcodeError(f"threads must be at least 1, got {threads}")
        self.engine = Engine(path, device, threads or usable_cores())
        model = self.engine.model
        self.description: Description | Adapter
        self._preprocessor: Preprocessor | AdaptedModel
        self.decoder: Decoder | AdaptedModel
        if isinstance(spec, Adapter):
            if size is not None:
                raise VxcodeError("an Adapter's resize function sets the size")
            self.description = spec
            self._preprocessor = self.decoder = AdaptedModel(spec, model)
        else:
            self.description = describe(model, family) if spec is None else read_description(spec)
            self._preprocessor = Preprocessor(self.description.input, model, size)
            self.decoder = Decoder(self.description, model.outputs)
        self._size = size
        self._last_pass: tuple[object, Outputs] | None = None

    @property
    def provider(self) -> str:
        """The ONNX Runtime provider that runs the model."""
        return self.engine.device.provider

    @functools.cached_property
    def identity(self) -> dict[str, str]:
        """What a result says of its model: the file, and how it was fed and read."""
        model, described = self.engine.model, self.description
        text = described.to_json() if isinstance(described, Description) else described.family
        return {
            "file": model.path.name,
            "sha256": model.digest,
            "description": hashlib.sha256(text.encode()).hexdigest(),
            "size": str(self._size or "default"),
        }

    @property
    def labels(self) -> Sequence[str]:
        """The class names by id. Empty if the model doesn't give any."""
        return self.description.labels

    @property
    def outputs_survivors_only(self) -> bool:
        """Whether the model picks its own boxes, and gives each a label and a score alone."""
        return isinstance(self.description, Description) and self.description.classes is None

    def detect(self, image: ImageLike, threshold: float = 0.5) -> list[Detection]:
        """The detections that score `threshold` or more, most confident first."""
        if not 0 <= threshold <= 1:
            raise VxcodeError(f"threshold must be from 0 to 1, got {threshold}")
        described = self.description
        return pick_detections(self.propose(image), threshold, described.nms_iou, described.labels)

    def target_at(
        self, image: ImageLike, box: Sequence[float], label: str, threshold: float = 0.5
    ) -> Detection | Missed:
        """What to explain for a box of your own: the detection that matches it, if one does."""
        pixels = as_pixels(image)
        wanted = missed_object(self.propose(pixels), self.labels, pixels, box, label, threshold)
        detections = self.detect(pixels, threshold)
        pairs = match([wanted], detections)
        return detections[pairs[0]] if pairs else wanted

    def find_again(self, image: ImageLike, earlier: Sequence[Scored]) -> list[Detection]:
        """The detections that stored boxes stand for."""
        # Another machine's rounding may swap two scores, or lower one.
        detections = self.detect(image, 0.5 * min(each.score for each in earlier))
        pairs = match(earlier, detections)
        if lost := [each.label for index, each in enumerate(earlier) if index not in pairs]:
            raise VxcodeError(f"this model doesn't detect that {lost[0]!r} in this image")
        return [detections[index] for index in pairs.values()]

    def propose(self, image: ImageLike) -> Proposals:
        """Everything that the model outputs, before NMS and before any threshold."""
        frame = self.frame(as_pixels(image))
        outputs = self._run(frame)
        if any(np.isnan(output).any() for output in outputs):
            raise VxcodeError("the model outputs NaN for this image")
        proposals = self.decoder.decode(outputs, frame)
        pixel = max(np.divide(frame.image_wh, frame.size_wh))
        if reason := implausibility(proposals, self.description.labels, pixel):
            raise self.decoder.misfit(reason)
        return proposals

    def frame(self, image: Pixels) -> Frame:
        return self._preprocessor.frame(image)

    def tensor(self, pixels: Pixels, frame: Frame) -> Array:
        return self._preprocessor.tensor(pixels, frame)

    def variants(self, frame: Frame, hidden: Pixels, edges: tuple[Ints, Ints] | None) -> Variants:
        """The inputs that mix the frame with `hidden`: tile by tile, between these edges of rows
        and columns, or else pixel by pixel."""
        prepare, (left, top) = self._preprocessor, frame.offset_xy
        rows, columns = edges or (np.arange(size + 1) for size in frame.size_wh[::-1])
        tensors = (prepare.tensor(pixels, frame) for pixels in (frame.pixels, hidden))
        variants = Variants(
            next(tensors),
            next(tensors),
            prepare.channels_last,
            rows + top,
            columns + left,
            prepare.extras(frame),
            is_soft=edges is None,
        )
        if isinstance(prepare, AdaptedModel):
            return prepare.masking_first_if_needed(variants, frame, hidden)
        return variants

    def _run(self, frame: Frame) -> Outputs:
        """Explaining a detection checks it against the same pass, so the last one is kept."""
        key = hashlib.sha256(frame.pixels.tobytes()).digest(), frame.size_wh
        if self._last_pass is None or self._last_pass[0] != key:
            prepare = self._preprocessor
            tensor, extras = prepare.tensor(frame.pixels, frame), prepare.extras(frame)
            self._last_pass = key, self.engine.run(tensor, extras, prepare.channels_last)
        return [output.copy() for output in self._last_pass[1]]
