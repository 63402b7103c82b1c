"""Insertion and deletion curves (Sec. 4.1), and the areas under them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.game.cells import CellGame, cell_set
from vxcode_onnx.game.layout import Layout


@dataclass(frozen=True)
class Curve:
    shares: list[float]  # of the image that has been inserted or deleted, from 0 to 1
    rewards: list[float]
    ious: list[float]  # of the best-matching proposal
    class_scores: list[float]

    @staticmethod
    def of(shares: Floats, outcomes: Floats) -> "Curve":
        return Curve(shares.tolist(), *outcomes.T.tolist())

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.rewards, self.shares))


def search_auc(rewards: Floats) -> float:
    """The trapezoid mean of a search's own rewards."""
    return float(np.trapezoid(rewards) / (len(rewards) - 1))


def order_curve(game: CellGame, layout: Layout) -> Curve:
    """The game's order, and then the cells that it leaves out."""
    blocks, areas = layout.blocks_after(game.order), layout.grid.areas
    sets = [cell_set(game.order)]
    for block in blocks:
        sets.append(sets[-1] | cell_set(block))
    steps = [0, *areas[game.order], *(areas[block].sum() for block in blocks)]
    return Curve.of(np.cumsum(steps), np.vstack([game.steps, game.outcomes(sets[1:])]))


def pixel_curve(
    scorer: Callable[[Iterable[Floats]], Iterable[Floats]],
    heat: Floats,
    mode: str,
    steps: int,
    on_pass: Callable[[], None] = lambda: None,
) -> Curve:
    """Change the pixels in equal steps, hottest first. Ties go row by row."""
    ranks = np.empty(heat.size, np.int32)
    ranks[np.argsort(-heat, axis=None, kind="stable")] = np.arange(heat.size)
    counts = np.unique(np.arange(steps + 1) * heat.size // steps)
    is_shown = np.less if mode == "insertion" else np.greater_equal
    masks = (is_shown(ranks, count).astype(np.float32).reshape(heat.shape) for count in counts)
    outcomes = []
    for [outcome] in scorer(masks):
        outcomes.append(outcome)
        on_pass()
    return Curve.of(counts / heat.size, np.array(outcomes))
