"""Pictures of explanations and detections."""

import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from vxcode_onnx.arrays import Floats, Pixels
from vxcode_onnx.detector.detections import Box, Detection
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.images import preview

if TYPE_CHECKING:
    from vxcode_onnx.results.explanation import Explanation

_HEAT = "plasma"
_BOX_COLOUR, _CURVE_COLOUR, _GAIN_COLOUR, _LOSS_COLOUR = "#19f58c", "#2b2d8e", "#f08a24", "#9aa0a6"
_MAX_NUMBERED = 10
_OUTLINE = [withStroke(linewidth=2.5, foreground="black")]


def draw_explanation(explanation: "Explanation") -> Figure:
    figure = Figure(figsize=(13, 6), dpi=110)
    _draw_heat(figure.add_axes((0.015, 0.08, 0.52, 0.78)), explanation)
    _draw_curve(figure.add_axes((0.66, 0.16, 0.325, 0.70)), explanation)
    bar = figure.colorbar(
        ScalarMappable(cmap=_HEAT), cax=figure.add_axes((0.545, 0.16, 0.012, 0.7))
    )
    bar.set_label("heat")
    title = f"Why this {_shorten(explanation.label)} ({explanation.score:.2f})?"
    figure.text(0.015, 0.94, title, size=17, weight="bold", parse_math=False)
    figure.text(0.015, 0.895, _subtitle(explanation), size=11, color="#444")
    return figure


def draw_detections(pixels: Pixels, detections: Sequence[Detection]) -> Figure:
    height, width = pixels.shape[:2]
    scale = 10 / max(width, height)
    figure = Figure(figsize=(max(width * scale, 1), max(height * scale, 1)), dpi=110)
    axes = figure.add_axes((0, 0, 1, 1))
    _draw_photo(axes, preview(pixels), (width, height))
    for index, detection in reversed(list(enumerate(detections))):
        colour = mpl.colormaps["Set2"](detection.class_id % 7)
        _draw_box(axes, detection.box, colour)
        axes.annotate(
            f"{index}: {_shorten(detection.label)} {detection.score:.2f}",
            detection.box[:2],
            xytext=(2, -2),
            textcoords="offset points",
            va="top",
            size=9,
            parse_math=False,
            bbox={"facecolor": colour, "linewidth": 0, "pad": 1.5, "alpha": 0.9},
        )
    return figure


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # labels may be in any script
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _shorten(label: str) -> str:
    return label if len(label) <= 50 else label[:49] + "…"


def _subtitle(explanation: "Explanation") -> str:
    parts = [
        f"VX-CODE {explanation.mode}",
        f"{explanation.search} search",
        f"{explanation.grid} × {explanation.grid} grid",
        f"{explanation.passes:,} passes",
    ]
    if explanation.auc is None:
        parts.append(f"PARTIAL: stopped after {len(explanation.order)} cells")
    else:
        better = "higher" if explanation.mode == "insertion" else "lower"
        parts.append(f"AUC {explanation.auc:.3f} ({better} is better)")
    if explanation.survivors_only:
        parts.append("the reward saw only the model's surviving boxes")
    return "  ·  ".join(parts)


def _numbered_cells(explanation: "Explanation") -> int:
    """As many as bring nine tenths of the gain; later cells owe their place to small things."""
    gains = _gains(explanation)
    return int(np.clip(np.argmax(gains >= 0.9 * gains.max()), 1, _MAX_NUMBERED))


def _gains(explanation: "Explanation") -> Floats:
    changes: Floats = np.array(explanation.rewards) - explanation.rewards[0]
    return changes if explanation.mode == "insertion" else -changes


def _draw_photo(axes: Axes, photo: Pixels, image_wh: tuple[int, int]) -> None:
    axes.imshow(photo, extent=(0, image_wh[0], image_wh[1], 0))
    axes.set_autoscale_on(False)
    axes.set_axis_off()


def _draw_box(axes: Axes, box: Box, colour: "mpl.typing.ColorType") -> None:
    left, top, right, bottom = box
    outline = Rectangle((left, top), right - left, bottom - top, fill=False, color=colour, lw=2)
    axes.add_patch(outline)


def _draw_heat(axes: Axes, explanation: "Explanation") -> None:
    # A paler, darker photo keeps its own colours from reading as heat.
    photo = explanation.photo.astype(np.float32)
    muted = 0.35 * photo + 0.5 * photo.mean(axis=2, keepdims=True)
    _draw_photo(axes, muted.astype(np.uint8), explanation.image_wh)

    grid, order = Grid(explanation.grid, explanation.resized_wh), explanation.order
    boxes = grid.boxes * np.tile(explanation.image_wh, 2)
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    heat = np.clip(explanation.cell_heat.ravel()[order], 0, 1)
    colours = mpl.colormaps[_HEAT](heat)
    colours[:, 3] = 0.65 * np.sqrt(heat)
    axes.add_collection(PolyCollection(list(corners[order]), facecolors=colours, linewidths=0))

    legend = [Patch(fill=False, edgecolor=_BOX_COLOUR, lw=2, label="the detection")]
    untested = list(np.delete(corners, order, axis=0))
    if untested:
        style: dict[str, Any] = {
            "facecolor": (0, 0, 0, 0.3),
            "edgecolor": (1, 1, 1, 0.3),
            "hatch": "//",
            "lw": 0,
        }
        axes.add_collection(PolyCollection(untested, antialiased=False, **style))
        label = "untested or not yet ordered" if explanation.partial else "untested"
        legend.append(Patch(facecolor="#666", edgecolor="white", hatch="///", label=label))
    axes.legend(handles=legend, loc="upper left", bbox_to_anchor=(0, 0), ncols=2, frameon=False)

    _draw_box(axes, explanation.box, _BOX_COLOUR)
    size = np.clip(220 / grid.d, 6, 16)
    for step, cell in enumerate(order[: _numbered_cells(explanation)], start=1):
        x, y = corners[cell].mean(axis=0)
        text = axes.text(x, y, str(step), color="white", size=size, weight="bold")
        text.set(ha="center", va="center", path_effects=_OUTLINE)


def _draw_curve(axes: Axes, explanation: "Explanation") -> None:
    rewards, gains = np.array(explanation.rewards), np.diff(_gains(explanation))
    steps = np.arange(len(rewards))
    edges = steps + 0.5
    axes.stairs(np.maximum(gains, 0), edges, fill=True, color=_GAIN_COLOUR, label="step's gain")
    axes.stairs(np.minimum(gains, 0), edges, fill=True, color=_LOSS_COLOUR)
    reward_name = explanation.settings["reward"]
    axes.plot(steps, rewards, color=_CURVE_COLOUR, lw=2, label=f"reward ({reward_name})")
    axes.plot(explanation.class_scores, ":", color="#555", lw=1.2, label="class score")
    numbered = slice(1, _numbered_cells(explanation) + 1)
    axes.plot(steps[numbered], rewards[numbered], "o", color=_CURVE_COLOUR, ms=4)
    verb = "inserted" if explanation.mode == "insertion" else "deleted"
    axes.set(xlabel=f"cells {verb}", xlim=(0, edges[-1]))
    axes.set_ylim(min(gains.min(), 0) - 0.02, max(rewards.max(), 1) + 0.03)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=3, frameon=False)
