"""The fastest trustworthy way to run a model on a device."""

import functools
import os
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.errors import one_line
from vxcode_onnx.files import cache_folder
from vxcode_onnx.runtime.compiled import Compiled
from vxcode_onnx.runtime.devices import choose_device
from vxcode_onnx.runtime.graph_cache import compiled_folder
from vxcode_onnx.runtime.model import Feeds, Model, Outputs
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.variants import Passes, Variants
from vxcode_onnx.runtime.whole_passes import WholePasses

if TYPE_CHECKING:
    from vxcode_onnx.runtime.batched_passes import BatchedModel


class Engine:
    def __init__(self, path: str | os.PathLike[str], device: str, threads: int) -> None:
        self.device = choose_device(device)
        self.model = Model(path, threads)
        self._threads = threads
        # For the latest input shape only: each holds a copy of the weights.
        self._compiled: dict[str, Compiled | None] = {}
        self._batched: BatchedModel | None = None

    def run(self, tensor: Array, extras: Feeds, channels_last: bool) -> Outputs:
        """One whole pass on the device."""
        if self.device.is_cpu:
            return self.model.run(tensor, extras)
        one_tile = np.array([0, 1])
        variants = Variants(tensor, tensor, channels_last, one_tile, one_tile, extras)
        return self._batched_model(channels_last).run_alone(variants, [np.ones((1, 1), bool)])[0]

    def passes(self, variants: Variants) -> Passes:
        if finish := variants.finish:
            channels_last = self.model.is_channels_last
            return WholePasses(
                lambda raw: self.run(finish(raw), variants.extras, channels_last),
                Streams(1),
                variants,
            )
        if self.device.is_cpu:
            if compiled := self.compiled(variants):
                return compiled.passes(variants)
            if self.model.fixed_batch in (None, 1):
                forward = functools.partial(self.model.run, extras=variants.extras)
                return WholePasses(forward, Streams(1), variants)
        return self._batched_model(variants.channels_last).passes(variants)

    def batching(self, variants: Variants) -> str:
        """In words. On a CPU it is checked with two images, though one at a time is faster."""
        most = 2 if self.device.is_cpu else None
        size = self._batched_model(variants.channels_last).largest_sound_batch(variants, most)
        if size > 1:
            return "yes: a batch gives each image the outputs that it gets alone"
        if self.model.fixed_batch == 1:
            return "no: the graph takes one image"
        return "no: a batch fails, or its images affect each other"

    def windows(self, variants: Variants) -> str:
        """In words."""
        if not self.device.is_cpu:
            return f"no: they are for the CPU, and this runs on {self.device.provider}"
        if (compiled := self.compiled(variants)) is None:
            return "no: the graph runs only as it is"
        manifest = compiled.manifest
        if manifest.windowed_work is None:
            return f"no: {manifest.reason}"
        share = manifest.windowed_work / manifest.whole_work
        return f"yes: a typical cell takes {share:.0%} of a whole pass's work"

    def compiled(self, variants: Variants) -> Compiled | None:
        """The model made ready for the CPU; None if only the user's own file can be trusted."""
        if len(self.model.image_input.shape) == 3:
            return None  # such a model resizes the image itself, which no window passes through
        if variants.signature not in self._compiled:
            self._compiled.clear()
            compiled = None
            try:
                compiled = Compiled(self._folder(variants), self._threads)
            except Exception as error:
                # A graph made for a fixed batch often can't take one image. It runs in batches.
                if self.model.fixed_batch in (None, 1):
                    message = f"using slower, plain passes for this model: {one_line(error)}"
                    warnings.warn(message, stacklevel=1)
            self._compiled[variants.signature] = compiled
        return self._compiled[variants.signature]

    def _folder(self, variants: Variants) -> Path:
        try:
            return compiled_folder(self.model, variants, self._threads, cache_folder())
        except OSError as error:
            warnings.warn(
                f"cannot write to {cache_folder()} ({error.strerror}), so every start is slow; "
                "set VXCODE_CACHE to another folder",
                stacklevel=1,
            )
            return compiled_folder(self.model, variants, self._threads, Path(self._scratch.name))

    @functools.cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="vxcode-", ignore_cleanup_errors=True)

    def _batched_model(self, channels_last: bool) -> "BatchedModel":
        # Imported late: the CPU's warm start needs neither `onnx` nor the graph tools.
        from vxcode_onnx.runtime.batched_passes import BatchedModel

        if self._batched is None:
            self._batched = BatchedModel(self.model, self.device, channels_last, self._threads)
        return self._batched
