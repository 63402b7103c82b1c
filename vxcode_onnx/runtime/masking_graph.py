"""Put the masking in front of a model, so that it happens on the model's device."""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from vxcode_onnx.runtime.graphs import Builder, load_users_model
from vxcode_onnx.runtime.model import Model

MASKS, SHOWN, HIDDEN, ROWS, COLUMNS = (
    f"vxcode/{name}" for name in ("masks", "shown", "hidden", "rows", "columns")
)


def write_masking_graph(source: Model, channels_last: bool, path: Path) -> None:
    """Replace the image input by two images, small masks, and each pixel's place in a mask."""
    model = load_users_model(source)
    graph = model.graph
    image = next(value for value in graph.inputs if value.name == source.image_input.name)
    graph.inputs.remove(image)

    build = Builder(graph, "masking")
    masks, shown, hidden = (build.input(name, ir.DataType.FLOAT) for name in (MASKS, SHOWN, HIDDEN))
    for axis, name in enumerate((ROWS, COLUMNS), start=1 if channels_last else 2):
        masks = build.op("Gather", masks, build.input(name, ir.DataType.INT32), axis=axis)
    # Exact for masks of 0 and 1, and built from operators that every provider and opset has.
    inverse = build.op("Sub", build.op("Constant", value=ir.tensor(np.ones(1, np.float32))), masks)
    mixed = build.op("Add", build.op("Mul", shown, masks), build.op("Mul", hidden, inverse))
    if source.image_input.dtype.kind != "f":  # a cast alone would round soft masks down
        half = build.op("Constant", value=ir.tensor(np.full(1, 0.5, np.float32)))
        mixed = build.op("Floor", build.op("Add", mixed, half))
    if source.image_input.dtype != np.float32:
        mixed = build.op("Cast", mixed, to=int(ir.DataType.from_numpy(source.image_input.dtype)))
    if len(source.image_input.shape) == 3:
        first = build.op("Constant", value=ir.tensor(np.array(0, np.int64)))
        mixed = build.op("Gather", mixed, first, axis=0)
    mixed.type, mixed.shape = image.type, image.shape
    image.replace_all_uses_with(mixed, replace_graph_outputs=True)
    graph.sort()
    ir.save(model, path, external_data=path.with_suffix(".data").name)
