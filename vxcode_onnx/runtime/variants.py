"""Variants of one input: each tile of it is either shown or hidden."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from vxcode_onnx.arrays import Array, Ints
from vxcode_onnx.jit import kernel
from vxcode_onnx.runtime.model import Feeds, Outputs

Result = TypeVar("Result")
Mask = Array  # (tile rows, tile columns): true, or 1, where the tile is shown


class Rect(NamedTuple):
    """Half-open, in pixels of a tensor."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass(frozen=True)
class Variants:
    shown: Array  # the model's input for one image: (1, C, H, W) or (1, H, W, C)
    hidden: Array  # the same with everything masked
    channels_last: bool
    row_edges: Ints  # of the tiles; pixels outside the first and last edge are always shown
    column_edges: Ints
    extras: Feeds = field(default_factory=dict)  # the model's other inputs, which never vary
    # Set where `shown` and `hidden` are no model inputs yet, and each variant needs this step.
    finish: Callable[[Array], Array] | None = None
    is_soft: bool = False  # each tile is a pixel, and masks are float32 from 0 to 1

    @property
    def mask_shape(self) -> tuple[int, int]:
        return len(self.row_edges) - 1, len(self.column_edges) - 1

    @property
    def signature(self) -> str:
        """Equal for inputs that one compiled graph serves."""
        extras = [(name, x.shape, zlib.crc32(x.tobytes())) for name, x in self.extras.items()]
        return repr((self.shown.shape, self.channels_last, extras))

    @property
    def whole(self) -> Rect:
        _, height, width, _ = self._planes(self.shown).shape
        return Rect(0, height, 0, width)

    def pixels(self, tiles: Rect) -> Rect:
        rows, columns = self.row_edges, self.column_edges
        return Rect(rows[tiles.top], rows[tiles.bottom], columns[tiles.left], columns[tiles.right])

    def render(self, mask: Mask, rect: Rect | None = None) -> Array:
        """The model's input under `mask`, or the part of it inside `rect`."""
        if self.is_soft:
            return self._blend(mask)
        top, bottom, left, right = rect or self.whole
        rows, columns = slice(top, bottom), slice(left, right)
        crop = (
            self.shown[:, rows, columns] if self.channels_last else self.shown[..., rows, columns]
        )
        patch = crop.copy()
        _hide_tiles(
            as_bytes(self._planes(patch)),
            as_bytes(self._planes(self.hidden)),
            mask,
            self.row_edges,
            self.column_edges,
            top,
            left,
        )
        return patch

    def probe(self) -> tuple["Variants", list[Mask]]:
        """A test for a faster path: it changes two corners and the middle, one by one."""
        _, height, _, width = self.whole
        # Noise, so that the test means the same for a black image as for any other.
        span = np.ptp(self.shown.astype(np.float32)) or 1.0
        noise = self.shown.min() + np.random.default_rng(0).random(self.shown.shape) * span
        masks = [np.ones((8, 8), bool)]
        for tile in [(0, 0), (7, 7), (3, 4), (4, 4)]:
            masks.append(masks[-1].copy())
            masks[-1][tile] = False
        rows, columns = np.arange(9) * height // 8, np.arange(9) * width // 8
        hidden = noise.astype(self.shown.dtype)
        tiled = replace(self, hidden=hidden, row_edges=rows, column_edges=columns, is_soft=False)
        return tiled, masks

    def _blend(self, mask: Mask) -> Array:
        shown, hidden = (x.astype(np.float32, copy=False) for x in (self.shown, self.hidden))
        mixed = shown.copy()
        top, left = self.row_edges[0], self.column_edges[0]
        _blend_pixels(self._planes(mixed), self._planes(hidden), mask, top, left)
        rounded = mixed if self.shown.dtype.kind == "f" else np.floor(mixed + 0.5)
        return rounded.astype(self.shown.dtype, copy=False)

    def _planes(self, tensor: Array) -> Array:
        return tensor if self.channels_last else tensor[0, ..., None]


class Passes(Protocol):
    """Runs the model on variants of one input."""

    @property
    def batch_size(self) -> int:
        """How many masks cost no more than one."""

    def run(self, masks: Iterable[Mask], read: Callable[[Outputs], Result]) -> Iterator[Result]:
        """Yield `read(outputs)` for each mask, in order. The outputs are only lent to `read`."""


def as_bytes(planes: Array) -> Array:
    """View (planes, H, W, depth) as bytes, so that one compiled kernel serves every dtype."""
    return planes.view(np.uint8)


@kernel
def copy_run(target: Array, target_start: int, source: Array, source_start: int, size: int) -> None:
    # A plain loop over views vectorises; Numba's slice assignment doesn't.
    into, out_of = target[target_start:], source[source_start:]
    for i in range(size):
        into[i] = out_of[i]


@kernel
def _blend_pixels(image: Array, hidden: Array, mask: Mask, top: int, left: int) -> None:
    planes, _, _, depth = image.shape
    for plane in range(planes):
        for y in range(mask.shape[0]):
            into, under = image[plane, top + y, left:], hidden[plane, top + y, left:]
            for channel in range(depth):
                for x, weight in enumerate(mask[y]):
                    rest = (np.float32(1) - weight) * under[x, channel]
                    into[x, channel] = weight * into[x, channel] + rest


@kernel
def _hide_tiles(
    patch: Array,
    hidden: Array,
    mask: Mask,
    row_edges: Ints,
    column_edges: Ints,
    top: int,
    left: int,
) -> None:
    planes, height, width, depth = patch.shape
    _, full_height, full_width, _ = hidden.shape
    target, source = patch.reshape(-1), hidden.reshape(-1)
    for row in range(mask.shape[0]):
        first, last = max(row_edges[row], top), min(row_edges[row + 1], top + height)
        for column in range(mask.shape[1]):
            start, stop = (
                max(column_edges[column], left),
                min(column_edges[column + 1], left + width),
            )
            if mask[row, column] or start >= stop:
                continue
            for plane in range(planes):
                for y in range(first, last):
                    copy_run(
                        target,
                        ((plane * height + y - top) * width + start - left) * depth,
                        source,
                        ((plane * full_height + y) * full_width + start) * depth,
                        (stop - start) * depth,
                    )
