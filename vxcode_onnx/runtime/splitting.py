"""Split a graph into a trunk that runs on windows and a head that runs whole."""

import functools
import math
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from vxcode_onnx.runtime.devices import open_session, session_options
from vxcode_onnx.runtime.footprints import Footprint, Layout
from vxcode_onnx.runtime.graphs import BLOCKED, Builder, keep_only, static_shape
from vxcode_onnx.runtime.plan import FeatureMap, Halo, Layers, Plan, halo_inputs
from vxcode_onnx.runtime.tracing import Spans, Trunk, same_spans, work


def split(model: ir.Model, trunk: Trunk, folder: Path) -> Plan:
    """Write the head, and the trunk for windows and for a whole image. Uses `model` up."""
    frontier = [
        value
        for value in trunk.spans
        if value.is_graph_output() or any(n not in trunk.footprints for n in value.consumers())
    ]
    ir.save(_head(model, frontier), folder / "head.onnx")

    unwindowed = model.clone()
    writer = _TrunkWriter(model.graph, trunk, frontier)
    for node, found in trunk.footprints.items():
        writer.move_to_windows(node, found)
    for value in trunk.spans:
        # Window sizes vary. The stored sizes would be checked against them.
        value.shape = None
    keep_only(model, list(writer.kept)[1:])
    ir.save(model, folder / "trunk.onnx")
    values = ir.convenience.create_value_mapping(unwindowed.graph, include_subgraphs=False)
    keep_only(unwindowed, [values[kept.name] for kept in writer.feature_maps[1:]])
    ir.save(unwindowed, folder / "fill.onnx")

    rows, columns = (np.stack(axis) for axis in zip(*writer.windows, strict=True))
    layers = Layers(writer.feature_maps, writer.halos)
    return Plan(layers, rows, columns, np.array(writer.work_per_pixel))


def _head(model: ir.Model, frontier: list[ir.Value]) -> ir.Model:
    head = model.clone()
    values = ir.convenience.create_value_mapping(head.graph, include_subgraphs=False)
    image = head.graph.inputs.pop()
    for index, value in enumerate(frontier):
        old = values[str(value.name)]
        if old is image:
            head.graph.inputs.append(image)
            continue
        new = ir.Value(name=old.name, type=old.type, shape=old.shape)
        old.name = f"vxcode/unused/{index}"
        head.graph.inputs.append(new)
        old.replace_all_uses_with(new, replace_graph_outputs=True)
    keep_only(head, head.graph.outputs)
    return head


class _TrunkWriter:
    def __init__(self, graph: ir.Graph, trunk: Trunk, frontier: list[ir.Value]) -> None:
        self._trunk = trunk
        self._frontier = frontier
        self._build = Builder(graph, "windows")
        self._pasted: dict[Halo, ir.Value] = {}
        self.kept: dict[ir.Value, int] = {}
        self.feature_maps: list[FeatureMap] = []
        self.halos: list[Halo] = []
        self.windows: list[Spans] = []
        self.work_per_pixel: list[float] = []
        for value in [graph.inputs[0], *frontier]:
            self._keep(value)

    def move_to_windows(self, node: ir.Node, found: Footprint) -> None:
        trunk, output = self._trunk, node.outputs[0]
        window = self._window(trunk.spans[output])
        self.work_per_pixel[window] += work(node) / math.prod(trunk.size(output))
        for index, value in enumerate(node.inputs):
            if value is not None and value in trunk.spans:
                needed = trunk.needs(node, index)
                if not same_spans(needed, trunk.spans[value]):
                    border = found.border if index == 0 else 0.0
                    halo = Halo(self._keep(value), self._window(needed), border)
                    node.replace_input_with(index, self._paste(value, halo))
        for edited in ir.convenience.convert_attributes(found.attributes):
            node.attributes[edited.name] = edited
        for index, array in found.constants.items():
            if index < len(node.inputs):
                node.replace_input_with(
                    index, None if array is None else self._build.constant(array)
                )

    def _paste(self, window: ir.Value, halo: Halo) -> ir.Value:
        """The window inside its halo. The halo has zeros there, so adding is exact."""
        if halo not in self._pasted:
            build, kept = self._build, self.feature_maps[halo.feature_map]
            planes, _, _, depth = kept.planes
            pixels_name, place_name = halo_inputs(len(self.halos))
            pixels = build.input(pixels_name, ir.DataType.from_numpy(np.dtype(kept.dtype)))
            place = build.input(place_name, ir.DataType.INT64, [8])
            is_blocked = self._trunk.layouts[window] is Layout.BLOCKED
            if is_blocked:
                # As stored: (1, blocks, height, width × block). Reshaping copies nothing.
                window = build.reshape(window, [1, planes, 0, -1])
            pasted = build.op("Add", build.op("Pad", window, place), pixels)
            if is_blocked:
                pasted = build.reshape(pasted, [1, planes * depth, 0, -1])
            self.halos.append(halo)
            self._pasted[halo] = pasted
        return self._pasted[halo]

    def _keep(self, value: ir.Value) -> int:
        if value not in self.kept:
            shape, (height, width) = static_shape(value) or (), self._trunk.size(value)
            channels = math.prod(shape) // (height * width)
            layout = self._trunk.layouts[value]
            depth = channels if layout is Layout.CHANNELS_LAST else 1
            if layout is Layout.BLOCKED:
                depth = _block_size()
            self.kept[value] = len(self.kept)
            self.feature_maps.append(
                FeatureMap(
                    name=str(value.name),
                    dtype=(value.dtype or ir.DataType.FLOAT).numpy().name,
                    shape=shape,
                    planes=(channels // depth, height, width, depth),
                    channels_last=layout is Layout.CHANNELS_LAST,
                    window=self._window(self._trunk.spans[value]),
                    feeds_head=value in self._frontier,
                )
            )
        return self.kept[value]

    def _window(self, spans: Spans) -> int:
        for index, known in enumerate(self.windows):
            if same_spans(known, spans):
                return index
        self.windows.append(spans)
        self.work_per_pixel.append(0.0)
        return len(self.windows) - 1


@functools.cache
def _block_size() -> int:
    """ONNX Runtime pads channels to a whole block, whose size depends on the processor."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17, "{BLOCKED}": 1]>'
        f"probe (float[1,4,1,1] x) => (float[1,?,1,1] y) {{ y = {BLOCKED}.ReorderInput(x) }}"
    )
    session = open_session(model.SerializeToString(), session_options(threads=1))
    return int(session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].size)
