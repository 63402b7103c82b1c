"""Pictures of explanations and detections."""

import io
import warnings
from collections.abc import Sequence

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detections import Detection
from vxcode_onnx.images import preview
from vxcode_onnx.results import panels
from vxcode_onnx.results.captions import question, shorten, sighting, subtitle
from vxcode_onnx.results.explanation import Explanation


def draw_explanation(explanation: Explanation) -> Figure:
    figure = Figure(figsize=(13, 6.4), dpi=110)
    panels.draw_heat(figure.add_axes((0.015, 0.08, 0.52, 0.78)), explanation)
    has_heat = explanation.seen is not False
    if has_heat:
        axes = figure.add_axes((0.545, 0.16, 0.012, 0.62))
        name = "heat, against the hottest" if explanation.order is None else "heat"
        figure.colorbar(ScalarMappable(cmap=panels.HEAT), cax=axes).set_label(name)
    if has_heat and explanation.contributions:
        panels.draw_curve(figure.add_axes((0.66, 0.46, 0.315, 0.36)), explanation)
        axes = figure.add_axes((0.66, 0.09, 0.315, 0.22))
        panels.draw_contributions(axes, explanation.contributions)
    else:
        panels.draw_curve(figure.add_axes((0.66, 0.16, 0.315, 0.62)), explanation)
    figure.text(0.015, 0.94, question(explanation), size=17, weight="bold", parse_math=False)
    figure.text(0.015, 0.895, subtitle(explanation), size=11, color="#444")
    if explanation.seen or explanation.suppressed:
        figure.text(0.015, 0.865, sighting(explanation), size=11, color="#444")
    return figure


def side_by_side(
    title: str, headings: Sequence[str], explanations: Sequence[Explanation]
) -> tuple[Figure, list[Axes]]:
    """A heat map for each, and below it empty axes for its curves."""
    figure = Figure(figsize=(5.6 * len(explanations), 8.4), dpi=100, layout="constrained")
    figure.suptitle(title, size=16, weight="bold", parse_math=False)
    rows = figure.subplots(2, len(explanations), height_ratios=(5, 3), squeeze=False)
    for axes, heading, explanation in zip(rows[0], headings, explanations, strict=True):
        panels.draw_heat(axes, explanation, scale=0.8)
        axes.set_title(heading, size=12, parse_math=False)
    return figure, list(rows[1])


def draw_box_against_class(explanations: Sequence[Explanation]) -> Figure:
    """One target and mode, at the three alphas of Sec. C.6."""
    aspects = ("The box", "Both", "The class")
    headings = [
        f"{aspect} (α = {explanation.settings['alpha']:g})"
        for aspect, explanation in zip(aspects, explanations, strict=True)
    ]
    title = f"{question(explanations[0])}  Box against class, in {explanations[0].mode}"
    figure, lower = side_by_side(title, headings, explanations)
    for axes, explanation in zip(lower, explanations, strict=True):
        panels.draw_curve(axes, explanation)
    return figure


def draw_detections(pixels: Pixels, detections: Sequence[Detection]) -> Figure:
    height, width = pixels.shape[:2]
    scale = 10 / max(width, height)
    figure = Figure(figsize=(max(width * scale, 1), max(height * scale, 1)), dpi=110)
    axes = figure.add_axes((0, 0, 1, 1))
    panels.draw_photo(axes, preview(pixels), (width, height))
    for index, detection in reversed(list(enumerate(detections))):
        colour = mpl.colormaps["Set2"](detection.class_id % 7)
        panels.draw_box(axes, detection.box, colour)
        axes.annotate(
            f"{index}: {shorten(detection.label)} {detection.score:.2f}",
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
