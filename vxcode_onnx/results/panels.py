"""The parts that figures are made of."""

import textwrap
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch, Rectangle
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter

from vxcode_onnx.arrays import Array, Floats, Pixels
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.metrics.contributions import FIRST_STEPS, Contribution
from vxcode_onnx.results.explanation import NOT_SEEN, Explanation

HEAT = "plasma"
CURVE_COLOUR, GAIN_COLOUR, GREY = "#2b2d8e", "#f08a24", "#9aa0a6"
_BOX_COLOUR, _TOGETHER_COLOUR = "#19f58c", "#0f9d8a"
_OUTLINE = [withStroke(linewidth=2.5, foreground="black")]


def draw_photo(axes: Axes, photo: Array, image_wh: tuple[int, int]) -> None:
    axes.imshow(photo, extent=(0, image_wh[0], image_wh[1], 0))
    axes.set_autoscale_on(False)
    axes.set_axis_off()


def draw_box(axes: Axes, box: Box, colour: "mpl.typing.ColorType") -> None:
    left, top, right, bottom = box
    outline = Rectangle((left, top), right - left, bottom - top, fill=False, color=colour, lw=2)
    axes.add_patch(outline)


def draw_heat(axes: Axes, explanation: Explanation, scale: float = 1) -> None:
    """`scale` is the panel's size, against that in a figure of one explanation."""
    has_heat = explanation.seen is not False
    photo = _muted(explanation.photo) if has_heat else explanation.photo
    draw_photo(axes, photo, explanation.image_wh)
    name = "the detection" if explanation.seen is None else "the missed object"
    legend = [Patch(fill=False, edgecolor=_BOX_COLOUR, lw=2, label=name)]
    if not has_heat:
        backing = {"facecolor": "white", "alpha": 0.85, "linewidth": 0}
        place: dict[str, Any] = {"transform": axes.transAxes, "ha": "center", "va": "top"}
        axes.text(0.5, 0.97, textwrap.fill(NOT_SEEN, 30), size=13 * scale, bbox=backing, **place)
    elif explanation.order is None:
        heat = explanation.heat_at((photo.shape[1], photo.shape[0]))
        draw_photo(axes, _colours(heat / max(heat.max(), 1e-3)), explanation.image_wh)
    else:
        legend += _draw_cells(axes, explanation, explanation.order, scale)
    for box in explanation.boxes:
        draw_box(axes, box, _BOX_COLOUR)
    axes.legend(handles=legend, loc="upper left", bbox_to_anchor=(0, 0), ncols=2, frameon=False)


def draw_curve(axes: Axes, explanation: Explanation) -> None:
    verb = "inserted" if explanation.mode == "insertion" else "deleted"
    label = (
        "reward" if explanation.seen is not None else f"reward ({explanation.settings['reward']})"
    )
    if explanation.rewards is None and (curve := explanation.curve):
        steps, rewards, class_scores = curve.shares, curve.rewards, curve.class_scores
        axes.set(xlabel=f"pixels {verb}, hottest first", xlim=(0, 1), ylim=(-0.02, 1.03))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        rewards, class_scores = explanation.rewards or [], explanation.class_scores or []
        steps, gains = list(range(len(rewards))), np.diff(_gains(explanation))
        edges = np.add(steps, 0.5)
        axes.stairs(np.maximum(gains, 0), edges, fill=True, color=GAIN_COLOUR, label="step's gain")
        axes.stairs(np.minimum(gains, 0), edges, fill=True, color=GREY)
        numbered = slice(1, numbered_cells(explanation) + 1)
        axes.plot(steps[numbered], rewards[numbered], "o", color=CURVE_COLOUR, ms=4)
        axes.set(
            xlabel=f"cells {verb}", xlim=(0, edges[-1]), ylim=(min(gains.min(), 0) - 0.02, 1.03)
        )
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.plot(steps, rewards, color=CURVE_COLOUR, lw=2, label=label)
    axes.plot(steps, class_scores, ":", color="#555", lw=1.2, label="class score")
    tidy(axes)


def draw_contributions(axes: Axes, contributions: list[Contribution]) -> None:
    steps = np.arange(1, len(contributions) + 1)
    own, joint = np.transpose([(each.own, each.interaction) for each in contributions])
    axes.bar(steps - 0.19, own, 0.36, color=CURVE_COLOUR, label="the cell alone")
    axes.bar(
        steps + 0.19, joint, 0.36, color=_TOGETHER_COLOUR, label="interaction with earlier cells"
    )
    axes.axhline(0, color="black", lw=0.8)
    axes.set(xticks=steps, xlabel="the first cells: what each step's gain is made of")
    tidy(axes)


def tidy(axes: Axes) -> None:
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, frameon=False, fontsize=9)


def numbered_cells(explanation: Explanation) -> int:
    """As many as bring nine tenths of the gain; later cells owe their place to small things."""
    if explanation.seen is False:
        return 0
    gains = _gains(explanation)
    return int(np.clip(np.argmax(gains >= 0.9 * gains.max()), 1, FIRST_STEPS))


def _gains(explanation: Explanation) -> Floats:
    rewards: Floats = np.array(explanation.rewards)
    changes: Floats = rewards - rewards[0]
    return changes if explanation.mode == "insertion" else -changes


def _muted(photo: Pixels) -> Pixels:
    """Paler and darker, so that the photo's own colours don't read as heat."""
    values = photo.astype(np.float32)
    return np.asarray(0.35 * values + 0.5 * values.mean(axis=2, keepdims=True), np.uint8)


def _colours(heat: Floats) -> Array:
    heat = np.clip(heat, 0, 1)
    colours = mpl.colormaps[HEAT](heat)
    colours[..., 3] = 0.65 * np.sqrt(heat)
    return colours


def _draw_cells(
    axes: Axes, explanation: Explanation, order: list[int], scale: float
) -> list[Patch]:
    """Returns what the legend needs."""
    grid = explanation.cells
    boxes = grid.boxes * np.tile(explanation.image_wh, 2)
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    colours = _colours(explanation.cell_heat.ravel()[order])
    axes.add_collection(PolyCollection(list(corners[order]), facecolors=colours, linewidths=0))
    size = np.clip(220 * scale / grid.d, 6, 16)
    for step, cell in enumerate(order[: numbered_cells(explanation)], start=1):
        x, y = corners[cell].mean(axis=0)
        text = axes.text(x, y, str(step), color="white", size=size, weight="bold")
        text.set(ha="center", va="center", path_effects=_OUTLINE)
    if not (untested := list(np.delete(corners, order, axis=0))):
        return []
    style: dict[str, Any] = {"facecolor": (0, 0, 0, 0.3), "edgecolor": (1, 1, 1, 0.3), "lw": 0}
    axes.add_collection(PolyCollection(untested, antialiased=False, hatch="//", **style))
    label = "untested or not yet ordered" if explanation.partial else "untested"
    return [Patch(facecolor="#666", edgecolor="white", hatch="///", label=label)]
