"""RF-DETR, whose output `labels` holds logits."""

import json

from msgspec.structs import replace

from vxcode_onnx.detector.coco import COCO_LABELS_BY_ID
from vxcode_onnx.detector.description import Boxes, Classes, Description
from vxcode_onnx.detector.families.evidence import IMAGENET, labels_by_id, output_shapes
from vxcode_onnx.runtime.model import Model


def candidates(model: Model) -> list[str]:
    shapes = output_shapes(model)
    return ["rf-detr"] if "dets" in shapes and len(shapes.get("labels", ())) == 3 else []


def _describe(model: Model) -> Description:
    spec = replace(IMAGENET, resize="stretch")
    columns = output_shapes(model)["labels"][-1] or 0
    labels = COCO_LABELS_BY_ID if columns == len(COCO_LABELS_BY_ID) else ()
    if embedded := json.loads(model.metadata.get("rfdetr_inference", "null")):
        mean, std = tuple(embedded["means"]), tuple(embedded["stds"])
        spec = replace(spec, mean=mean, std=std, antialias=embedded.get("resize_antialias", False))
        labels = labels_by_id(embedded["class_id_to_name"], columns)
    return Description(
        family="rf-detr",
        input=spec,
        boxes=Boxes(output="dets", format="cxcywh", units="relative"),
        classes=Classes(output="labels", activation="sigmoid"),
        labels=labels,
    )


FAMILIES = {"rf-detr": _describe}
