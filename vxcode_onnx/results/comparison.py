"""Two models' explanations of one object. See docs/compare.md."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import staged, write_files
from vxcode_onnx.metrics.curves import search_auc
from vxcode_onnx.results.captions import shorten
from vxcode_onnx.results.explanation import FIGURE, FORMAT_VERSION, Explanation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENOUGH = 0.9
COMPARISON = "comparison.json"


@dataclass(frozen=True)
class Side:
    """One model's explanation, and that model's rewards along other orders of the same cells."""

    explanation: Explanation
    replayed: list[float]  # along the other model's order
    noisy: list[list[float]]  # along its own orders for slightly perturbed images

    @property
    def rewards(self) -> list[float]:
        return self.explanation.rewards or []

    @property
    def cells_needed(self) -> int | None:
        """To bring the reward to 0.9 in insertion, or down to 0.1 in deletion."""
        enough = np.flatnonzero(self._gains(self.rewards) >= ENOUGH)
        return int(enough[0]) if len(enough) else None

    @property
    def gap(self) -> float:
        """The search AUC that this model loses on the other's order."""
        return self._loss(self.replayed)

    @property
    def noise_floor(self) -> float:
        return max(abs(self._loss(rewards)) for rewards in self.noisy)

    def to_dict(self) -> dict[str, Any]:
        figures = ("cells_needed", "gap", "noise_floor", "replayed", "noisy")
        return self.explanation.to_dict() | {name: getattr(self, name) for name in figures}

    def _loss(self, rewards: list[float]) -> float:
        return search_auc(self._gains(self.rewards)) - search_auc(self._gains(rewards))

    def _gains(self, rewards: list[float]) -> Any:
        return np.array(rewards) if self.explanation.mode == "insertion" else 1 - np.array(rewards)


@dataclass(frozen=True)
class Comparison:
    iou: float  # of the two detections
    a: Side
    b: Side

    @property
    def mode(self) -> str:
        return self.a.explanation.mode

    def to_dict(self) -> dict[str, Any]:
        shared = {"label": self.a.explanation.label, "mode": self.mode, "iou": self.iou}
        return {"version": FORMAT_VERSION} | shared | {"a": self.a.to_dict(), "b": self.b.to_dict()}

    def describe(self, side: Side) -> str:
        goal = ENOUGH if self.mode == "insertion" else 1 - ENOUGH
        count = side.cells_needed
        return (
            f"never reaches {goal:.1f}" if count is None else f"cells to reach {goal:.1f}: {count}"
        )

    def save(self, folder: str | os.PathLike[str], image: str | None = None) -> Path:
        """Into a new folder. `image` is the photo's name, for the records."""
        folder = Path(folder)
        if folder.is_file() or any(folder.glob("*")):
            raise VxcodeError(f"{str(folder)!r} is in use; choose another folder")
        with staged(folder) as scratch:
            record = f"{json.dumps(self.to_dict())}\n".encode()
            write_files(scratch, {COMPARISON: record, FIGURE: self._repr_png_()})
            for name, side in (("a", self.a), ("b", self.b)):
                write_files(scratch / name, replace(side.explanation, image=image).files())
        return folder

    def figure(self) -> "Figure":
        from vxcode_onnx.results import panels
        from vxcode_onnx.results.figures import side_by_side

        sides = {"A": self.a, "B": self.b}
        headings = [
            f"{name}: {shorten(side.explanation.model['file'], 36)}, "
            f"score {side.explanation.score:.2f}\n{self.describe(side)}"
            for name, side in sides.items()
        ]
        label, search = shorten(self.a.explanation.label), self.a.explanation.search
        title = f"One {label}, two models: {self.mode}, {search} search"
        figure, lower = side_by_side(title, headings, [s.explanation for s in sides.values()])
        for axes, side, other in zip(lower, sides.values(), "BA", strict=True):
            axes.plot(side.rewards, color=panels.CURVE_COLOUR, lw=2, label="own order")
            label = f"{other}'s order: gap {side.gap:.3f}"
            axes.plot(side.replayed, color=panels.GAIN_COLOUR, lw=2, label=label)
            lines = axes.plot(np.transpose(side.noisy), color=panels.GREY, lw=1, zorder=1)
            lines[0].set_label(f"noise floor {side.noise_floor:.3f}")
            axes.set(xlabel="cells", ylabel="reward", ylim=(-0.02, 1.03))
            panels.tidy(axes)
        return figure

    def _repr_png_(self) -> bytes:
        from vxcode_onnx.results.figures import to_png

        return to_png(self.figure())
