"""Small helpers for reading and editing ONNX graphs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from vxcode_onnx.arrays import Array
from vxcode_onnx.runtime.devices import Session, open_session, session_options
from vxcode_onnx.runtime.model import Model, tensor_spec

MICROSOFT = "com.microsoft"
BLOCKED = "com.microsoft.nchwc"  # ONNX Runtime's operators on channels stored in blocks


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    return default if found is None else found.value


def constant(value: ir.Value | None) -> Array | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def constant_input(node: ir.Node, index: int) -> Array | None:
    return constant(node.inputs[index]) if index < len(node.inputs) else None


def static_shape(value: ir.Value | None) -> tuple[int, ...] | None:
    if value is None or value.shape is None or not value.shape.is_static():
        return None
    return value.shape.numpy()


def sole_consumer(value: ir.Value, op_type: str) -> ir.Node | None:
    consumers = value.consumers()
    is_private = len(value.uses()) == 1 and not value.is_graph_output()
    return consumers[0] if is_private and consumers[0].op_type == op_type else None


class Builder:
    """Appends nodes and constants to a graph, under names that can't clash with the model's."""

    def __init__(self, graph: ir.Graph, prefix: str) -> None:
        self._graph = graph
        self._prefix = f"vxcode/{prefix}"
        self._count = 0

    def op(
        self, op_type: str, *inputs: ir.Value | None, domain: str = "", **attributes: Any
    ) -> ir.Value:
        node = ir.node(op_type, inputs, attributes, domain=domain, name=self._name())
        node.outputs[0].name = self._name()
        self._graph.append(node)
        return node.outputs[0]

    def constant(self, values: Array | Sequence[int]) -> ir.Value:
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        name = self._name()
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self._graph.register_initializer(value)
        return value

    def input(self, name: str, dtype: ir.DataType, shape: Sequence[int] | None = None) -> ir.Value:
        value = ir.val(name, dtype, None if shape is None else ir.Shape(shape))
        self._graph.inputs.append(value)
        return value

    def reshape(self, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        return self.op("Reshape", value, self.constant(shape))

    def _name(self) -> str:
        self._count += 1
        return f"{self._prefix}/{self._count}"


def replace(old: ir.Value, new: ir.Value) -> None:
    """Let `new` take the place and the name of `old`."""
    old.name, new.name = new.name, old.name
    new.type, new.shape = old.type, old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    model.graph.sort()
    RemoveUnusedNodesPass()(model)


def keep_only(model: ir.Model, outputs: Iterable[ir.Value]) -> None:
    kept = list(outputs)
    model.graph.outputs.clear()
    model.graph.outputs.extend(kept)
    tidy(model)


def load_users_model(source: Model) -> ir.Model:
    """Side files may be links, as in a Hugging Face cache. ONNX Runtime has vetted them."""
    model = ir.load(source.path)
    for value in (value for graph in model.graphs() for value in graph.initializers.values()):
        if isinstance(old := value.const_value, ir.ExternalTensor):
            file = Path(old.path).resolve()
            place = (file.name, old.offset, old.length, old.dtype)
            value.const_value = ir.ExternalTensor(
                *place, shape=old.shape, name=str(old.name), base_dir=file.parent
            )
    return model


def load_with_shapes(path: Path) -> ir.Model:
    """Load a graph, with the types and shapes that ONNX Runtime infers for its own operators."""
    model = ir.load(path)
    graph = model.graph
    outputs = list(graph.outputs)
    values = {value.name: value for node in graph for value in node.outputs if value.name}
    graph.outputs.extend(value for value in values.values() if not value.is_graph_output())
    probe = path.with_name("shapes.onnx")
    ir.save(model, probe)
    graph.outputs.clear()
    graph.outputs.extend(outputs)
    for argument in _open_for_inspection(probe).get_outputs():
        if spec := tensor_spec(argument):
            values[spec.name].dtype = ir.DataType.from_numpy(spec.dtype)
            values[spec.name].shape = ir.Shape(spec.shape) if spec.shape else None
    probe.unlink()
    return model


def _open_for_inspection(path: Path) -> Session:
    options = session_options(threads=1)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    return open_session(path, options)
