"""Whole passes in steady batches. The image stays on the device; only small masks travel."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir

from vxcode_onnx.arrays import Array, Ints
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runtime import masking_graph as names
from vxcode_onnx.runtime.devices import Device, open_session, session_options
from vxcode_onnx.runtime.masking_graph import write_masking_graph
from vxcode_onnx.runtime.model import Model, Outputs, one_image, outputs_agree, repeated
from vxcode_onnx.runtime.variants import Mask, Result, Variants

_MAX_BATCH = 16
_BATCH_PIXELS = 4 * 2**20  # meant to keep a large GPU busy; more would mostly be padding


class BatchedModel:
    """A model on its device, behind the masking graph."""

    def __init__(self, model: Model, device: Device, channels_last: bool, threads: int) -> None:
        self.model = model
        self.provider = device.provider
        # ONNX Runtime maps the weights from this folder for as long as the session lives.
        self._folder = tempfile.TemporaryDirectory(prefix="vxcode-", ignore_cleanup_errors=True)
        path = Path(self._folder.name) / "masked.onnx"
        try:
            write_masking_graph(model, channels_last, path)
            self.session = open_session(path, session_options(threads), device)
        except Exception as error:
            raise VxcodeError(
                f"cannot load model {model.path.name!r} on {self.provider}: {one_line(error)}"
            ) from None
        self._sizes: dict[str, int] = {}

    def passes(self, variants: Variants) -> "BatchedPasses":
        if variants.signature not in self._sizes:
            self._sizes[variants.signature] = self.largest_sound_batch(variants)
        return BatchedPasses(self, variants, self._sizes[variants.signature])

    def run_alone(self, variants: Variants, masks: list[Mask]) -> list[Outputs]:
        return list(BatchedPasses(self, variants, 1).run(masks, _copied))

    def largest_sound_batch(self, variants: Variants, most: int | None = None) -> int:
        """A batch must fit in memory, and give each image the outputs that it gets alone."""
        operators = {node.op_type for node in ir.load(self.model.path).graph.all_nodes()}
        if any(name.startswith("DynamicQuantize") for name in operators):
            return 1  # its scales are taken over the whole batch
        probe, masks = variants.probe()
        masks = [masks[0], ~masks[-1], masks[-1]]
        alone = self.run_alone(probe, masks)
        _, height, _, width = variants.whole
        size = self.model.fixed_batch or min(most or _MAX_BATCH, _BATCH_PIXELS // (height * width))
        while size > 1:
            try:
                # Two batches: ONNX Runtime allocates more on its second run at a shape.
                cycle = itertools.islice(itertools.cycle(masks), 2 * size)
                together = BatchedPasses(self, probe, size).run(cycle, _copied)
                return size if all(map(outputs_agree, together, itertools.cycle(alone))) else 1
            except VxcodeError:
                size = 1 if self.model.fixed_batch else size // 2
        return 1


class BatchedPasses:
    def __init__(self, batched: BatchedModel, variants: Variants, batch_size: int) -> None:
        self.batch_size = batch_size
        self._batched = batched
        self._variants = variants
        model = batched.model
        rows, columns = variants.mask_shape
        # The extra row and column stand for the padding, which is always shown.
        self._masks = np.ones((model.fixed_batch or batch_size, rows + 1, columns + 1), np.float32)
        _, height, _, width = variants.whole
        self._steady_inputs = {
            **repeated(variants.extras, len(self._masks)),
            names.SHOWN: variants.shown.astype(np.float32),
            names.HIDDEN: variants.hidden.astype(np.float32),
            names.ROWS: _tile_of_each_pixel(variants.row_edges, height),
            names.COLUMNS: _tile_of_each_pixel(variants.column_edges, width),
        }
        self._binding = batched.session.io_binding()
        for name, array in self._steady_inputs.items():
            self._binding.bind_cpu_input(name, array)  # copied to the device now, once
        self._buffers = self._output_buffers()

    def run(self, masks: Iterable[Mask], read: Callable[[Outputs], Result]) -> Iterator[Result]:
        waiting = iter(masks)
        while batch := list(itertools.islice(waiting, self.batch_size)):
            # A new batch shape costs fresh planning, so a short batch repeats its last mask.
            self._masks[: len(batch), :-1, :-1] = batch
            self._masks[len(batch) :] = self._masks[len(batch) - 1]
            outputs = self._run_batch()
            for index in range(len(batch)):
                yield read(one_image(outputs, index, len(self._masks)))

    def _output_buffers(self) -> dict[str, Array]:
        """A buffer to reuse for each output whose shape is known beforehand."""
        buffers = {}
        for spec in self._batched.model.outputs:
            if len(spec.shape) > 2 and None not in spec.shape[1:]:
                shape = (spec.shape[0] or len(self._masks), *(n or 0 for n in spec.shape[1:]))
                buffers[spec.name] = np.empty(shape, spec.dtype)
        return buffers

    def _run_batch(self) -> Outputs:
        binding, specs = self._binding, self._batched.model.outputs
        channel_axis = 3 if self._variants.channels_last else 1
        try:
            binding.bind_cpu_input(names.MASKS, np.expand_dims(self._masks, channel_axis))
            for spec in specs:
                if (buffer := self._buffers.get(spec.name)) is None:
                    binding.bind_output(spec.name, "cpu")
                else:
                    address = buffer.ctypes.data
                    binding.bind_output(spec.name, "cpu", 0, spec.dtype, buffer.shape, address)
            binding.synchronize_inputs()
            self._batched.session.run_with_iobinding(binding)
            binding.synchronize_outputs()
        except Exception as error:
            if self._buffers:
                self._buffers = {}  # exporters declare shapes that the outputs don't have
                return self._run_batch()
            raise VxcodeError(
                f"the model fails on {self._batched.provider}: {one_line(error)}"
            ) from None
        return [
            self._buffers[spec.name] if spec.name in self._buffers else value.numpy().copy()
            for spec, value in zip(specs, binding.get_outputs(), strict=True)
        ]


def _tile_of_each_pixel(edges: Ints, size: int) -> Array:
    tiles = np.searchsorted(edges, np.arange(size), side="right") - 1
    return np.asarray(tiles % len(edges), np.int32)


def _copied(outputs: Outputs) -> Outputs:
    return [output.copy() for output in outputs]
