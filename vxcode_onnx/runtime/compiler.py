"""Optimise and split a model for one input shape, and check the result against plain passes."""

import math
from pathlib import Path

import msgspec
import onnx_ir as ir
from msgspec.structs import replace

from vxcode_onnx.runtime.compiled import MANIFEST, Compiled, Manifest
from vxcode_onnx.runtime.footprints import Layout
from vxcode_onnx.runtime.graphs import load_with_shapes
from vxcode_onnx.runtime.model import Model, Outputs, outputs_agree
from vxcode_onnx.runtime.specialise import specialise
from vxcode_onnx.runtime.splitting import split
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.tracing import trace, typical_pixels, work
from vxcode_onnx.runtime.variants import Variants
from vxcode_onnx.runtime.windowed_passes import WindowedPasses

_MIN_SAVING = 0.15  # of a pass's work; less is lost again to pasting


class _Unfit(Exception):
    """A verdict on the graph, which may be stored. Any other failure may not come again."""


def compile_model(model: Model, variants: Variants, folder: Path, threads: int) -> None:
    """Fill `folder` for `Compiled`, with the fastest form of the model that passes its check."""
    graph = load_with_shapes(specialise(model, variants, folder))
    manifest = Manifest(model.image_input.name, sum(map(work, graph.graph)))
    probe, masks = variants.probe()
    expected = model.run(probe.render(masks[-1]), probe.extras)
    try:
        windowed = replace(manifest, windowed_work=_split(graph, variants, folder))
        _check_windows(Compiled(folder, threads, windowed), variants, expected)
        manifest = windowed
    except _Unfit as verdict:
        manifest.reason = str(verdict)
        whole = Compiled(folder, threads, manifest).passes(probe)
        _check(next(whole.run(masks[-1:], list)), expected)
    (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))


def _split(model: ir.Model, variants: Variants, folder: Path) -> float:
    """Return the work of a typical windowed pass."""
    layout = Layout.CHANNELS_LAST if variants.channels_last else Layout.CHANNELS_FIRST
    trunk = trace(model.graph, layout)
    whole = sum(map(work, model.graph))
    saved = sum(
        work(node) * (1 - typical_pixels(trunk.spans[output]) / math.prod(trunk.size(output)))
        for node in trunk.footprints
        for output in node.outputs[:1]
    )
    if saved < _MIN_SAVING * whole:
        raise _Unfit(f"they would save only {saved / whole:.0%} of a pass")
    split(model, trunk, folder).save(folder)
    return whole - saved


def _check_windows(compiled: Compiled, variants: Variants, expected: Outputs) -> None:
    probe, masks = variants.probe()
    activations = compiled.activations()
    # Asking for the last mask twice commits it. An error in any step stays in the cache.
    *_, actual = WindowedPasses(activations, Streams(1), probe).run([*masks, masks[-1]], list)
    _check(actual, expected)
    # A head with NMS may output next to nothing, so check what it is fed too.
    pasted = activations.copy_frontier()
    activations.fill(probe.render(masks[-1]))
    _check(pasted, activations.copy_frontier())


def _check(actual: Outputs, expected: Outputs) -> None:
    if not outputs_agree(actual, expected):
        raise _Unfit("the optimised graph's outputs differ from a plain pass's")
