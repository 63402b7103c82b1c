"""Seed, prune, and finish from both ends. docs/method.md says why each phase is there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vxcode_onnx.game.cells import CellGame, CellSet, cell_set, members, prefixes
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.methods.fast.far_cells import find_far_cells, most_passes
from vxcode_onnx.methods.fast.ledger import Ledger
from vxcode_onnx.methods.fast.walk import Temper, Walk


@dataclass(frozen=True)
class _Habits:
    """What differs between the modes. The numbers were chosen on development photos."""

    spare_per_cell: int  # with `spare_fixed`, the default budget beyond the curve's own passes
    spare_fixed: int
    share_held_back: float  # from the first cells, for the rest of the curve
    seed_cost: float  # the gain that a seed of all the candidates would have to bring
    finishing: Temper

    def spare(self, candidates: int) -> int:
        return self.spare_per_cell * candidates + self.spare_fixed


_HABITS = {
    "insertion": _Habits(5, 100, 1 / 3, 0.6, Temper(price=0.01)),
    "deletion": _Habits(3, 240, 1 / 6, 0.3, Temper(price=0.004)),
}
_PRUNING = Temper(price=0.02)
_EXTENDING = Temper(price=0.04, spread_on_box=4.5)
_PLATEAU = 0.3  # the share of the curve for which a chain's last gain is expected to hold
_RESTORED = 0.8  # of the whole image's gain
_COMPLETE = 0.98
_SAG = 0.03
_TELLING = 0.25  # a gain that marks a block as worth testing cell by cell


@dataclass(frozen=True)
class FastSearch:
    layout: Layout
    budget: int | None = None  # the most sets to evaluate; at least one for each step and the start
    steps: int | None = None
    look_far: bool = True
    generosity: int = 1  # multiplies the default budget

    def run(self, game: CellGame, candidates: Sequence[int]) -> None:
        run = _Run(self, game, candidates)
        try:
            run.find_first_cells()
            run.finish()
        finally:
            # Also on Ctrl-C. Every set on the chain is known, so this costs no pass.
            if run.ledger.spent:
                game.adopt(run.ledger.best_order(run.result)[: self.steps])

    def expected_passes(self, candidates: int, mode: str) -> int:
        """A guess, for progress bars: easy cases stop well short of their budget."""
        steps = min(self.steps or candidates, candidates)
        usual = _HABITS[mode].spare(candidates) * self.generosity
        spare = self.budget - steps if self.budget else usual
        return steps + spare // 2


class _Run:
    def __init__(self, search: FastSearch, game: CellGame, candidates: Sequence[int]) -> None:
        self.ledger = Ledger(game)
        self.result: CellSet = 0  # where the best chain so far ends
        self._search = search
        self._game = game
        self._pruned: set[CellSet] = set()
        self._candidates = cell_set(candidates)
        self._habits = _HABITS[game.mode]
        usual = self._habits.spare(len(candidates))
        self._budget = search.budget or 1 + self._length + usual * search.generosity
        self._effort = max(self._spare(self._length) / usual, 0.1)

        grid, boxes = search.layout.grid, search.layout.boxes
        self._d = grid.d
        cover = np.max([(each := grid.cover(box)) / each.max() for box in boxes], axis=0)
        self._closeness = np.maximum(cover, 0.6 * np.exp(-search.layout.gaps * grid.d / 1.5))
        lows, highs = boxes[:, None, :2], boxes[:, None, 2:]
        offsets = (grid.centres - (lows + highs) / 2) / (highs - lows + 1 / grid.d)
        # The 4-norm makes a seed grow as a rounded box.
        self._radius = np.linalg.norm(offsets, 4, axis=2).min(axis=0).round(6)

    def find_first_cells(self) -> None:
        """Find a short chain to a high gain."""
        self.ledger.gain(0)
        is_generous = self._effort > 1.5
        if self._game.inserts:
            # One inserted cell rarely makes a detection, so greedy steps would start blind.
            seed = self._seed(0)
            self._prune(self._seed(0) if self._add_far_cells() else seed)
            if not is_generous:
                return
            self._prune(self._seed(self._extend(0)))
        else:
            self._add_far_cells()
            self._prune(self._seed(self._delete_greedily()))
            if is_generous or self.ledger.gain(self.result) < _COMPLETE:
                self._prune(self._seed(0))  # greedy steps can strand; this seed owes them nothing
        for _ in range(1 + 2 * is_generous):
            self._pruned.add(self.result)
            self._prune(self._seed(self._extend(self.result)))

    def finish(self) -> None:
        """Order the other cells from both ends, always moving the end whose gain is higher.

        One walk alone uses up the harmless cells and sags under those that are left. What
        hurts when it is added is what the other end is glad to remove.
        """
        length = self._length
        forward = self._walk(self.result, self._habits.finishing, adds=True)
        is_complete = length == self._candidates.bit_count()
        # Changing ends costs a whole pass on a CPU, so each gets a few steps at a time.
        leg = max(length // 16, 4)
        peak, begun = forward.gain, self.result.bit_count()
        while (left := length - (size := forward.at.bit_count())) > 0:
            has_sagged = forward.gain < peak - _SAG and size >= begun + leg
            if is_complete and (has_sagged or size >= (begun + length) // 2):
                break
            forward.step(self._candidates ^ forward.at, self._share(self._spare(left), left))
            self.result, peak = forward.at, max(peak, forward.gain)
        if left <= 0:
            return
        walk, other, taken = (
            self._walk(self._candidates, self._habits.finishing, adds=False),
            forward,
            0,
        )
        walk.learn_from(other)
        while left := (between := walk.at ^ other.at).bit_count():
            if taken >= leg and walk.gain < other.gain - _SAG:
                walk, other, taken = other, walk, 0
                walk.learn_from(other)
            # The last step lands on the other end, which is known.
            walk.step(between, self._share(self._spare(left - 1), left))
            self.result, taken = forward.at, taken + 1
        self.result = self._candidates

    def _seed(self, start: CellSet) -> CellSet:
        """Add cells outward from the box's centre, for as long as more of them could pay."""
        free = members(self._candidates ^ start)
        seeds = prefixes(sorted(free, key=self._radius.__getitem__), start)
        cost = self._habits.seed_cost / self._candidates.bit_count()
        best, best_worth, size = start, self.ledger.gain(start), 0
        while size < len(free):
            size = min(size + max(size // 3, 1), len(free))
            # Pruning it takes a pass a cell, at the least.
            if 1 - cost * size <= best_worth or seeds[size].bit_count() >= self._spare_for_start:
                break
            worth = self.ledger.gain(seeds[size]) - cost * size
            if worth > best_worth:
                best, best_worth = seeds[size], worth
        return best

    def _prune(self, seed: CellSet) -> None:
        """Take back the cell that is missed least, again and again. Backwards, that is an order."""
        if seed not in self._pruned and seed.bit_count() <= self._spare_for_start:
            self._pruned.add(seed)
            walk = self._walk(seed, _PRUNING, adds=False)
            try:
                while left := walk.at.bit_count():
                    walk.step(walk.at, self._share(self._spare_for_start - left, left))
            except KeyboardInterrupt:
                # There is no order until the walk ends, so hurry there.
                while walk.at:
                    walk.step(walk.at, spare=0)
                self.result = self._best_start()
                raise
        self.result = self._best_start()

    def _extend(self, start: CellSet) -> CellSet:
        """Add the best cell, again and again, until the gain is complete or stalls."""
        walk, stalled = self._walk(start, _EXTENDING, adds=True), 0
        stop = self.ledger.spent + self._spare_for_start * 3 // 5
        while walk.gain < _COMPLETE and stalled < 3 and walk.at != self._candidates:
            before, spare = walk.gain, (stop - self.ledger.spent) // 3
            if spare < 2:
                break  # a step without a choice would spoil the chain
            walk.step(self._candidates ^ walk.at, spare)
            stalled = stalled + 1 if walk.gain - before < 0.01 and before > 0.6 else 0
            self.result = max(self.result, walk.at, key=self.ledger.gain)
        return walk.at

    def _delete_greedily(self) -> CellSet:
        """Extend from nothing, having screened the cells off the box, 2 × 2 at a time."""
        d, closeness = self._d, self._closeness
        blocks: defaultdict[tuple[int, int], CellSet] = defaultdict(int)
        for cell in members(self._candidates):
            if closeness[cell] < 1:
                blocks[cell // d // 2, cell % d // 2] |= 1 << cell
        sets = list(blocks.values()) if len(blocks) <= self._spare_for_start // 2 else []
        self._closeness = closeness.copy()
        for block, gain in zip(sets, self.ledger.gains(sets), strict=True):
            if gain >= self.ledger.gain(0) + _TELLING:
                self._closeness[members(block)] = 1
        end = self._extend(0)
        # Once the detection is gone all cells tie. Those that could remove it alone go first.
        alone = [self.ledger.known.get(1 << cell, 0) for cell in range(d * d)]
        self._closeness = np.maximum(closeness, alone)
        return end

    def _add_far_cells(self) -> bool:
        """Look beyond the reach, if the detection doesn't survive on the near cells."""
        ledger, near, everything = self.ledger, self._candidates, self._game.everything
        far, d = everything ^ near, self._d
        if not (self._search.look_far and far) or max(ledger.known.values()) >= _RESTORED:
            return False
        if self._search.budget is None:
            self._budget += most_passes(d)
        if self._spare(self._length) < most_passes(d) + 2:
            return False
        if self._game.inserts:
            ledger.gain(near)
            is_needed = max(ledger.known.values()) < _RESTORED * ledger.gain(everything)
        else:
            is_needed = ledger.gain(far) >= ledger.gain(0) + _RESTORED * (1 - ledger.gain(0))
        found = (
            find_far_cells(ledger, near if self._game.inserts else 0, far, d) if is_needed else 0
        )
        self._candidates |= found
        self._closeness[members(found)], self._radius[members(found)] = 1, -1
        return found != 0

    def _best_start(self) -> CellSet:
        """The chain that is best if its gain holds for a good while."""
        chains, known = self.ledger.chains(), self.ledger.known
        top = max(known[cells] for cells in chains)
        plateau = _PLATEAU * self._candidates.bit_count()

        def regret(cells: CellSet) -> float:
            on_the_way = chains[cells][0] - (1 - top) * cells.bit_count()
            return on_the_way + plateau * (top - known[cells])

        return min((cells for cells in chains if known[cells] >= 0.7 * top), key=regret)

    def _walk(self, start: CellSet, usual: Temper, adds: bool) -> Walk:
        price, boldness = usual.price / self._effort**1.5, max(self._effort, 1) ** 0.5
        temper = replace(usual, price=price, boldness=boldness)
        return Walk(self.ledger, start, self._closeness, temper, adds)

    @property
    def _length(self) -> int:
        count = self._candidates.bit_count()
        return min(self._search.steps or count, count)

    def _spare(self, steps_left: int) -> int:
        """Passes that the budget leaves, beyond one for each step still to take."""
        return self._budget - max(self.ledger.spent, 1) - steps_left

    @property
    def _spare_for_start(self) -> int:
        """The rest of the curve needs passes to keep its gain, so some are held back."""
        held_back = int((self._budget - self._length) * self._habits.share_held_back)
        return self._spare(self._length) - held_back

    @staticmethod
    def _share(spare: int, steps_left: int) -> int:
        """A step may run ahead of an even share, since most steps need none."""
        return max(min(3 * spare // steps_left, spare), 0)
