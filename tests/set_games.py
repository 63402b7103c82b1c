"""Cell games on plain Python set functions."""

import numpy as np

from vxcode_onnx.game.cells import Board, CellGame


class SetFunction:
    """Stands in for a model: `function` maps the set of visible cells to a reward."""

    def __init__(self, function, d, batch_size=1):
        self.asked = []
        self.function = function
        self.board = Board(self._score, d, batch_size)

    def _score(self, masks):
        for mask in masks:
            visible = frozenset(np.flatnonzero(mask).tolist())
            self.asked.append(visible)
            yield np.array([[self.function(visible), 0, 0]])

    def game(self, mode):
        return CellGame(self.board, 0, mode)


def rugged(seed, d):
    """A reward from 0 to 1, with a few strong cells and random interactions."""
    rng = np.random.default_rng(seed)
    own = rng.exponential(size=d * d) ** 2 * rng.choice([1, 1, 1, -0.3], d * d)
    pairs = rng.normal(size=(d * d, d * d)) / d**2

    def reward(visible):
        cells = sorted(visible)
        total = own[cells].sum() + pairs[np.ix_(cells, cells)].sum()
        return float(1 / (1 + np.exp(4 - 8 * total / np.abs(own).sum())))

    return reward
