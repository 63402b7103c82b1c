"""What a windowed pass needs to know about a graph, besides the graph."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from vxcode_onnx.arrays import Floats, Ints
from vxcode_onnx.runtime.variants import Rect


class FeatureMap(msgspec.Struct, frozen=True):
    """A tensor whose value for the current image is kept."""

    name: str
    dtype: str
    shape: tuple[int, ...]  # as the graph declares it
    planes: tuple[int, int, int, int]  # as it is stored: (planes, height, width, depth)
    channels_last: bool
    window: int  # the row of the spans that says where a change reaches it
    feeds_head: bool


class Halo(msgspec.Struct, frozen=True):
    """The unchanged pixels that a node reads around a changed window."""

    feature_map: int
    window: int
    border: float


class Layers(msgspec.Struct, frozen=True):
    feature_maps: list[FeatureMap]  # the first is the model's input
    halos: list[Halo]


@dataclass(frozen=True)
class Plan:
    """Windows are looked up, not derived: each edge depends on one edge of the change alone.

    `rows[w, 0, top]` and `rows[w, 1, bottom]` are the first and past-the-last row of window `w`
    when input rows `top:bottom` change.
    """

    layers: Layers
    rows: Ints  # (windows, 2, input height + 1)
    columns: Ints  # (windows, 2, input width + 1)
    work_per_pixel: Floats  # (windows,)

    def windows(self, change: Rect) -> Ints:
        """(windows, 4): top, bottom, left and right of each."""
        top, bottom, left, right = change
        rows, columns = self.rows, self.columns
        return np.stack(
            [rows[:, 0, top], rows[:, 1, bottom], columns[:, 0, left], columns[:, 1, right]], axis=1
        )

    def work(self, change: Rect) -> float:
        top, bottom, left, right = self.windows(change).T
        return float(((bottom - top) * (right - left) * self.work_per_pixel).sum())

    def save(self, folder: Path) -> None:
        # MessagePack, because a border may be infinite.
        (folder / "layers.msgpack").write_bytes(msgspec.msgpack.encode(self.layers))
        np.savez(folder / "spans.npz", self.rows, self.columns, self.work_per_pixel)

    @staticmethod
    def load(folder: Path) -> "Plan":
        layers = msgspec.msgpack.decode((folder / "layers.msgpack").read_bytes(), type=Layers)
        with np.load(folder / "spans.npz") as spans:
            return Plan(layers, *spans.values())


def halo_inputs(index: int) -> tuple[str, str]:
    """The trunk's inputs for a halo: its pixels, and the padding that places the window in it."""
    return f"vxcode/halo/{index}", f"vxcode/place/{index}"
