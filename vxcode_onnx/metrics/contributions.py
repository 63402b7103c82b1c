"""What cells do alone, what they do together, and what the context does."""

from dataclasses import dataclass

from vxcode_onnx.game.cells import CellGame, cell_set
from vxcode_onnx.game.layout import Layout

FIRST_STEPS = 10


@dataclass(frozen=True)
class Contribution:
    cell: int
    own: float  # its gain from the starting state
    gain: float  # its gain after the cells before it
    interaction: float  # gain − own: Eq. 7, with those cells as one player


def contributions(game: CellGame) -> list[Contribution]:
    """Of the first cells of the game's order."""
    cells, sign = game.order[:FIRST_STEPS], 1 if game.inserts else -1
    values = (sign * game.steps[:, 0]).tolist()
    alone = [values[1], *game.values([1 << cell for cell in cells[1:]]).tolist()]
    found = []
    for step, cell in enumerate(cells):
        own, gain = alone[step] - values[0], values[step + 1] - values[step]
        found.append(Contribution(cell, own, gain, gain - own))
    return found


def context_reliance(game: CellGame, layout: Layout) -> float:
    """The reward lost when every cell that doesn't touch the box is masked."""
    on_box, everything = cell_set(layout.touching), game.everything
    sets = [everything, on_box] if game.inserts else [0, everything ^ on_box]
    whole, alone = game.outcomes(sets)[:, 0]
    return float(whole - alone)
