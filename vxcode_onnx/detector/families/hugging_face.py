"""Hugging Face exports. All have one signature, so config.json tells them apart."""

import functools
from typing import Any

from msgspec.structs import replace

from vxcode_onnx.detector.description import Boxes, Classes, Description, Input
from vxcode_onnx.detector.families.evidence import (
    IMAGENET,
    SOMETHING_ELSE,
    input_names,
    is_size_fixed,
    labels_by_id,
    output_shapes,
    side_file,
)
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import Model

DETR = Description(
    family="detr",
    input=replace(IMAGENET, antialias=True),
    boxes=Boxes(output="pred_boxes", format="cxcywh", units="relative"),
    classes=Classes(output="logits", activation="softmax", background="last"),
)
_SIGMOID = Classes(output="logits", activation="sigmoid")
_DEFAULTS = (
    DETR,
    replace(DETR, family="yolos", input=replace(DETR.input, floor_to_multiple=16)),
    replace(DETR, family="conditional-detr", classes=_SIGMOID),
    replace(
        DETR,
        family="hf-rt-detr",
        input=Input(
            resize="stretch", color="rgb", divide_by=255, size_wh=(640, 640), antialias=True
        ),
        classes=_SIGMOID,
    ),
)
_BY_MODEL_TYPE = {
    **dict.fromkeys(["detr", "table-transformer"], "detr"),
    **dict.fromkeys(["conditional_detr", "deformable_detr"], "conditional-detr"),
    **dict.fromkeys(["rt_detr", "rt_detr_v2", "d_fine"], "hf-rt-detr"),
    "yolos": "yolos",
}


def candidates(model: Model) -> list[str]:
    if not {"logits", "pred_boxes"} <= output_shapes(model).keys():
        return []
    family = _BY_MODEL_TYPE.get((side_file(model, "config.json") or {}).get("model_type", ""))
    if family is None:
        return list(FAMILIES)
    return [family] if side_file(model, "preprocessor_config.json") else [family, SOMETHING_ELSE]


def with_processor(usual: Input, processor: dict[str, Any]) -> Input:
    """Apply an image processor's settings. Those that it leaves out keep their usual values."""
    settings = {key: value for key, value in processor.items() if value is not None}
    if not settings.get("do_resize", True) or (
        settings.get("do_pad", True) and "pad_size" in settings
    ):
        # Such a model learns boxes relative to a canvas that we wouldn't give it.
        raise VxcodeError(
            "the image processor doesn't resize, or pads to a fixed size (do_resize, pad_size), "
            "which isn't supported"
        )
    scale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    spec = replace(usual, divide_by=round(1 / scale, 6), bicubic=settings.get("resample") == 3)
    if settings.get("do_normalize", any(usual.mean)):
        mean, std = (
            settings.get("image_mean", IMAGENET.mean),
            settings.get("image_std", IMAGENET.std),
        )
        spec = replace(spec, mean=tuple(mean), std=tuple(std))
    else:
        spec = replace(spec, mean=(0, 0, 0), std=(1, 1, 1))

    size = settings.get("size", {})
    if isinstance(size, int):
        size = {"shortest_edge": size}
    match {key: value for key, value in dict(size).items() if value}:
        case {"shortest_edge": shortest, **rest}:
            longest = rest.get("longest_edge", settings.get("max_size", usual.longest_side))
            return replace(
                spec,
                resize="shortest-side",
                shortest_side=shortest,
                longest_side=longest,
                size_wh=None,
            )
        case {"width": width, "height": height}:
            return replace(spec, resize="stretch", size_wh=(width, height))
        case {"max_width": width, "max_height": height} if width == height:
            return replace(
                spec, resize="shortest-side", shortest_side=width, longest_side=width, size_wh=None
            )
        case unknown if unknown:
            raise VxcodeError(f"the image processor resizes in an unsupported way: {unknown}")
    return spec


def _describe(usual: Description, model: Model) -> Description:
    spec = with_processor(usual.input, side_file(model, "preprocessor_config.json") or {})
    if is_size_fixed(model):
        spec = replace(spec, size_wh=None)
    if "pixel_mask" in input_names(model):
        spec = replace(spec, extras={"pixel_mask": "ones"})
    names = (side_file(model, "config.json") or {}).get("id2label") or {}
    return replace(usual, input=spec, labels=labels_by_id(names))


FAMILIES = {usual.family: functools.partial(_describe, usual) for usual in _DEFAULTS}
