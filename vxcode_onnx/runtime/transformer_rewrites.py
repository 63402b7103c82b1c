"""Faster, equivalent forms of attention and feed-forward layers that ONNX Runtime misses."""

import math

import numpy as np
import onnx_ir as ir

from vxcode_onnx.runtime.graphs import (
    MICROSOFT,
    Builder,
    attribute,
    constant,
    constant_input,
    replace,
    sole_consumer,
    static_shape,
    tidy,
)

_SWAP_HEADS = (0, 2, 1, 3)  # (batch, tokens, heads, depth) to (batch, heads, tokens, depth)
_SWAP_KEYS = (0, 2, 3, 1)


def rewrite_transformer(model: ir.Model) -> None:
    """Needs static shapes and folded constants."""
    build = Builder(model.graph, "transformer")
    model.opset_imports.setdefault(MICROSOFT, 1)
    for node in list(model.graph):
        if node.domain == "" and node.outputs[0].dtype == ir.DataType.FLOAT:
            if node.op_type == "Softmax":
                _fuse_attention(node, build)
            elif node.op_type == "Relu":
                _feed_forward_as_convolutions(node, build)
    tidy(model)


def _fuse_attention(softmax: ir.Node, build: Builder) -> None:
    """softmax(QKᵀ)V as one tiled kernel, which never holds the tokens × tokens scores."""
    mix = sole_consumer(softmax.outputs[0], "MatMul")
    scores, scale = _unscale(softmax.inputs[0])
    product = scores.producer() if scores else None
    if not (
        mix and product and product.op_type == "MatMul" and mix.inputs[0] is softmax.outputs[0]
    ):
        return
    if attribute(softmax, "axis") not in (-1, 3):
        return
    queries, query_scale = _unscale(product.inputs[0])
    keys, key_scale = _unscale(product.inputs[1])
    parts = [(queries, _SWAP_HEADS), (keys, _SWAP_KEYS), (mix.inputs[1], _SWAP_HEADS)]
    shapes = [_shape_before(value, order) for value, order in parts]
    # Equal batch, heads and depth: nothing is broadcast.
    if not all(shapes) or len({(shape[0], *shape[2:]) for shape in shapes}) != 1:
        return
    batch, _, heads, depth = shapes[0]
    flat = [
        # ONNX Runtime cancels these transposes against the model's own.
        build.reshape(
            build.op("Transpose", value, perm=np.argsort(order).tolist()),
            [batch, -1, heads * depth],
        )
        for value, order in parts
    ]
    fused = build.op(
        "MultiHeadAttention",
        *flat,
        domain=MICROSOFT,
        num_heads=heads,
        scale=scale * query_scale * key_scale,
    )
    split = build.reshape(fused, [batch, -1, heads, depth])
    replace(mix.outputs[0], build.op("Transpose", split, perm=_SWAP_HEADS))


def _shape_before(value: ir.Value | None, order: tuple[int, ...]) -> tuple[int, ...]:
    shape = static_shape(value) or ()
    return tuple(shape[axis] for axis in np.argsort(order)) if len(shape) == 4 else ()


def _unscale(value: ir.Value | None) -> tuple[ir.Value | None, float]:
    """Look back through positive scalar factors and masks that mask nothing."""
    scale = 1.0
    while value is not None and (node := value.producer()) is not None:
        operand = constant_input(node, 1)
        if operand is None or static_shape(node.inputs[0]) != static_shape(value):
            break
        if node.op_type in ("Mul", "Div") and operand.size == 1 and operand.item() > 0:
            scale *= operand.item() if node.op_type == "Mul" else 1 / operand.item()
        elif node.op_type != "Add" or operand.any():
            break
        value = node.inputs[0]
    return value, scale


def _feed_forward_as_convolutions(relu: ir.Node, build: Builder) -> None:
    """Linear, ReLU, linear as 1 × 1 convolutions, whose kernel fuses the bias and the ReLU."""
    expand = _linear(relu.inputs[0])
    product = sole_consumer(relu.outputs[0], "MatMul")
    last = sole_consumer(product.outputs[0], "Add") if product else None
    contract = _linear(last.outputs[0]) if last else None
    if not (expand and contract and last):
        return
    shape, out_shape = static_shape(expand[0]), static_shape(last.outputs[0])
    if not shape or not out_shape:
        return

    def convolve(value: ir.Value, weights: ir.Value, bias: ir.Value) -> ir.Value:
        filters = build.reshape(build.op("Transpose", weights, perm=(1, 0)), [0, -1, 1, 1])
        return build.op("Conv", value, filters, bias)

    tokens = math.prod(shape[:-1])
    # Threads share a convolution by rows and filters, so give it rows.
    rows = max(n for n in range(1, math.isqrt(tokens) + 1) if tokens % n == 0)
    image = build.reshape(expand[0], [1, rows, tokens // rows, shape[-1]])
    hidden = convolve(build.op("Transpose", image, perm=(0, 3, 1, 2)), *expand[1:])
    result = convolve(build.op("Relu", hidden), *contract[1:])
    result = build.op("Transpose", result, perm=(0, 2, 3, 1))
    replace(last.outputs[0], build.reshape(result, out_shape))


def _linear(value: ir.Value | None) -> tuple[ir.Value, ir.Value, ir.Value] | None:
    """The input, weights and bias, if `value` is input @ weights + bias."""
    add = value.producer() if value else None
    if add is None or add.op_type != "Add":
        return None
    bias, product = sorted(add.inputs, key=lambda operand: constant(operand) is None)
    multiply = product.producer() if product else None
    if multiply is None or multiply.op_type != "MatMul":
        return None
    source, weights = multiply.inputs
    matrix, vector = constant(weights), constant(bias)
    if matrix is None or vector is None or matrix.ndim != 2 or vector.shape != matrix.shape[1:]:
        return None
    return (source, weights, bias) if source and weights and bias else None
