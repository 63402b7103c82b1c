"""Models wrapped for Xplique: raw RGB in, and (boxes, 4 + 1 + classes) out."""

from vxcode_onnx.detector.description import Boxes, Classes, Description, Input, Objectness
from vxcode_onnx.runtime.model import Model


def candidates(model: Model) -> list[str]:
    return []  # its signature is YOLO's, so only the flag names it


def _describe(model: Model) -> Description:
    return Description(
        family="xplique",
        input=Input(
            resize="none", color="rgb", layout="nhwc" if model.is_channels_last else "nchw"
        ),
        boxes=Boxes(format="xyxy", units="pixels"),
        objectness=Objectness(first_column=4),
        classes=Classes(first_column=5, activation="none"),
        nms_iou=0.5,
    )


FAMILIES = {"xplique": _describe}
