"""PaddleDetection. Preprocessing and class names are in infer_cfg.yml."""

from typing import Any

from msgspec.structs import replace

from vxcode_onnx.detector.description import Boxes, Classes, Columns, Description, Extra, Input
from vxcode_onnx.detector.families.evidence import (
    SOMETHING_ELSE,
    input_names,
    is_size_fixed,
    side_file,
)
from vxcode_onnx.runtime.model import Model

_PP_YOLOE = Input(resize="stretch", color="rgb", divide_by=255, size_wh=(640, 640), bicubic=True)
# With a scale of 1, boxes come back in the resized photo's pixels.
_EXTRAS: dict[str, Extra] = {"scale_factor": "ones", "im_shape": "size-hw"}


def candidates(model: Model) -> list[str]:
    if "image" not in input_names(model):
        return []
    if side_file(model, "infer_cfg.yml"):
        return ["paddle"]
    return ["pp-yoloe", SOMETHING_ELSE] if "scale_factor" in input_names(model) else []


def _from_config(steps: list[dict[str, Any]]) -> Input:
    spec = Input(resize="none", color="rgb")
    for step in steps:
        if step["type"] == "Resize":
            size = step["target_size"]
            height, width = (size, size) if isinstance(size, int) else size
            spec = replace(spec, bicubic=step.get("interp") == 2)
            if step.get("keep_ratio", True):
                short, long = sorted((height, width))
                spec = replace(spec, resize="shortest-side", shortest_side=short, longest_side=long)
            else:
                spec = replace(spec, resize="stretch", size_wh=(width, height))
        elif step["type"] == "NormalizeImage":
            spec = replace(spec, divide_by=255 if step.get("is_scale", True) else 1)
            if step.get("norm_type", "mean_std") == "mean_std":
                spec = replace(spec, mean=tuple(step["mean"]), std=tuple(step["std"]))
        elif step["type"] == "PadStride" and spec.resize != "letterbox":
            spec = replace(spec, pad_to_multiple=max(step["stride"], 1), pad_value="mean")
        elif step["type"] == "Pad":
            height, width = step["size"]
            value = int(step.get("fill_value", [114])[0])
            spec = replace(spec, resize="letterbox", size_wh=(width, height), pad_value=value)
        elif step["type"] not in ("Permute", "PadStride"):
            raise ValueError(f"infer_cfg.yml has the unsupported step {step['type']!r}")
    return spec


def _describe(model: Model, family: str, spec: Input, labels: tuple[str, ...] = ()) -> Description:
    extras = {name: value for name, value in _EXTRAS.items() if name in input_names(model)}
    spec = replace(spec, extras=extras, size_wh=None if is_size_fixed(model) else spec.size_wh)
    boxes = Boxes(format="xyxy", units="pixels")
    ranks = [len(output.shape) for output in model.outputs]
    if ranks[0] == 2:  # rows of class, score and box, after NMS
        return Description(
            spec,
            replace(boxes, first_column=2),
            scores=Columns(first_column=1),
            class_ids=Columns(),
            batch_axis=False,
            labels=labels,
            family=family,
        )
    if ranks == [3]:  # exclude_post_process
        classes = Classes(first_column=4, activation="none")
    elif ranks == [3, 3] and model.outputs[0].shape[2] == 4:  # exclude_nms
        classes = Classes(output=1, transposed=True, activation="none")
    else:
        raise ValueError("its outputs are a raw head's")
    return Description(spec, boxes, classes, nms_iou=0.7, labels=labels, family=family)


def _configured(model: Model) -> Description:
    config = side_file(model, "infer_cfg.yml")
    if config is None:
        raise ValueError("there is no infer_cfg.yml beside it")
    labels = tuple(map(str, config.get("label_list", ())))
    return _describe(model, "paddle", _from_config(config["Preprocess"]), labels)


def _pp_yoloe(model: Model) -> Description:
    return _describe(model, "pp-yoloe", _PP_YOLOE)


FAMILIES = {"paddle": _configured, "pp-yoloe": _pp_yoloe}
