"""What a report's page needs to know of an explanation."""

import base64
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.game.grid import relative
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.images import encoded, preview, read_image
from vxcode_onnx.results import captions, panels
from vxcode_onnx.results.explanation import Explanation

_LATTICE = 48  # a map of pixels is shown as this many cells a side
_NEVER = 2**16 - 1


def describe(result: Explanation) -> dict[str, Any]:
    """Every method becomes a lattice of cells, each with a heat and the step that changes it."""
    boxes = np.array([relative(box, result.image_wh) for box in result.boxes])
    curve = result.curve
    if result.order is not None:
        heat, steps = result.cell_heat, np.full(result.cell_heat.size, _NEVER)
        steps[result.order] = np.arange(1, len(result.order) + 1)
        blocks = Layout(result.cells, boxes, []).blocks_after(result.order) if curve else []
        for step, block in enumerate(blocks, start=len(result.order) + 1):
            steps[block] = step
    else:
        heat = result.heat_at((result.grid or _LATTICE,) * 2)
        ranks = np.argsort(np.argsort(-heat, axis=None, kind="stable"))
        steps = np.searchsorted(curve.shares if curve else [], (ranks + 0.5) / heat.size)
        heat = heat / max(heat.max(), 1e-3)
    source = curve or result
    return {
        "label": result.label,
        "score": result.score,
        "image": result.image or "",
        "model": result.model["file"],
        "mode": result.mode,
        "kind": result.kind or "",
        "auc": result.auc,
        "reliance": result.context_reliance if result.seen is None else None,
        "area": float(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).mean()),
        "question": captions.question(result),
        "subtitle": captions.subtitle(result),
        "sighting": "" if result.seen is None else captions.sighting(result),
        "fill": result.settings["fill"],
        "aspect": result.image_wh[0] / result.image_wh[1],
        "boxes": boxes.round(4).tolist(),
        "d": len(heat),
        "ordered": result.order and len(result.order),
        "numbered": result.order[: panels.numbered_cells(result)] if result.order else [],
        "hasHeat": result.seen is not False,
        "heat": _packed(np.rint(255 * np.clip(heat, 0, 1)).astype(np.uint8)),
        "steps": _packed(steps.astype("<u2")),
        "shares": _rounded(curve.shares if curve else []),
        "rewards": _rounded(source.rewards),
        "ious": _rounded(source.ious),
        "classScores": _rounded(source.class_scores),
    }


def shrunken_photo(path: Path, side: int) -> bytes:
    return encoded(preview(read_image(path), side), "webp", quality=60, method=2)


def heat_colours() -> list[list[int]]:
    colours: list[list[int]] = mpl.colormaps[panels.HEAT](np.arange(256), bytes=True)[
        :, :3
    ].tolist()
    return colours


def _packed(values: Array) -> str:
    return base64.b64encode(values.tobytes()).decode()


def _rounded(values: list[float] | None) -> list[float]:
    return [round(value, 3) for value in values or []]
