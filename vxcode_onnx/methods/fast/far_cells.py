"""Find the cells beyond the paper's reach that a detection depends on."""

import numpy as np

from vxcode_onnx.arrays import Ints
from vxcode_onnx.game.cells import CellSet, cell_set
from vxcode_onnx.methods.fast.ledger import Ledger

_MOST_BLOCKS = 4  # kept at each level
_NEGLIGIBLE = 0.12  # of what all the far cells add
_LEAST_GAIN = 0.1


def most_passes(d: int) -> int:
    return (d - 1).bit_length() * (4 * _MOST_BLOCKS + 1) + 2 * _MOST_BLOCKS


def find_far_cells(ledger: Ledger, start: CellSet, far: CellSet, d: int) -> CellSet:
    """Add all far cells to `start`, drop the blocks that aren't missed, and quarter the others.

    Dropping finds evidence that straddles blocks, where adding one block at a time would not.
    """
    base = ledger.gain(start)
    blocks = [np.arange(d * d).reshape(d, d)]
    kept = far
    negligible = _NEGLIGIBLE * (ledger.gain(start | far) - base)
    while any(block.size > 1 for block in blocks):
        level = ledger.gain(start | kept)
        if level < base + _LEAST_GAIN:
            return 0  # the context is spread thin, and no few cells hold it
        missed = []
        for quarter in (quarter for block in blocks for quarter in _quarters(block)):
            if cells := cell_set(quarter.ravel()) & kept:
                without = ledger.gain(start | kept ^ cells)
                if without >= level - negligible:
                    kept, level = kept ^ cells, without
                else:
                    missed.append((without - level, quarter))
        blocks = [block for _, block in sorted(missed, key=lambda m: m[0])[:_MOST_BLOCKS]]
        kept &= cell_set(cell for block in blocks for cell in block.ravel().tolist())
    return kept if ledger.gain(start | kept) >= base + _LEAST_GAIN else 0


def _quarters(block: Ints) -> list[Ints]:
    return [part for half in np.array_split(block, 2) for part in np.array_split(half, 2, axis=1)]
