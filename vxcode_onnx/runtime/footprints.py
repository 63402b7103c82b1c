"""Which pixels of its inputs each operator reads. An operator not listed here sees everything."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from vxcode_onnx.arrays import Array
from vxcode_onnx.runtime.graphs import BLOCKED, MICROSOFT, attribute, constant_input, static_shape


class Layout(enum.Enum):
    CHANNELS_FIRST = enum.auto()
    CHANNELS_LAST = enum.auto()
    BLOCKED = enum.auto()  # declared (1, C, H, W), stored (C / block, H, W, block)

    @property
    def axes(self) -> tuple[int, int]:
        return (1, 2) if self is Layout.CHANNELS_LAST else (2, 3)


class Reach(NamedTuple):
    """On one axis, output i reads `extent` inputs, from (i // repeat) * stride - pad on."""

    extent: int = 1
    stride: int = 1
    pad: int = 0
    repeat: int = 1


POINT = (Reach(), Reach())


@dataclass(frozen=True)
class Footprint:
    """How a node reads its first input. It reads any other feature map pixel for pixel."""

    layout: Layout  # of its outputs
    reach: tuple[Reach, ...] = POINT
    border: float = 0.0  # what it reads beyond the edge
    # On a window the border is part of the input. These edits make the node add none of its own.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[int, Array | None] = field(default_factory=dict)


def footprint(node: ir.Node, layouts: Mapping[ir.Value, Layout]) -> Footprint | None:
    """`layouts` holds the feature maps that windows have reached so far."""
    rule = _RULES.get(node.op_type)
    maps = [value for value in node.inputs if value is not None and value.const_value is None]
    if rule is None or node.domain not in ("", MICROSOFT, BLOCKED):
        return None
    if not maps or any(value not in layouts for value in maps):
        return None
    shapes = [static_shape(value) or () for value in node.outputs]
    if any(len(shape) != 4 or shape[0] != 1 for shape in shapes):
        return None
    if rule is not _pointwise:
        # A fused convolution adds a second map to its result; nothing else here takes two.
        allowed = (0, 3) if node.op_type in ("Conv", "FusedConv") else (0,)
        if any(i not in allowed for i, value in enumerate(node.inputs) if value in layouts):
            return None
        if node.inputs[0] not in layouts or (3 in allowed and constant_input(node, 3) is not None):
            return None
    elif len({layouts[value] for value in maps}) > 1:
        return None
    return rule(node, layouts[maps[0]])


def _size(value: ir.Value | None, layout: Layout) -> tuple[int, ...]:
    shape = static_shape(value) or ()
    padded = (1,) * (4 - len(shape)) + shape
    return tuple(padded[axis] for axis in layout.axes)


def _pointwise(node: ir.Node, layout: Layout) -> Footprint | None:
    axis = {"Concat": 0, "Split": 0, "QLinearConcat": 0, "Gather": 0, "BatchNormalization": 1}
    if node.op_type in axis and attribute(node, "axis", axis[node.op_type]) % 4 in layout.axes:
        return None
    size = _size(node.outputs[0], layout)
    for index, value in enumerate(node.inputs):
        if value is None:
            continue
        if value.const_value is None:
            if _size(value, layout) != size:
                return None
        elif node.op_type in _PER_CHANNEL and index > 0:
            # A vector of scales is fine, unless it runs along the image.
            is_quantiser = node.op_type.endswith("uantizeLinear") and value.const_value.size > 1
            if is_quantiser and attribute(node, "axis", 1) % 4 in layout.axes:
                return None
        elif _size(value, layout) != (1, 1) or node.op_type in axis:
            return None
    return Footprint(layout)


def _sliding(node: ir.Node, layout: Layout) -> Footprint | None:
    """Convolution and pooling."""
    is_last = attribute(node, "channels_last", 0) or node.op_type.startswith("Nhwc")
    if bool(is_last) != (layout is Layout.CHANNELS_LAST) or len(node.outputs) > 1:
        return None
    kernel = attribute(node, "kernel_shape")
    if kernel is None:
        kernel = (static_shape(node.inputs[3 if node.op_type == "QLinearConv" else 1]) or ())[2:]
    strides, dilations = (attribute(node, name, (1, 1)) for name in ("strides", "dilations"))
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    sizes = zip(_size(node.inputs[0], layout), _size(node.outputs[0], layout), strict=True)
    overhangs = [
        max((after - 1) * stride + extent - before, 0)
        for (before, after), stride, extent in zip(sizes, strides, extents, strict=True)
    ]
    pads = {
        "SAME_UPPER": [overhang // 2 for overhang in overhangs],
        "SAME_LOWER": [(overhang + 1) // 2 for overhang in overhangs],
    }.get(attribute(node, "auto_pad"), attribute(node, "pads", (0, 0))[:2])

    if attribute(node, "ceil_mode", 0) and any(
        overhang - pad >= extent
        for overhang, pad, extent in zip(overhangs, pads, extents, strict=True)
    ):
        return None  # the inferred shape counts a last window that the kernel drops

    border = 0.0
    if node.op_type.endswith("MaxPool"):
        border = -np.inf
    elif node.op_type == "QLinearConv":
        border = float(np.asarray(constant_input(node, 2)).item())
    elif node.op_type == "AveragePool" and (any(overhangs) or any(pads)):
        counts_border = attribute(node, "count_include_pad") and not attribute(node, "ceil_mode")
        if not counts_border:
            return None  # its divisor changes at the edge
    return Footprint(
        Layout.BLOCKED if node.domain == BLOCKED else layout,
        tuple(map(Reach, extents, strides, pads)),
        border,
        attributes={"pads": [0] * 4, "auto_pad": "NOTSET"},
    )


def _pad(node: ir.Node, layout: Layout) -> Footprint | None:
    pads, value = constant_input(node, 1), constant_input(node, 2)
    if pads is None or attribute(node, "mode", "constant") != "constant" or len(node.inputs) > 3:
        return None
    channel_pads = pads.reshape(2, 4).copy()
    channel_pads[:, layout.axes] = 0
    return Footprint(
        layout,
        tuple(Reach(pad=int(pads[axis])) for axis in layout.axes),
        0.0 if value is None else float(value.item()),
        constants={1: channel_pads.ravel()},
    )


def _slice(node: ir.Node, layout: Layout) -> Footprint | None:
    starts, ends, axes, steps = (constant_input(node, i) for i in range(1, 5))
    if starts is None or ends is None or (steps is not None and (steps < 1).any()):
        return None
    starts, ends = starts.copy(), ends.copy()
    reach = dict(zip(layout.axes, POINT, strict=True))
    shape = static_shape(node.inputs[0]) or ()
    for i, axis in enumerate(range(len(starts)) if axes is None else (axes % 4).tolist()):
        if axis in reach:
            first = slice(int(starts[i]), None).indices(shape[axis])[0]
            reach[axis] = Reach(stride=1 if steps is None else int(steps[i]), pad=-first)
            starts[i], ends[i] = 0, np.iinfo(ends.dtype).max
    return Footprint(layout, tuple(reach.values()), constants={1: starts, 2: ends})


def _enlarge(node: ir.Node, layout: Layout) -> Footprint | None:
    """Whole-number enlargement in which each output pixel has one source pixel."""
    before, after = _size(node.inputs[0], layout), _size(node.outputs[0], layout)
    if any(a % b for a, b in zip(after, before, strict=True)):
        return None
    factors = [a // b for a, b in zip(after, before, strict=True)]
    reach = tuple(Reach(repeat=factor) for factor in factors)
    if node.op_type == "DepthToSpace":
        return Footprint(layout, reach) if layout is Layout.CHANNELS_FIRST else None
    if attribute(node, "mode", "nearest") != "nearest":
        return None
    if node.domain == BLOCKED:
        return Footprint(layout, reach)
    scales = np.ones(4, np.float32)
    scales[list(layout.axes)] = factors
    rounding = (
        attribute(node, "coordinate_transformation_mode", "half_pixel"),
        attribute(node, "nearest_mode", "round_prefer_floor"),
    )
    given = constant_input(node, 2)
    if (
        rounding not in _REPEATING_RESIZES
        or attribute(node, "axes") is not None
        or (given is not None and given.size and not np.array_equal(given, scales))
        or tuple(scales * np.array(static_shape(node.inputs[0]))) != static_shape(node.outputs[0])
    ):
        return None
    return Footprint(layout, reach, constants={2: scales, 3: None})


def _space_to_depth(node: ir.Node, layout: Layout) -> Footprint | None:
    block = attribute(node, "blocksize")
    return (
        Footprint(layout, (Reach(block, block),) * 2) if layout is Layout.CHANNELS_FIRST else None
    )


def _change_layout(node: ir.Node, layout: Layout) -> Footprint | None:
    plain = Layout.CHANNELS_LAST if attribute(node, "channels_last", 0) else Layout.CHANNELS_FIRST
    source, target = {
        ("ReorderInput", ()): (plain, Layout.BLOCKED),
        ("ReorderOutput", ()): (Layout.BLOCKED, plain),
        ("Transpose", (0, 2, 3, 1)): (Layout.CHANNELS_FIRST, Layout.CHANNELS_LAST),
        ("Transpose", (0, 3, 1, 2)): (Layout.CHANNELS_LAST, Layout.CHANNELS_FIRST),
    }.get((node.op_type, tuple(attribute(node, "perm", ()))), (None, layout))
    return Footprint(target) if source is layout else None


_REPEATING_RESIZES = {
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}
# Their constant inputs are parameters, not maps to be broadcast.
_PER_CHANNEL = {"BatchNormalization", "QuantizeLinear", "DequantizeLinear", "Split", "Gather"}
_ELEMENTWISE = """
    Abs Add Cast Clip Concat Div Elu Erf Exp FastGelu Gelu HardSigmoid HardSwish Identity LeakyRelu
    Log Max Min Mish Mul Neg Pow PRelu QLinearAdd QLinearConcat QLinearLeakyRelu QLinearMul
    QLinearSigmoid QuickGelu Reciprocal Relu Selu Sigmoid Softplus Sqrt Sub Sum Tanh
"""
_RULES: dict[str, Callable[[ir.Node, Layout], Footprint | None]] = {
    **dict.fromkeys([*_ELEMENTWISE.split(), *_PER_CHANNEL], _pointwise),
    **dict.fromkeys(["Conv", "FusedConv", "QLinearConv"], _sliding),
    **dict.fromkeys(["MaxPool", "NhwcMaxPool", "AveragePool"], _sliding),
    **dict.fromkeys(["Resize", "Upsample", "DepthToSpace"], _enlarge),
    **dict.fromkeys(["ReorderInput", "ReorderOutput", "Transpose"], _change_layout),
    "Pad": _pad,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
}
