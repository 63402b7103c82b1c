"""What can be learnt about a model before it is trusted."""

import os
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.detector.description import Boxes, Classes, Description, Input, read_description
from vxcode_onnx.detector.families import describe
from vxcode_onnx.detector.preprocessing import Preprocessor
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.devices import usable_cores
from vxcode_onnx.runtime.engine import Engine
from vxcode_onnx.runtime.model import Model
from vxcode_onnx.runtime.variants import Variants


@dataclass(frozen=True)
class Inspection:
    model: Model
    description: Description
    doubt: str | None  # why the description is only a start
    batching: str
    windows: str


def inspect_model(
    path: str | os.PathLike[str],
    family: str | None = None,
    spec: str | os.PathLike[str] | None = None,
    size: int | None = None,
    device: str = "auto",
) -> Inspection:
    engine, doubt = Engine(path, device, usable_cores()), None
    try:
        description = describe(engine.model, family) if spec is None else read_description(spec)
    except VxcodeError as error:
        if family or spec:
            raise
        description, doubt = _template(engine.model), str(error)
    try:
        variants = _sample_input(engine.model, description.input, size)
        batching, windows = engine.batching(variants), engine.windows(variants)
    except VxcodeError as error:
        batching = windows = f"unknown ({error})"
    return Inspection(engine.model, description, doubt, batching, windows)


def _template(model: Model) -> Description:
    """Only the signature's facts are right in this. The user must check all the rest."""
    image = model.image_input
    spec = Input(
        resize="stretch",
        color="rgb",
        divide_by=255 if image.dtype.kind == "f" else 1,
        layout="nhwc" if model.is_channels_last else "nchw",
        size_wh=(640, 640) if None in image.shape[-3:] else None,
        extras={other.name: "ones" for other in model.inputs if other is not image},
    )
    boxes = next((o for o in model.outputs if o.shape[-1:] == (4,)), model.outputs[0])
    classes = next((o for o in model.outputs if o is not boxes), boxes)
    return Description(
        spec,
        Boxes(output=boxes.name, format="xyxy", units="pixels"),
        Classes(output=classes.name, first_column=4 * (classes is boxes), activation="none"),
        nms_iou=0.5,
    )


def _sample_input(model: Model, spec: Input, size: int | None) -> Variants:
    prepare = Preprocessor(spec, model, size)
    frame = prepare.frame(np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8))
    tensor, one_tile = prepare.tensor(frame.pixels, frame), np.array([0, 1])
    return Variants(
        tensor, tensor, prepare.channels_last, one_tile, one_tile, prepare.extras(frame)
    )
