"""The detector families that need no description from the user."""

from msgspec.structs import replace

from vxcode_onnx.detector.coco import COCO_LABELS
from vxcode_onnx.detector.description import (
    METADATA_KEY,
    Boxes,
    Classes,
    Description,
    Input,
    Objectness,
    embedded_description,
)
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import Model

DETR = Description(
    family="detr",
    input=Input(
        resize="shortest-side",
        color="rgb",
        divide_by=255,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        antialias=True,
    ),
    boxes=Boxes(output="pred_boxes", format="cxcywh", units="relative"),
    classes=Classes(output="logits", activation="softmax", background="last"),
)
YOLOX = Description(
    family="yolox",
    input=Input(resize="letterbox", color="bgr"),
    boxes=Boxes(format="cxcywh", units="yolox-grid"),
    objectness=Objectness(first_column=4),
    classes=Classes(first_column=5, activation="none"),
    nms_iou=0.45,
)
FAMILIES = {description.family: description for description in (DETR, YOLOX)}


def describe(model: Model, family: str | None) -> Description:
    known = ", ".join(FAMILIES)
    if family is not None and family not in FAMILIES:
        raise VxcodeError(f"unknown family {family!r}; the families are {known}")
    if METADATA_KEY in model.metadata:
        embedded = embedded_description(model.metadata[METADATA_KEY])
        if family in (None, embedded.family):
            return embedded
    if family is None:
        raise VxcodeError(
            f"model {model.path.name!r} doesn't say what its tensors mean; "
            f"pass --family ({known}) or --spec FILE"
        )
    description = FAMILIES[family]
    if description is YOLOX and model.outputs[0].shape[-1:] == (5 + len(COCO_LABELS),):
        return replace(description, labels=COCO_LABELS)
    return description
