"""Occlusion (Zeiler and Fergus 2014): hide one cell at a time."""

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.game.cells import CellGame, members


def occlusion(deletion: CellGame) -> Floats:
    """For each cell, the reward that is lost without it."""
    values = deletion.values([0, *(1 << cell for cell in members(deletion.everything))])
    return np.asarray(values[1:] - values[0], np.float32)
