"""Passes that recompute only what differs from the variant whose feature maps are cached."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.runtime.activations import Activations, Change
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.variants import Mask, Rect, Result, Variants

_KEPT_PROBES = 6  # a search's next step often builds on one of them
_MAX_PIECES = 24  # more scattered tiles than this are recomputed as one window
# Shares of the whole trunk's work. Large windows take memory that ONNX Runtime never returns.
_MAX_IN_ALL, _MAX_WINDOW, _MAX_KEPT_IN_ALL = 0.5, 0.3, 0.3


class _Probe(NamedTuple):
    mask: Mask
    change: Change
    share: float


class WindowedPasses:
    """Any masks may be asked for, in any order. Those close to the one before are cheap."""

    batch_size = 1

    def __init__(self, activations: Activations, streams: Streams, variants: Variants) -> None:
        self._activations = activations
        self._streams = streams
        self._variants = variants
        self._whole_work = activations.plan.work(variants.whole)
        self._cached: Mask | None = None
        self._probes: deque[_Probe] = deque(maxlen=_KEPT_PROBES)

    def run(self, masks: Iterable[Mask], read: Callable[[Outputs], Result]) -> Iterator[Result]:
        activations = self._activations

        def one_pass(frontier: list[Array], change: Change | None) -> Result:
            return read(activations.finish(frontier, change and activations.compute(change)))

        def jobs() -> Iterator[Callable[[], Result]]:
            pairs = itertools.pairwise(itertools.chain(masks, [None]))
            for index, (mask, following) in enumerate(pairs):
                if mask is not None:
                    if index == 0:
                        self._adopt_probe(mask)
                    change = self._approach(mask, following)
                    yield functools.partial(one_pass, activations.copy_frontier(), change)

        try:
            yield from self._streams.run(jobs())
        except BaseException:
            # An interrupt may have left the cache half written.
            self._cached = None
            self._probes.clear()
            raise

    def _adopt_probe(self, mask: Mask) -> None:
        """Commit an earlier probe, at no cost, if that brings the cache closer to `mask`."""
        if self._probes:
            probed, change, _ = min(self._probes, key=lambda probe: np.sum(probe.mask != mask))
            if np.sum(probed != mask) < np.sum(self._cached != mask):
                self._commit(probed, change)

    def _approach(self, mask: Mask, following: Mask | None) -> Change | None:
        """Move the cache to within one window of `mask`, and prepare that window."""
        if following is not None and self._cached is not None:
            # What the next mask needs too is worth committing.
            self._move(np.where(mask == following, mask, self._cached), spare=0)
        rect = self._move(mask, spare=1)
        if rect is None:
            return None
        change = self._prepare(mask, rect)
        self._probes.append(_Probe(mask, change, self._work([rect]) / self._whole_work))
        while sum(probe.share for probe in self._probes) > _MAX_KEPT_IN_ALL:
            self._probes.popleft()
        return change

    def _move(self, mask: Mask, spare: int) -> Rect | None:
        """Commit the windows that lead to `mask`. With `spare`, return the last one instead."""
        pieces = None if self._cached is None else self._pieces(mask != self._cached)
        if self._cached is None or pieces is None:
            self._activations.fill(self._variants.render(mask))
            self._cached = mask
            self._probes.clear()
            return None
        for tiles in pieces[: len(pieces) - spare]:
            step = self._cached.copy()
            inside = np.s_[tiles.top : tiles.bottom, tiles.left : tiles.right]
            step[inside] = mask[inside]
            self._commit(step, self._activations.compute(self._prepare(step, tiles)))
        return pieces[-1] if spare and pieces else None

    def _prepare(self, mask: Mask, tiles: Rect) -> Change:
        rect = self._variants.pixels(tiles)
        return self._activations.prepare(self._variants.render(mask, rect), rect)

    def _commit(self, mask: Mask, change: Change) -> None:
        self._activations.commit(change)
        self._cached = mask
        self._probes.clear()

    def _pieces(self, differs: Mask) -> list[Rect] | None:
        """Cover the differing tiles with cheap rectangles; None if starting afresh is better."""
        tiles = [Rect(y, y + 1, x, x + 1) for y, x in np.argwhere(differs).tolist()]
        if len(tiles) < 2:
            return tiles
        pieces = [_bounds(tiles)]
        if len(tiles) <= _MAX_PIECES:
            apart: list[Rect] = []
            for tile in tiles:
                savings = [self._saving(piece, tile) for piece in apart]
                if savings and max(savings) >= 0:
                    tile = _bounds([apart.pop(int(np.argmax(savings))), tile])
                apart.append(tile)
            pieces = min(pieces, apart, key=self._work)
        shares = [self._work([piece]) / self._whole_work for piece in pieces]
        return pieces if sum(shares) <= _MAX_IN_ALL and max(shares) <= _MAX_WINDOW else None

    def _saving(self, first: Rect, second: Rect) -> float:
        return self._work([first, second]) - self._work([_bounds([first, second])])

    def _work(self, pieces: list[Rect]) -> float:
        return sum(self._activations.plan.work(self._variants.pixels(tiles)) for tiles in pieces)


def _bounds(rects: list[Rect]) -> Rect:
    tops, bottoms, lefts, rights = zip(*rects, strict=True)
    return Rect(min(tops), max(bottoms), min(lefts), max(rights))
