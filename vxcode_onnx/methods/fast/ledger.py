"""Every set that the fast search has paid for, and the best chains through them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from vxcode_onnx.game.cells import CellGame, CellSet

_DECIMALS = 4  # smaller differences are rounding, and count as ties


class Ledger:
    """A gain runs from 0 to 1: the reward in insertion, and 1 − reward in deletion.

    Spending is counted here, not by the board, so that no decision depends on what other
    searches happen to have evaluated.
    """

    def __init__(self, game: CellGame) -> None:
        self.known: dict[CellSet, float] = {}
        self._game = game
        self._last_cells: defaultdict[CellSet, list[int]] = defaultdict(list)

    @property
    def spent(self) -> int:
        return len(self.known)

    def gains(self, sets: Sequence[CellSet], ahead: Iterable[CellSet] = ()) -> list[float]:
        if new := [cells for cells in sets if cells not in self.known]:
            values = self._game.values(new, ahead) + (0 if self._game.inserts else 1)
            self.known.update(zip(new, values.round(_DECIMALS).tolist(), strict=True))
        return [self.known[cells] for cells in sets]

    def gain(self, cells: CellSet) -> float:
        return self.gains([cells])[0]

    def link(self, cells: CellSet, cell: int) -> None:
        """Note that the sets with and without `cell` are both known, so a chain may pass there."""
        self._last_cells[cells | 1 << cell].append(cell)

    def chains(self) -> dict[CellSet, tuple[float, int]]:
        """For each set that a chain from the empty set reaches: the least sum of missing gain
        along the way, and the last cell of that chain."""
        best = {0: (0.0, -1)}
        for cells in sorted(self._last_cells, key=int.bit_count):
            ways = [
                (best[cells ^ 1 << cell][0] + 1 - self.known[cells], cell)
                for cell in self._last_cells[cells]
                if cells ^ 1 << cell in best
            ]
            if ways:
                best[cells] = min(ways)
        return best

    def best_order(self, cells: CellSet) -> list[int]:
        chains, order = self.chains(), []
        while cells:
            order.append(chains[cells][1])
            cells ^= 1 << order[-1]
        return order[::-1]
