"""The players: cells of a d × d grid over the resized image."""

import functools
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Array, Floats, Ints
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.errors import VxcodeError

PAPER_REACH = 0.2


@dataclass(frozen=True)
class Grid:
    """A cell's id is row × d + column. Positions are shares of the image's width and height."""

    d: int
    size_wh: tuple[int, int]  # of the resized image

    def __post_init__(self) -> None:
        if self.d > min(self.size_wh):
            width, height = self.size_wh
            raise VxcodeError(
                f"grid {self.d} is too fine for an image resized to {width} × {height}"
            )

    @property
    def cells(self) -> range:
        return range(self.d * self.d)

    @property
    def column_edges(self) -> Ints:
        return np.arange(self.d + 1) * self.size_wh[0] // self.d

    @property
    def row_edges(self) -> Ints:
        return np.arange(self.d + 1) * self.size_wh[1] // self.d

    @functools.cached_property
    def boxes(self) -> Floats:
        """(cells, 4), xyxy."""
        xs, ys = self.column_edges / self.size_wh[0], self.row_edges / self.size_wh[1]
        rows, columns = np.divmod(self.cells, self.d)
        return np.stack([xs[columns], ys[rows], xs[columns + 1], ys[rows + 1]], axis=1)

    @property
    def centres(self) -> Floats:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def areas(self) -> Floats:
        return np.asarray(np.prod(self.boxes[:, 2:] - self.boxes[:, :2], axis=1))

    def paint(self, values: Array, size_wh: tuple[int, int]) -> Array:
        """Spread a value for each cell over an image of any size."""
        rows = _cell_of_each_pixel(self.row_edges, size_wh[1])
        columns = _cell_of_each_pixel(self.column_edges, size_wh[0])
        return values.reshape(self.d, self.d)[np.ix_(rows, columns)]

    def gaps(self, box: Floats) -> Floats:
        """(cells, 2): how far each cell's centre lies outside the box, in x and in y."""
        return np.maximum(np.maximum(box[:2] - self.centres, self.centres - box[2:]), 0)

    def cover(self, box: Floats) -> Floats:
        """(cells,): the share of each cell that lies in the box."""
        sides = np.minimum(self.boxes[:, 2:], box[2:]) - np.maximum(self.boxes[:, :2], box[:2])
        return np.asarray(np.prod(np.maximum(sides, 0), axis=1) / self.areas)

    def candidates(self, box: Floats, reach: float) -> list[int]:
        """Eq. 29: a small box is explained by the cells near it."""
        if _share(box) > 0.1:
            return list(self.cells)
        near: list[int] = np.flatnonzero((self.gaps(box) <= reach).all(axis=1)).tolist()
        # A coarse grid or a short reach may leave no centre in range.
        return near or np.flatnonzero(self.cover(box) > 0).tolist()


def relative(box: Box, image_wh: tuple[int, int]) -> Floats:
    return np.asarray(np.divide(box, np.tile(image_wh, 2)))


def divisions_for(box: Floats) -> int:
    """Eq. 28: smaller boxes get smaller cells."""
    share = _share(box)
    return 24 if share <= 0.01 else 16 if share <= 0.2 else 8


def _cell_of_each_pixel(edges: Ints, size: int) -> Ints:
    centres = (np.arange(size) + 0.5) * edges[-1] / size
    return np.asarray(np.searchsorted(edges, centres, side="right") - 1)


def _share(box: Floats) -> float:
    return float(np.prod(box[2:] - box[:2]))
