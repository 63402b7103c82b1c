"""The result of explaining one target in one mode. See docs/results.md."""

import functools
import io
import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.detector.targets import Part
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.files import STAGED, check_holds_no_run, write_files
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.images import encoded
from vxcode_onnx.metrics.contributions import Contribution
from vxcode_onnx.metrics.curves import Curve
from vxcode_onnx.metrics.heatmaps import resized
from vxcode_onnx.metrics.pointing import peak_of
from vxcode_onnx.truth.objects import Truth
from vxcode_onnx.truth.verdicts import MISSED, Verdict, centre_pixel, judge

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
# The record comes last: a folder holds a result once it is there.
HEATMAP, PHOTO, FIGURE, RECORD = FILES = ("heatmap.npy", "photo.png", "figure.png", "result.json")
NOT_SEEN = "No set of cells that was tried makes the model see it"


@dataclass(frozen=True)
class Member:
    """One of several boxes that are explained as one."""

    box: Box
    class_id: int
    label: str
    score: float

    @staticmethod
    def of(part: Part) -> "Member":
        return Member(part.box, part.class_id, part.label, part.score)


@dataclass(frozen=True, kw_only=True)
class Explanation:
    box: Box
    class_id: int | None
    label: str
    score: float
    method: str
    mode: str
    search: str | None = None
    grid: int | None = None
    order: list[int] | None = None
    rewards: list[float] | None = None  # before any step, then after each
    ious: list[float] | None = None  # of the best-matching proposal, like `rewards`
    class_scores: list[float] | None = None
    auc: float | None
    search_auc: float | None = None
    curve: Curve | None = None
    contributions: list[Contribution] | None = None
    context_reliance: float | None = None
    partial: bool
    passes: int
    seconds: float
    provider: str
    image: str | None = None  # its file's name
    image_wh: tuple[int, int]
    resized_wh: tuple[int, int]
    settings: dict[str, Any]
    model: dict[str, str]
    survivors_only: bool = False  # the model picks its own boxes, and the reward saw no others
    together: list[Member] | None = None
    seen: bool | None = None  # for a missed object: whether some of the image brings it out
    suppressed: bool = False  # it is missed, though the whole image gives a proposal on it
    truth: Verdict | None = None
    photo: Any = field(default=None, repr=False, compare=False)  # `Pixels`, shrunk if large
    saliency: Any = field(default=None, repr=False, compare=False)  # the map, if there is no order

    @property
    def cells(self) -> Grid:
        """Without a grid, the whole image is one cell."""
        return Grid(self.grid or 1, self.resized_wh)

    @property
    def boxes(self) -> list[Box]:
        return [member.box for member in self.together] if self.together else [self.box]

    @property
    def kind(self) -> str | None:
        """True positive, false positive or missed, as far as that is known."""
        if self.seen is not None:
            return MISSED
        return self.truth.kind if self.truth else None

    @property
    def cell_heat(self) -> Floats:
        """Algorithm 3, as (grid, grid): a cell's heat is what was left to gain when it came."""
        if self.order is None or self.rewards is None:
            raise VxcodeError(f"the method {self.method} orders no cells; use `heatmap`")
        before = np.array(self.rewards[:-1])
        left = 1 - before if self.mode == "insertion" else before
        if self.seen:
            # Its reward peaks well below 1, and what comes after the peak only hides it.
            left = 1 - np.maximum.accumulate(before) / (max(self.rewards) or 1)
        left[0] = 1
        heat = np.zeros(len(self.cells.cells), np.float32)
        heat[self.order] = 0 if self.seen is False else left
        return heat.reshape(self.cells.d, self.cells.d)

    @functools.cached_property
    def heatmap(self) -> NDArray[np.float32]:
        """The image's height × width."""
        return self.heat_at(self.image_wh)

    def heat_at(self, size_wh: tuple[int, int]) -> NDArray[np.float32]:
        if self.seen is False:
            heat: Array = np.zeros(size_wh[::-1])
        elif self.order is not None:
            heat = self.cells.paint(self.cell_heat, size_wh)
        elif self.grid:
            heat = cv2.resize(self.saliency, size_wh, interpolation=cv2.INTER_NEAREST_EXACT)
        else:
            heat = resized(self.saliency, size_wh)
        return np.asarray(heat, np.float32)

    def judged(self, kind: str, objects: Sequence[Truth]) -> "Explanation":
        """With the pointing games against these objects."""
        if not objects or self.seen is False:
            return replace(self, truth=Verdict(kind))
        centre = centre_pixel(self.boxes[0], self.image_wh)
        if self.grid:
            ids = self.cells.paint(np.array(self.cells.cells, np.int16), self.image_wh)
            centre = np.isin(ids, ids[centre])
        heat = self.heat_at(self.image_wh)
        peak = ids == self.order[0] if self.order else peak_of(heat)
        return replace(self, truth=judge(kind, objects, heat, peak, centre))

    def to_dict(self) -> dict[str, Any]:
        """What result.json holds."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        return {"version": FORMAT_VERSION, **msgspec.to_builtins(record)}

    def figure(self) -> "Figure":
        from vxcode_onnx.results.figures import draw_explanation  # Matplotlib is slow to import

        return draw_explanation(self)

    def pictures(self) -> dict[str, bytes]:
        """The files that take time to make."""
        return {PHOTO: encoded(self.photo, "png", compress_level=1), FIGURE: self._repr_png_()}

    def files(self, pictures: dict[str, bytes] | None = None) -> dict[str, bytes]:
        """The content of a result's folder."""
        heatmap = io.BytesIO()
        np.save(heatmap, self.heat_at(self.image_wh))
        record = f"{json.dumps(self.to_dict())}\n".encode()
        return {HEATMAP: heatmap.getvalue(), **(pictures or self.pictures()), RECORD: record}

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the record, the heat map, the photo and the figure into `folder`."""
        folder = Path(folder)
        check_holds_no_run(folder, folder.absolute().parent)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=STAGED, dir=folder) as scratch:
                write_files(Path(scratch), self.files())
                taken = [file for file in FILES if (folder / file).exists()]
                if taken and not overwrite:
                    raise VxcodeError(
                        f"{str(folder)!r} already holds {taken[-1]}; "
                        "choose another folder, or pass overwrite=True"
                    )
                (folder / RECORD).unlink(missing_ok=True)
                for file in FILES:
                    Path(scratch, file).replace(folder / file)
        except OSError as error:
            reason = error.strerror or one_line(error)
            raise VxcodeError(f"cannot save to {str(folder)!r}: {reason}") from None
        return folder

    def _repr_png_(self) -> bytes:
        from vxcode_onnx.results.figures import to_png

        return to_png(self.figure())
