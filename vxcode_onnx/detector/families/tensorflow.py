"""The TensorFlow Object Detection API, through tf2onnx. Preprocessing and NMS are inside."""

from vxcode_onnx.detector.description import Boxes, Columns, Description, Input
from vxcode_onnx.runtime.model import Model


def _outputs(model: Model) -> dict[str, str]:
    return {spec.name.removesuffix(":0"): spec.name for spec in model.outputs}


def candidates(model: Model) -> list[str]:
    fits = {"detection_boxes", "detection_scores", "detection_classes"} <= _outputs(model).keys()
    return ["tensorflow"] if fits and model.image_input.dtype == "uint8" else []


def _describe(model: Model) -> Description:
    names = _outputs(model)
    return Description(
        family="tensorflow",
        input=Input(resize="none", color="rgb", layout="nhwc", longest_side=2048),
        boxes=Boxes(output=names["detection_boxes"], format="yxyx", units="relative"),
        scores=Columns(output=names["detection_scores"]),
        class_ids=Columns(output=names["detection_classes"]),
    )


FAMILIES = {"tensorflow": _describe}
