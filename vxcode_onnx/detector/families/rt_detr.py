"""The official RT-DETR and D-FINE, which are fed and read alike. Top-k is inside."""

from vxcode_onnx.detector.description import Boxes, Columns, Description, Input
from vxcode_onnx.detector.families.evidence import input_names, is_size_fixed, output_shapes
from vxcode_onnx.runtime.model import Model


def candidates(model: Model) -> list[str]:
    fits = {"labels", "boxes", "scores"} <= output_shapes(model).keys()
    return ["rt-detr"] if fits and "orig_target_sizes" in input_names(model) else []


def _describe(model: Model) -> Description:
    return Description(
        family="rt-detr",
        input=Input(
            resize="stretch",
            color="rgb",
            divide_by=255,
            size_wh=None if is_size_fixed(model) else (640, 640),
            antialias=True,
            extras={"orig_target_sizes": "size-wh"},
        ),
        boxes=Boxes(output="boxes", format="xyxy", units="pixels"),
        scores=Columns(output="scores"),
        class_ids=Columns(output="labels"),
    )


FAMILIES = {"rt-detr": _describe, "d-fine": _describe}
