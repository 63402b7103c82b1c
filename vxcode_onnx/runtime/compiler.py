"""Optimise and split a model for one input shape, and check the result against plain passes."""

import dataclasses
import logging
import math
from pathlib import Path

import msgspec
import numpy as np

from vxcode_onnx.errors import one_line
from vxcode_onnx.runtime.compiled import MANIFEST, Compiled, Manifest
from vxcode_onnx.runtime.footprints import Layout
from vxcode_onnx.runtime.graphs import load_with_shapes
from vxcode_onnx.runtime.model import Model, outputs_agree
from vxcode_onnx.runtime.specialise import specialise
from vxcode_onnx.runtime.splitting import split
from vxcode_onnx.runtime.tracing import trace, typical_pixels, work
from vxcode_onnx.runtime.variants import Variants

_log = logging.getLogger(__name__)
_MIN_SAVING = 0.15  # of a pass's work; less is lost again to pasting


def compile_model(model: Model, variants: Variants, folder: Path, threads: int) -> None:
    """Fill `folder` for `Compiled`. Raises if even the optimised whole graph can't be trusted."""
    name = model.inputs[0].name
    graph = load_with_shapes(specialise(model.path, name, variants.shown.shape, folder))
    manifest = Manifest(name, sum(map(work, graph.graph)), None)
    try:
        layout = Layout.CHANNELS_LAST if variants.channels_last else Layout.CHANNELS_FIRST
        trunk = trace(graph.graph, layout)
        saved = sum(
            work(node) * (1 - typical_pixels(trunk.spans[out]) / math.prod(trunk.size(out)))
            for node in trunk.footprints
            for out in node.outputs[:1]
        )
        if saved >= _MIN_SAVING * manifest.whole_work:
            split(graph, trunk, folder).save(folder)
            windowed = msgspec.structs.replace(manifest, windowed_work=manifest.whole_work - saved)
            _verify(Compiled(folder, threads, windowed), model, variants)
            manifest = windowed
    except Exception as error:
        _log.info("windows are off for %s: %s", model.path.name, one_line(error))
    if manifest.windowed_work is None:
        _verify(Compiled(folder, threads, manifest), model, variants)
    (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))


def _verify(compiled: Compiled, model: Model, variants: Variants) -> None:
    """Change two corners and the middle, one by one; an error in any stays in the result."""
    _, height, _, width = variants.whole
    edges = np.arange(9)
    # Noise, so that the check means the same for a black image as for any other.
    span = np.ptp(variants.shown.astype(np.float32)) or 1.0
    noise = variants.shown.min() + np.random.default_rng(0).random(variants.shown.shape) * span
    probe = dataclasses.replace(
        variants,
        hidden=noise.astype(variants.shown.dtype),
        row_edges=edges * height // 8,
        column_edges=edges * width // 8,
    )
    masks = [np.ones((8, 8), bool)]
    for tile in [(0, 0), (7, 7), (3, 4), (4, 4)]:
        masks.append(masks[-1].copy())
        masks[-1][tile] = False
    *_, actual = compiled.passes(probe).run(masks, list)
    if not outputs_agree(actual, model.run(probe.render(masks[-1]))):
        raise ValueError("its outputs differ from a plain pass's")
