"""The trunk's feature maps for one image, and recomputing a window of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.jit import kernel
from vxcode_onnx.runtime.devices import Session
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.plan import Plan, halo_inputs
from vxcode_onnx.runtime.subnormals import subnormals_as_zero
from vxcode_onnx.runtime.variants import Rect, as_bytes, copy_run


@dataclass
class Change:
    """A changed part of the input on its way through the trunk. It holds no view of the cache."""

    windows: list[list[int]]
    feeds: dict[str, Array]
    results: list[Array]  # each feature map's new window, once computed


class SplitSessions(NamedTuple):
    trunk: Session  # on windows
    fill: Session  # the trunk on a whole image
    head: Session


class Activations:
    def __init__(self, plan: Plan, sessions: SplitSessions) -> None:
        self.plan = plan
        self._trunk, self._fill, self._head = sessions
        self._specs = plan.layers.feature_maps
        self._maps = [np.empty(spec.planes, spec.dtype) for spec in self._specs]
        self._trunk_outputs = [spec.name for spec in self._specs[1:]]
        self._frontier = [i for i, spec in enumerate(self._specs) if spec.feeds_head]
        self._halos = [
            (halo, *halo_inputs(i), _as_element(halo.border, self._maps[halo.feature_map]))
            for i, halo in enumerate(plan.layers.halos)
        ]

    @subnormals_as_zero()
    def fill(self, tensor: Array) -> None:
        """Compute every feature map, straight into the cache."""
        self._maps[0][...] = tensor.reshape(self._maps[0].shape)
        binding = self._fill.io_binding()
        binding.bind_cpu_input(self._specs[0].name, tensor)
        for spec, cached in zip(self._specs[1:], self._maps[1:], strict=True):
            binding.bind_output(spec.name, "cpu", 0, cached.dtype, spec.shape, cached.ctypes.data)
        self._fill.run_with_iobinding(binding)

    def prepare(self, patch: Array, rect: Rect) -> Change:
        """Copy out of the cache all that the trunk reads around `patch`."""
        windows: list[list[int]] = self.plan.windows(rect).tolist()
        feeds = {self._specs[0].name: patch}
        for halo, pixels_name, place_name, border in self._halos:
            spec, cached = self._specs[halo.feature_map], self._maps[halo.feature_map]
            planes, _, _, depth = spec.planes
            needed, changed = windows[halo.window], windows[spec.window]
            top, bottom, left, right = needed
            above, below = changed[0] - top, bottom - changed[1]
            before, after = changed[2] - left, right - changed[3]
            pixels = np.zeros((planes, bottom - top, right - left, depth), cached.dtype)
            _copy_halo(as_bytes(pixels), as_bytes(cached), top, left, tuple(changed), border)
            if spec.channels_last:
                place = [0, above, before, 0, 0, below, after, 0]
            else:
                place = [0, 0, above, before * depth, 0, 0, below, after * depth]
                pixels = pixels.reshape(1, *pixels.shape[:2], -1)
            feeds[pixels_name], feeds[place_name] = pixels, np.array(place, np.int64)
        return Change(windows, feeds, [patch])

    @subnormals_as_zero()
    def compute(self, change: Change) -> Change:
        """Run the trunk. Safe beside other calls, since it leaves the cache alone."""
        change.results += self._trunk.run(self._trunk_outputs, change.feeds)
        change.feeds = {}
        return change

    def commit(self, change: Change) -> None:
        for index, cached in enumerate(self._maps):
            self._paste(change, index, cached)

    def copy_frontier(self) -> list[Array]:
        return [self._maps[index].copy() for index in self._frontier]

    @subnormals_as_zero()
    def finish(self, frontier: list[Array], change: Change | None) -> Outputs:
        """Run the head on a copy of the frontier, with a computed change pasted in."""
        feeds = {}
        for index, tensor in zip(self._frontier, frontier, strict=True):
            if change is not None:
                self._paste(change, index, tensor)
            feeds[self._specs[index].name] = tensor.reshape(self._specs[index].shape)
        outputs: Outputs = self._head.run(None, feeds)
        return outputs

    def _paste(self, change: Change, index: int, target: Array) -> None:
        top, bottom, left, right = change.windows[self._specs[index].window]
        window = change.results[index].reshape(len(target), bottom - top, right - left, -1)
        target[:, top:bottom, left:right] = window


def _as_element(value: float, like: Array) -> Array:
    """The bytes of one pixel of `like` that is filled with `value`."""
    if like.dtype.kind in "iu":
        value = max(value, np.iinfo(like.dtype).min)
    return as_bytes(np.full(like.shape[-1], value, like.dtype))


@kernel
def _copy_halo(
    halo: Array,
    cached: Array,
    top: int,
    left: int,
    hole: tuple[int, ...],
    border: Array,
) -> None:
    """Fill `halo` from the cache, or with `border` beyond its edge, leaving the hole as it is."""
    planes, rows, columns, depth = halo.shape
    hole_top, hole_bottom, hole_left, hole_right = hole
    _, height, width, _ = cached.shape
    target, source = halo.reshape(-1), cached.reshape(-1)
    right = left + columns
    start, stop = min(max(left, 0), right), max(min(right, width), left)
    for plane in range(planes):
        for y in range(top, top + rows):
            row = (plane * rows + y - top) * columns - left
            is_inside = 0 <= y < height
            for x in range(left, start if is_inside else right):
                copy_run(target, (row + x) * depth, border, 0, depth)
            if not is_inside:
                continue
            for x in range(stop, right):
                copy_run(target, (row + x) * depth, border, 0, depth)
            source_row = (plane * height + y) * width
            runs = ((start, stop), (0, 0))
            if hole_top <= y < hole_bottom:
                runs = ((start, min(hole_left, stop)), (max(hole_right, start), stop))
            for first, last in runs:
                size = (last - first) * depth
                copy_run(target, (row + first) * depth, source, (source_row + first) * depth, size)
