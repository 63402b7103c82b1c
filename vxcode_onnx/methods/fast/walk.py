"""A greedy walk that adds or removes one cell a step, and tests only cells that might win."""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.game.cells import CellSet, members
from vxcode_onnx.methods.fast.ledger import Ledger

# Effects are in log-odds of the gain, where they stay alike as the gain rises and falls.
_MARGIN = 0.015  # keeps the log-odds of 0 and 1 finite
_EFFECT_ON_BOX = 0.1
_SPREAD_FAR, _LEAST_SPREAD = 0.15, 0.05
# How much of what a test showed is forgotten with each step, and with each step close by.
_FORGETTING, _FORGETTING_NEARBY = 0.05, 0.4
_CALM_RUN = 4  # steps asked for at once while first guesses keep winning


@dataclass(frozen=True)
class Temper:
    price: float  # the gain that a cell must promise over the best so far, to earn a pass
    spread_on_box: float = 1.5  # how far an untested cell's effect may be from the guess
    boldness: float = 1.0  # how many spreads of luck a cell is credited with


class Walk:
    def __init__(
        self, ledger: Ledger, start: CellSet, closeness: Floats, temper: Temper, adds: bool
    ) -> None:
        """`closeness` to the box, from 0 to 1 for each cell of the grid, is the first guess."""
        self.at = start
        self.gain = ledger.gain(start)
        self._ledger = ledger
        self._temper = temper
        d = math.isqrt(len(closeness))
        self._places = np.stack(np.divmod(np.arange(d * d), d), axis=1)
        self._effect = closeness * (_EFFECT_ON_BOX if adds else -_EFFECT_ON_BOX)
        self._spread = _SPREAD_FAR + (temper.spread_on_box - _SPREAD_FAR) * closeness
        self._doubt = np.ones(d * d)
        self._tested = np.zeros(d * d, bool)
        self._surprise = _LEAST_SPREAD  # a running mean: on a rough game, no cell is ever sure
        self._calm_steps = 0

    def learn_from(self, opposite: "Walk") -> None:
        """A cell that hurt when it was added will probably help when it is removed."""
        news = opposite._tested & ~self._tested
        self._effect[news] = -0.5 * opposite._effect[news]

    def step(self, options: CellSet, spare: int) -> None:
        """Flip the best of `options` that can be found with one pass and `spare` more."""
        ledger, cells = self._ledger, np.array(members(options))
        limit = ledger.spent + 1 + spare
        spread = np.maximum(self._spread[cells], self._surprise) * np.sqrt(self._doubt[cells])
        luck = self._temper.boldness * spread
        hopes = _from_log_odds(_to_log_odds(self.gain) + self._effect[cells] + luck)
        ranks = np.argsort(-hopes, kind="stable")
        hope: dict[int, float] = dict(
            zip(cells[ranks].tolist(), np.minimum(hopes[ranks], 1), strict=True)
        )

        def known() -> dict[int, float]:
            flipped = ((cell, self.at ^ 1 << cell) for cell in hope)
            return {cell: ledger.known[s] for cell, s in flipped if s in ledger.known}

        if not known():
            is_calm = self._calm_steps >= _CALM_RUN and spare >= _CALM_RUN
            guesses = self._chain(hope) if is_calm else (self.at ^ 1 << cell for cell in hope)
            ledger.gains(list(itertools.islice(guesses, _CALM_RUN if is_calm else 1)), guesses)
        gains, spent = known(), ledger.spent
        waiting = [cell for cell in hope if cell not in gains]
        while True:
            bar = max(gains.values()) + self._temper.price
            batch = [cell for cell in waiting[: min(2, limit - ledger.spent)] if hope[cell] > bar]
            if not batch:
                break
            del waiting[: len(batch)]
            sets = [self.at ^ 1 << cell for cell in batch]
            found = ledger.gains(sets, (self.at ^ 1 << cell for cell in waiting))
            gains.update(zip(batch, found, strict=True))
        self._calm_steps = self._calm_steps + 1 if ledger.spent == spent else 0
        self._move(gains)

    def _chain(self, cells: dict[int, float]) -> Iterator[CellSet]:
        sets = itertools.accumulate((1 << cell for cell in cells), operator.xor, initial=self.at)
        return itertools.islice(sets, 1, None)

    def _move(self, gains: dict[int, float]) -> None:
        before = _to_log_odds(self.gain)
        for cell, gain in gains.items():
            self._ledger.link(self.at, cell)
            effect = _to_log_odds(gain) - before
            surprise = abs(effect - self._effect[cell])
            if self._tested[cell]:
                self._surprise += 0.1 * (2 * surprise - self._surprise)
            spread = (self._spread[cell] + max(abs(effect), surprise)) / 2
            self._spread[cell] = max(spread, _LEAST_SPREAD)
            self._effect[cell], self._doubt[cell], self._tested[cell] = effect, 0, True
        winner = max(gains, key=gains.__getitem__)
        distances = ((self._places - self._places[winner]) ** 2).sum(axis=1)
        forgotten = _FORGETTING + _FORGETTING_NEARBY * np.exp((1 - distances) / 2)
        self._doubt = np.minimum(self._doubt + forgotten, 1)
        self.at, self.gain = self.at ^ 1 << winner, gains[winner]


def _to_log_odds(gain: float) -> float:
    return math.log((gain + _MARGIN) / (1 - gain + _MARGIN))


def _from_log_odds(log_odds: Floats) -> Floats:
    return np.asarray((1 + 2 * _MARGIN) * (1 + np.tanh(log_odds / 2)) / 2 - _MARGIN)
