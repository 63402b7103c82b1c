"""The cells that one explanation plays on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.game.grid import PAPER_REACH, Grid, divisions_for

FAR_BLOCKS = 3


@dataclass(frozen=True)
class Layout:
    grid: Grid
    boxes: Floats  # (boxes, 4), in shares of the image
    candidates: list[int]

    @staticmethod
    def around(
        boxes: Floats, size_wh: tuple[int, int], d: int | None = None, reach: float | None = None
    ) -> "Layout":
        """Several boxes get the finest of their grids, and all their candidates."""
        grid = Grid(int(d or max(map(divisions_for, boxes))), size_wh)
        reach = PAPER_REACH if reach is None else reach
        cells = {cell for box in boxes for cell in grid.candidates(box, reach)}
        return Layout(grid, boxes, sorted(cells))

    @property
    def gaps(self) -> Floats:
        """(cells,): how far each cell's centre is from the nearest box."""
        each = [np.linalg.norm(self.grid.gaps(box), axis=1) for box in self.boxes]
        return np.asarray(np.min(each, axis=0))

    @property
    def touching(self) -> list[int]:
        covers = np.max([self.grid.cover(box) for box in self.boxes], axis=0)
        return [int(cell) for cell in np.flatnonzero(covers > 1e-6)]

    def blocks_after(self, order: Sequence[int]) -> list[list[int]]:
        """The cells that `order` leaves out, in a few blocks by distance from the boxes."""
        far = np.setdiff1d(self.grid.cells, order)
        far = far[np.argsort(self.gaps[far], kind="stable")]
        return [block.tolist() for block in np.array_split(far, FAR_BLOCKS) if len(block)]
