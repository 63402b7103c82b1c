"""Areas under reward curves."""

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.game.cells import CellGame, cell_set
from vxcode_onnx.game.grid import Grid

FAR_BLOCKS = 3


def search_auc(rewards: Floats) -> float:
    """The trapezoid mean of a search's own rewards."""
    return float(np.trapezoid(rewards) / (len(rewards) - 1))


def image_auc(game: CellGame, grid: Grid, box: Floats) -> float:
    """Sec. 4.1: reward against the share of the image that has changed.

    Cells that the search didn't order come last, in a few blocks by distance from the box.
    """
    far = np.setdiff1d(grid.cells, game.order)
    far = far[np.argsort(np.linalg.norm(grid.gaps(box)[far], axis=1), kind="stable")]
    blocks = [block for block in np.array_split(far, FAR_BLOCKS) if len(block)]
    sets = [cell_set(game.order)]
    for block in blocks:
        sets.append(sets[-1] | cell_set(block))
    rewards = np.concatenate([game.steps[:, 0], game.outcomes(sets[1:])[:, 0]])
    areas = [0, *grid.areas[game.order], *(grid.areas[block].sum() for block in blocks)]
    return float(np.trapezoid(rewards, np.cumsum(areas)))
