"""The paper's search: Algorithms 1 and 2."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats, Ints
from vxcode_onnx.game.cells import CellGame, CellSet, cell_set
from vxcode_onnx.jit import kernel


@dataclass(frozen=True)
class ExactSearch:
    r: int = 1
    top_l: int = 30
    gamma: float = 0.1
    steps: int | None = None  # stop once this many cells are ordered

    def run(self, game: CellGame, candidates: Sequence[int]) -> None:
        """Go on from the game's order so far. Ties go to the lowest cell id."""
        order = list(game.order)
        remaining = sorted(set(candidates) - set(order))
        game.adopt(order)
        for size in self._step_sizes(len(candidates), len(order)):
            chosen = cell_set(order)
            singles = game.values([chosen | 1 << cell for cell in remaining])
            if size == 1:
                order.append(remaining[int(np.argmax(singles))])
            else:
                groups = top_combinations(np.array(remaining), singles, self.top_l, size)
                values = game.values([chosen | cell_set(group) for group in groups.tolist()])
                order += _best_arrangement(game, chosen, groups[np.argmax(values)].tolist())
            remaining = [cell for cell in remaining if cell not in order[-size:]]
            game.adopt(order[: self.steps])

    def expected_passes(self, candidates: int, mode: str | None = None) -> int:
        """How many sets `run` evaluates; for r ≥ 3, at most."""
        total, remaining = 1, candidates
        for size in self._step_sizes(candidates):
            total += remaining
            if size > 1:
                total += math.comb(min(self.top_l, remaining), size) + 2**size - size - 2
            remaining -= size
        return total

    def _step_sizes(self, candidates: int, ordered: int = 0) -> Iterator[int]:
        """Step restriction: r cells at a time until a share γ of them is ordered."""
        while ordered < min(candidates, self.steps or candidates):
            size = min(self.r, candidates - ordered) if ordered <= self.gamma * candidates else 1
            yield size
            ordered += size


def _best_arrangement(game: CellGame, chosen: CellSet, group: list[int]) -> list[int]:
    """The order of `group` whose running rewards sum best."""
    best: dict[CellSet, tuple[float, list[int]]] = {0: (0.0, [])}
    for size in range(1, len(group) + 1):
        subsets = list(itertools.combinations(group, size))
        values = game.values([chosen | cell_set(subset) for subset in subsets])
        for subset, value in zip(subsets, values, strict=True):
            cells = cell_set(subset)
            paths = [(best[cells ^ 1 << last], last) for last in subset]
            (total, order), last = min(paths, key=lambda path: (-path[0][0], path[0][1]))
            best[cells] = (total + value, [*order, last])
    return best[cell_set(group)][1]


@kernel
def top_combinations(cells: Ints, values: Floats, top_l: int, r: int) -> Ints:
    """Eq. 10: every r of the `top_l` best cells, in lexicographic order."""
    best = np.sort(cells[np.argsort(-values, kind="mergesort")[:top_l]])
    count = 1
    for i in range(r):
        count = count * (len(best) - i) // (i + 1)
    groups = np.empty((count, r), np.int64)
    picks = np.arange(r)
    for row in range(count):
        groups[row] = best[picks]
        i = r - 1
        while i > 0 and picks[i] == len(best) - r + i:
            i -= 1
        picks[i] += 1
        for j in range(i + 1, r):
            picks[j] = picks[j - 1] + 1
    return groups
