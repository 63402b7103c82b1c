"""The result of explaining one target in one mode, and its stored form. See docs/results.md."""

import functools
import json
import os
import tempfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vxcode_onnx.arrays import Floats, Ints
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.images import read_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
# The record comes last: a folder holds a result once it is there.
HEATMAP, PHOTO, FIGURE, RECORD = FILES = ("heatmap.npy", "photo.png", "figure.png", "result.json")


@dataclass(frozen=True)
class Explanation:
    box: Box
    class_id: int
    label: str
    score: float
    method: str
    mode: str
    search: str
    grid: int
    order: list[int]
    rewards: list[float]  # before any step, then after each
    ious: list[float]  # of the best-matching proposal, like `rewards`
    class_scores: list[float]
    auc: float | None
    search_auc: float | None
    partial: bool
    passes: int
    seconds: float
    provider: str
    image_wh: tuple[int, int]
    resized_wh: tuple[int, int]
    settings: dict[str, Any]
    model: dict[str, str]
    photo: Any = field(repr=False, compare=False)  # the image as `Pixels`, shrunk if large
    survivors_only: bool = False  # the model picks its own boxes, and the reward saw no others

    @property
    def cell_heat(self) -> Floats:
        """Algorithm 3, as (grid, grid): a cell's heat is what was left to gain when it came."""
        before = np.array(self.rewards[:-1])
        left = 1 - before if self.mode == "insertion" else before
        left[0] = 1
        heat = np.zeros(self.grid**2, np.float32)
        heat[self.order] = left
        return heat.reshape(self.grid, self.grid)

    @functools.cached_property
    def heatmap(self) -> NDArray[np.float32]:
        """The image's height × width."""
        grid = Grid(self.grid, self.resized_wh)
        rows = _cell_of_each_pixel(grid.row_edges, self.image_wh[1])
        columns = _cell_of_each_pixel(grid.column_edges, self.image_wh[0])
        return np.asarray(self.cell_heat[np.ix_(rows, columns)], np.float32)

    def to_dict(self) -> dict[str, Any]:
        """What result.json holds."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "photo"}
        return {"version": FORMAT_VERSION, **record}

    def figure(self) -> "Figure":
        from vxcode_onnx.results.figure import draw_explanation  # Matplotlib is slow to import

        return draw_explanation(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the record, the heat map, the photo and the figure into `folder`."""
        folder = Path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".staged-", dir=folder) as name:
                scratch = Path(name)
                np.save(scratch / HEATMAP, self.heatmap)
                Image.fromarray(self.photo).save(scratch / PHOTO, compress_level=1)
                (scratch / FIGURE).write_bytes(self._repr_png_())
                (scratch / RECORD).write_text(json.dumps(self.to_dict()) + "\n")
                taken = [file for file in FILES if (folder / file).exists()]
                if taken and not overwrite:
                    raise VxcodeError(
                        f"{str(folder)!r} already holds {taken[-1]}; "
                        "choose another folder, or pass overwrite=True"
                    )
                (folder / RECORD).unlink(missing_ok=True)
                for file in FILES:
                    (scratch / file).replace(folder / file)
        except OSError as error:
            reason = error.strerror or one_line(error)
            raise VxcodeError(f"cannot save to {str(folder)!r}: {reason}") from None
        return folder

    def _repr_png_(self) -> bytes:
        from vxcode_onnx.results.figure import to_png

        return to_png(self.figure())


def load(folder: str | os.PathLike[str]) -> Explanation:
    """Read back what `Explanation.save` or `vxcode explain` wrote."""
    folder = _result_folder(Path(folder))
    try:
        record = msgspec.json.decode((folder / RECORD).read_text("utf-8-sig"), type=dict[str, Any])
        if record.get("version") != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {record.get('version')!r}, and this release reads "
                f"{FORMAT_VERSION}"
            )
        explanation = msgspec.convert(record | {"photo": read_image(folder / PHOTO)}, Explanation)
        if len(explanation.rewards) != len(explanation.order) + 1:
            raise ValueError("its rewards don't match its order")
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise VxcodeError(f"cannot load {str(folder / RECORD)!r}: {one_line(error)}") from None
    return explanation


def _result_folder(path: Path) -> Path:
    if path.name == RECORD:
        return path.parent
    if (path / RECORD).exists():
        return path
    inside = sorted(record.parent for record in path.glob(f"*/{RECORD}"))
    if len(inside) == 1:
        return inside[0]
    if inside:
        raise VxcodeError(
            f"{str(path)!r} holds {len(inside)} results; load one, such as {str(inside[0])!r}"
        )
    raise VxcodeError(f"there is no result in {str(path)!r}")


def _cell_of_each_pixel(edges: Ints, size: int) -> Ints:
    """`edges` are in the resized image, `size` in the user's."""
    centres = (np.arange(size) + 0.5) * edges[-1] / size
    return np.asarray(np.searchsorted(edges, centres, side="right") - 1)
