"""Follow a change to the input through a graph, for as long as windows pay."""

import math
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from vxcode_onnx.arrays import Ints
from vxcode_onnx.runtime.footprints import POINT, Footprint, Layout, Reach, footprint
from vxcode_onnx.runtime.graphs import static_shape

_TYPICAL_GRID = 16
_MAX_SHARE = 0.6  # of a feature map, for a typical cell; past it, pasting costs what it saves
_WORK_PER_ELEMENT = 12  # moving a number through memory, in multiply-adds

# For rows and for columns, (2, input size + 1): the window's start for each start of the change,
# and its end for each end.
Spans = tuple[Ints, ...]


@dataclass
class Trunk:
    """The part of a graph that runs on windows."""

    layouts: dict[ir.Value, Layout]
    spans: dict[ir.Value, Spans]
    footprints: dict[ir.Node, Footprint] = field(default_factory=dict)

    def size(self, value: ir.Value) -> tuple[int, ...]:
        return _size(value, self.layouts[value])

    def needs(self, node: ir.Node, index: int) -> Spans:
        """The part of an input that the node reads to fill its window."""
        reach = self.footprints[node].reach if index == 0 else POINT
        return tuple(map(_read_by, self.spans[node.outputs[0]], reach))


def trace(graph: ir.Graph, layout: Layout, max_share: float = _MAX_SHARE) -> Trunk:
    image = graph.inputs[0]
    every_edge = tuple(np.tile(np.arange(n + 1), (2, 1)) for n in _size(image, layout))
    trunk = Trunk({image: layout}, {image: every_edge})
    for node in graph:
        found = footprint(node, trunk.layouts)
        if found is None:
            continue
        size = _size(node.outputs[0], found.layout)
        reached = [
            tuple(map(_reached_by, trunk.spans[value], found.reach if i == 0 else POINT, size))
            for i, value in enumerate(node.inputs)
            if value is not None and value in trunk.spans
        ]
        spans = tuple(_union(axis) for axis in zip(*reached, strict=True))
        if typical_pixels(spans) <= max_share * math.prod(size):
            trunk.footprints[node] = found
            for output in node.outputs:
                trunk.layouts[output], trunk.spans[output] = found.layout, spans
    return trunk


def typical_pixels(spans: Spans) -> float:
    """The window's area, averaged over the cells of a middling grid."""
    area = 1.0
    for starts, ends in spans:
        edges = np.unique(np.arange(_TYPICAL_GRID + 1) * (len(starts) - 1) // _TYPICAL_GRID)
        area *= float(np.mean(ends[edges[1:]] - starts[edges[:-1]]))
    return area


def work(node: ir.Node) -> float:
    """A whole pass through the node, in multiply-adds. Counted, not timed, so that it repeats."""
    shapes = [static_shape(value) or (1,) for value in node.inputs]
    depth = 0
    if "Conv" in node.op_type:
        depth = math.prod(shapes[3 if node.op_type == "QLinearConv" else 1][1:])
    elif "MatMul" in node.op_type or "Gemm" in node.op_type:
        depth = shapes[0][-1]
    elif node.op_type == "MultiHeadAttention":
        depth = 2 * math.prod(shapes[1][:-1])
    elif node.op_type == "Reshape":
        return 0.0
    return math.prod(static_shape(node.outputs[0]) or ()) * float(depth + _WORK_PER_ELEMENT)


def _size(value: ir.Value, layout: Layout) -> tuple[int, ...]:
    return tuple((static_shape(value) or ())[axis] for axis in layout.axes)


def _reached_by(span: Ints, reach: Reach, size: int) -> Ints:
    extent, stride, pad, repeat = reach
    starts = -((extent - 1 - pad - span[0]) // stride) * repeat
    ends = ((span[1] - 1 + pad) // stride + 1) * repeat
    starts = np.clip(starts, 0, size - repeat)
    # A stride can skip the change altogether; recompute a pixel rather than run on nothing.
    ends[1:] = np.maximum(ends[1:], starts[:-1] + repeat)
    ends = np.clip(ends, repeat, size)
    return np.stack([starts, ends])


def _read_by(span: Ints, reach: Reach) -> Ints:
    extent, stride, pad, repeat = reach
    starts, ends = span // repeat
    return np.stack([starts * stride - pad, (ends - 1) * stride - pad + extent])


def _union(spans: tuple[Ints, ...]) -> Ints:
    stacked = np.stack(spans)
    return np.stack([stacked[:, 0].min(axis=0), stacked[:, 1].max(axis=0)])


def same_spans(first: Spans, second: Spans) -> bool:
    # No change starts at the last edge or ends at the first.
    return all(
        np.array_equal(a[0, :-1], b[0, :-1]) and np.array_equal(a[1, 1:], b[1, 1:])
        for a, b in zip(first, second, strict=True)
    )
