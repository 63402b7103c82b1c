"""The fastest trustworthy way to run a model on a device."""

import logging
import os
import warnings

from vxcode_onnx.arrays import Array
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runtime.compiled import Compiled
from vxcode_onnx.runtime.devices import choose_device
from vxcode_onnx.runtime.graph_cache import compiled_folder
from vxcode_onnx.runtime.model import Model, Outputs
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.variants import Passes, Variants
from vxcode_onnx.runtime.whole_passes import WholePasses


class Engine:
    def __init__(self, path: str | os.PathLike[str], device: str, threads: int) -> None:
        self.device = choose_device(device)
        self.model = Model(path)
        self._threads = threads
        # For the latest input shape only: each holds a copy of the weights.
        self._compiled: dict[tuple[int, ...], Compiled] = {}

    def run(self, tensor: Array) -> Outputs:
        return self.model.run(tensor)

    def passes(self, variants: Variants, windows: bool = True) -> Passes:
        shape = variants.shown.shape
        if shape not in self._compiled:
            self._compiled.clear()
            self._compiled[shape] = Compiled(compiled_folder(self.model, variants, self._threads), self._threads)
        return self._compiled[shape].passes(variants, windows)
