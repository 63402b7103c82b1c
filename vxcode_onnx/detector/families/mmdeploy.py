"""mmdeploy. NMS is inside, and preprocessing is in pipeline.json if anywhere."""

import functools
from typing import Any

from msgspec.structs import replace

from vxcode_onnx.detector.description import Boxes, Columns, Description, Input
from vxcode_onnx.detector.families.evidence import IMAGENET, is_size_fixed, output_shapes, side_file
from vxcode_onnx.runtime.model import Model

_RTMDET = Input(
    resize="letterbox",
    color="bgr",
    mean=(103.53, 116.28, 123.675),
    std=(57.375, 57.12, 58.395),
    size_wh=(640, 640),
)
_FASTER_RCNN = replace(IMAGENET, pad_to_multiple=32, pad_value="mean")
_PLUMBING = {"LoadImageFromFile", "DefaultFormatBundle", "ImageToTensor", "Collect"}


def candidates(model: Model) -> list[str]:
    shapes = output_shapes(model)
    if "dets" not in shapes or len(shapes.get("labels", ())) != 2:
        return []
    return ["mmdeploy"] if side_file(model, "pipeline.json") else list(FAMILIES)[1:]


def _from_pipeline(model: Model) -> Input:
    pipeline = side_file(model, "pipeline.json")
    if pipeline is None:
        raise ValueError("there is no pipeline.json beside it")
    spec, is_normalised = Input(resize="none", color="bgr"), False
    for step in pipeline["pipeline"]["tasks"][0]["transforms"]:
        if step["type"] == "Resize":
            short, long = sorted(step["size"])
            resize: Any = "shortest-side" if step.get("keep_ratio") else "stretch"
            # Releases differ on whether a size is (width, height), so only a square is trusted.
            square = (short, long) if short == long else None
            spec = replace(
                spec, resize=resize, shortest_side=short, longest_side=long, size_wh=square
            )
        elif step["type"] == "Normalize":
            color: Any = "rgb" if step.get("to_rgb", True) else "bgr"
            spec = replace(spec, color=color, mean=tuple(step["mean"]), std=tuple(step["std"]))
            is_normalised = True
        elif step["type"] == "Pad":
            spec = _padded(spec, step, is_normalised)
        elif step["type"] not in _PLUMBING:
            raise ValueError(f"pipeline.json has the unsupported step {step['type']!r}")
    return spec


def _padded(spec: Input, step: dict[str, Any], is_normalised: bool) -> Input:
    if step.get("size_divisor") == 1 or spec.resize == "letterbox":
        return spec  # nothing is left to pad
    value = step.get("pad_val", 0)
    value = value["img"] if isinstance(value, dict) else value
    value = int(value[0] if isinstance(value, list) else value)
    if is_normalised and value:
        raise ValueError("pipeline.json pads a normalised image with a colour")
    spec = replace(spec, pad_value="mean" if is_normalised else value)
    if step.get("size_divisor"):
        return replace(spec, pad_to_multiple=step["size_divisor"])
    return replace(spec, resize="letterbox") if spec.resize == "shortest-side" else spec


def _describe(family: str, preset: Input | None, model: Model) -> Description:
    spec = preset or _from_pipeline(model)
    return Description(
        family=family,
        input=replace(spec, size_wh=None) if is_size_fixed(model) else spec,
        boxes=Boxes(output="dets", format="xyxy", units="pixels"),
        scores=Columns(output="dets", first_column=4),
        class_ids=Columns(output="labels"),
    )


_PRESETS = {"mmdeploy": None, "mmdeploy-rtmdet": _RTMDET, "mmdeploy-faster-rcnn": _FASTER_RCNN}
FAMILIES = {name: functools.partial(_describe, name, spec) for name, spec in _PRESETS.items()}
