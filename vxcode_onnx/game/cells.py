"""The cell game: the reward of any set of cells, evaluated once."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.jit import kernel

CellSet = int  # bit i is cell i
_REMEMBERED_GUESSES = 64
_REMEMBERED_SETS = 50_000  # far more than one step of a search; bounds memory on long runs


def cell_set(cells: Iterable[int]) -> CellSet:
    return sum(1 << int(cell) for cell in cells)


def members(cells: CellSet) -> list[int]:
    return [cell for cell, bit in enumerate(reversed(f"{cells:b}")) if bit == "1"]


def prefixes(order: Iterable[int], start: CellSet = 0) -> list[CellSet]:
    """`start`, then `start` with the first cell, with the first two, and so on."""
    sets = [start]
    for cell in order:
        sets.append(sets[-1] | 1 << cell)
    return sets


class Board:
    """Scores sets of visible cells, for all the games on one grid of one image."""

    def __init__(
        self, scorer: Callable[[Iterable[Array]], Iterator[Floats]], d: int, batch_size: int = 1
    ) -> None:
        self.everything: CellSet = (1 << d * d) - 1
        self.passes = 0
        self.on_pass: Callable[[], None] = lambda: None
        self._scorer = scorer
        self._d = d
        self._batch_size = batch_size
        self._known: OrderedDict[CellSet, Floats] = OrderedDict()
        self._guessed: dict[CellSet, Floats] = {}

    def outcomes(
        self, visible: Sequence[CellSet], target: int, ahead: Iterable[CellSet] = ()
    ) -> Floats:
        """(sets, 3): the reward, and the best match's IoU and class score.

        `ahead` guesses at the next sets. They take the slots of a batch that would be padding.
        """
        found = {cells: self._known[cells][target] for cells in visible if cells in self._known}
        missing = [cells for cells in dict.fromkeys(visible) if cells not in found]
        for cells, scores in self._score(missing, ahead):
            self._known[cells], found[cells] = scores, scores[target]
            if len(self._known) > _REMEMBERED_SETS:
                self._known.popitem(last=False)
            self.passes += 1
            self.on_pass()
        return np.array([found[cells] for cells in visible]).reshape(-1, 3)

    def _score(
        self, sets: list[CellSet], ahead: Iterable[CellSet]
    ) -> Iterator[tuple[CellSet, Floats]]:
        new = [cells for cells in sets if cells not in self._guessed]
        yield from [(cells, self._guessed.pop(cells)) for cells in sets if cells in self._guessed]
        if not new:
            return
        unknown = (c for c in ahead if not (c in self._known or c in self._guessed or c in sets))
        guesses = list(itertools.islice(unknown, -len(new) % self._batch_size))
        scores = self._scorer(map(self._mask, new + guesses))
        yield from zip(new, scores, strict=False)
        recent = list(self._guessed.items())[-_REMEMBERED_GUESSES:]
        self._guessed = dict([*recent, *zip(guesses, scores, strict=True)])

    def _mask(self, visible: CellSet) -> Array:
        packed = visible.to_bytes((self._d**2 + 7) // 8, "little")
        return _unpack_mask(np.frombuffer(packed, np.uint8), self._d)


class CellGame:
    """One target in one mode. A set holds the cells that are inserted, or deleted."""

    def __init__(self, board: Board, target: int, mode: str) -> None:
        self.mode = mode
        self.inserts = mode == "insertion"
        self.everything = board.everything
        self.order: list[int] = []
        self.steps: Floats = np.empty((0, 3))  # the outcome of each prefix of `order`
        self._board = board
        self._target = target

    def in_mode(self, mode: str) -> "CellGame":
        """A fresh game for the same target."""
        return CellGame(self._board, self._target, mode)

    def outcomes(self, sets: Sequence[CellSet], ahead: Iterable[CellSet] = ()) -> Floats:
        start = 0 if self.inserts else self.everything
        visible = [start ^ cells for cells in sets]
        return self._board.outcomes(visible, self._target, (start ^ cells for cells in ahead))

    def values(self, sets: Sequence[CellSet], ahead: Iterable[CellSet] = ()) -> Floats:
        """Higher is better in both modes: the reward in insertion, minus it in deletion."""
        rewards = self.outcomes(sets, ahead)[:, 0]
        return rewards if self.inserts else -rewards

    def adopt(self, order: Sequence[int]) -> None:
        """Make `order` the result so far, which is what an interrupt leaves."""
        kept = len(self.steps) if list(order[: len(self.order)]) == self.order else 0
        steps = np.vstack([self.steps[:kept], self.outcomes(prefixes(order)[kept:])])
        self.order, self.steps = list(order), steps


@kernel
def _unpack_mask(packed: Array, d: int) -> Array:
    mask = np.empty((d, d), np.bool_)
    for cell in range(d * d):
        mask[cell // d, cell % d] = packed[cell >> 3] >> (cell & 7) & 1
    return mask
