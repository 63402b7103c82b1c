"""Fix a model's input shape, then fold and fuse all that this allows."""

from pathlib import Path

import onnx
import onnx_ir as ir
import onnxruntime as ort

from vxcode_onnx.runtime.devices import open_session, session_options
from vxcode_onnx.runtime.graphs import load_users_model, load_with_shapes
from vxcode_onnx.runtime.model import Model
from vxcode_onnx.runtime.transformer_rewrites import rewrite_transformer
from vxcode_onnx.runtime.variants import Variants

_LEVELS = ort.GraphOptimizationLevel


def specialise(source: Model, variants: Variants, folder: Path) -> Path:
    """Write the graph that this CPU runs fastest on one such image into `folder`."""
    model = _upgraded(load_users_model(source))
    graph = model.graph
    # Weights that are listed as inputs count as replaceable, which blocks every fusion.
    inputs = {value.name: value for value in graph.inputs}
    image = inputs[source.image_input.name]
    graph.inputs.clear()
    graph.inputs.append(image)
    image.shape = ir.Shape(variants.shown.shape)
    for name, array in variants.extras.items():
        inputs[name].const_value, inputs[name].shape = ir.tensor(array, name=name), None
        graph.register_initializer(inputs[name])
    model.ir_version = max(model.ir_version, 7)
    for node in graph:
        for value in node.outputs:
            value.shape = None  # exporters leave the traced size here
    fixed, folded, final = (folder / f"{name}.onnx" for name in ("fixed", "folded", "whole"))
    ir.save(model, fixed, external_data="fixed.data")

    _optimise(fixed, folded, _LEVELS.ORT_ENABLE_BASIC, ["MatMulAddFusion"])
    model = load_with_shapes(folded)
    rewrite_transformer(model)
    ir.save(model, folded)
    # The fused skip-and-normalise kernel is five times slower than its two parts.
    _optimise(folded, final, _LEVELS.ORT_ENABLE_ALL, ["SkipLayerNormFusion"])

    del model
    for step in (fixed, folded):
        step.unlink()
        step.with_suffix(".data").unlink(missing_ok=True)
    return final


def _upgraded(model: ir.Model) -> ir.Model:
    """Windows need Pad with run-time sizes (opset 11) and, if quantised, 8-bit Add (opset 14)."""
    is_quantised = any(node.op_type == "QuantizeLinear" for node in model.graph)
    needed = 14 if is_quantised else 11
    if model.opset_imports.get("", needed) >= needed:
        return model
    proto = ir.to_proto(ir.external_data.load_to_model(model))
    return ir.from_proto(onnx.version_converter.convert_version(proto, needed))


def _optimise(source: Path, target: Path, level: object, disabled: list[str]) -> None:
    options = session_options()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", target.with_suffix(".data").name
    )
    open_session(source, options, disabled_optimizers=disabled)
