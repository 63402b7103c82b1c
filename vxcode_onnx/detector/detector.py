"""An ONNX detector: a model, its description and the device that runs it."""

import hashlib
import os

from vxcode_onnx.arrays import Array, Pixels
from vxcode_onnx.detector.decoding import Decoder
from vxcode_onnx.detector.description import read_description
from vxcode_onnx.detector.detections import Detection, Proposals, pick_detections
from vxcode_onnx.detector.families import describe
from vxcode_onnx.detector.preprocessing import Frame, fit_to_graph, make_frame, to_tensor
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.images import ImageLike, as_pixels
from vxcode_onnx.runtime.devices import usable_cores
from vxcode_onnx.runtime.engine import Engine
from vxcode_onnx.runtime.model import Outputs


class Detector:
    """Load a detector.

    Args:
        path: The ONNX file.
        family: The name of a known family, for a file that doesn't describe itself.
        spec: A TOML description, for any other model.
        size: The input's shortest side, where the model allows a choice.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or another ONNX Runtime provider's name.
        threads: How many cores to use on a CPU. All of them by default.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        family: str | None = None,
        spec: str | os.PathLike[str] | None = None,
        size: int | None = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        if family is not None and spec is not None:
            raise VxcodeError("pass a family or a spec, not both")
        if threads is not None and threads < 1:
            raise VxcodeError(f"threads must be at least 1, got {threads}")
        self.engine = Engine(path, device, threads or usable_cores())
        model = self.engine.model
        self.description = describe(model, family) if spec is None else read_description(spec)
        if len(model.inputs) != 1:
            raise VxcodeError(
                f"expected one image input, but the model has {', '.join(map(str, model.inputs))}"
            )
        self._input = fit_to_graph(self.description.input, model.inputs[0], size)
        self._last_pass: tuple[object, Outputs] | None = None
        self.decoder = Decoder(self.description, model.outputs)

    @property
    def provider(self) -> str:
        """The ONNX Runtime provider that runs the model."""
        return self.engine.device.provider

    def detect(self, image: ImageLike, threshold: float = 0.5) -> list[Detection]:
        """The detections that score `threshold` or more, most confident first."""
        if not 0 <= threshold <= 1:
            raise VxcodeError(f"threshold must be from 0 to 1, got {threshold}")
        described = self.description
        return pick_detections(self.propose(image), threshold, described.nms_iou, described.labels)

    def propose(self, image: ImageLike) -> Proposals:
        """Everything that the model outputs, before NMS and before any threshold."""
        frame = self.frame(as_pixels(image))
        outputs = self._run(frame)
        proposals = self.decoder.decode(outputs, frame)
        self.decoder.check(outputs, proposals)
        return proposals

    def _run(self, frame: Frame) -> Outputs:
        """Explaining a detection checks it against the same pass, so the last one is kept."""
        key = hashlib.sha256(frame.pixels.tobytes()).digest(), frame.size_wh
        if self._last_pass is None or self._last_pass[0] != key:
            tensor = self.tensor(frame.pixels, frame)
            self._last_pass = key, self.engine.run(tensor, {}, self._input.layout == "nhwc")
        return [output.copy() for output in self._last_pass[1]]

    def frame(self, image: Pixels) -> Frame:
        return make_frame(image, self._input)

    def tensor(self, pixels: Pixels, frame: Frame) -> Array:
        return to_tensor(pixels, frame, self._input, self.engine.model.inputs[0])
