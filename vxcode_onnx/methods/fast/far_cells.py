"""Find the cells beyond the paper's reach that a detection depends on."""

import numpy as np

from vxcode_onnx.arrays import Ints
from vxcode_onnx.game.cells import CellSet, cell_set
from vxcode_onnx.methods.fast.ledger import Ledger

_MOST_BLOCKS = 4  # kept at each level
_SHARE_TO_KEEP = 0.6  # of what the far cells add
_LEAST_GAIN = 0.1


def most_passes(d: int) -> int:
    return (d - 1).bit_length() * (4 * _MOST_BLOCKS + 1) + 2 * _MOST_BLOCKS


def find_far_cells(ledger: Ledger, near: CellSet, d: int) -> CellSet:
    """Start from all far cells, drop the blocks that aren't missed, and quarter the others.

    Dropping finds evidence that straddles blocks, where adding one block at a time would not.
    """
    base = ledger.gain(near)
    blocks = [np.arange(d * d).reshape(d, d)]
    kept = cell_set(range(d * d)) & ~near
    while any(block.size > 1 for block in blocks):
        level = ledger.gain(near | kept)
        if level < base + _LEAST_GAIN:
            return 0  # the context is spread thin, and no few cells hold it
        floor = base + _SHARE_TO_KEEP * (level - base)
        missed = []
        for quarter in (quarter for block in blocks for quarter in _quarters(block)):
            if cells := cell_set(quarter.flat) & kept:
                without = ledger.gain(near | kept ^ cells)
                if without >= floor:
                    kept ^= cells
                else:
                    missed.append((without, quarter))
        blocks = [block for _, block in sorted(missed, key=lambda m: m[0])[:_MOST_BLOCKS]]
        kept &= cell_set(cell for block in blocks for cell in block.flat)
    return kept if ledger.gain(near | kept) >= base + _LEAST_GAIN else 0


def _quarters(block: Ints) -> list[Ints]:
    return [part for half in np.array_split(block, 2) for part in np.array_split(half, 2, axis=1)]
