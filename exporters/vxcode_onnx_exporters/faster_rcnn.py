"""Export a torchvision Faster R-CNN, with every proposal before the final NMS."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torchvision.models.detection.image_list import ImageList

from vxcode_onnx.detector.description import Boxes, Classes, Description, validated
from vxcode_onnx.detector.families.evidence import IMAGENET
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx_exporters.faster_rcnn_graph import AllProposals, pad_to_stride
from vxcode_onnx_exporters.faster_rcnn_weights import Recipe, load_faster_rcnn
from vxcode_onnx_exporters.tracing import export_checked

__all__ = ["Recipe", "export_faster_rcnn"]
_TOLERANCE = 1e-3


def export_faster_rcnn(recipe: Recipe, destination: Path) -> None:
    """Write one ONNX file with free batch, height and width, if it agrees with PyTorch."""
    model, labels = load_faster_rcnn(recipe)
    sides = {
        "shortest_side": model.transform.min_size[-1],
        "longest_side": model.transform.max_size,
    }
    description = Description(
        family="faster-rcnn",
        input=replace(IMAGENET, **sides),
        boxes=Boxes(output="boxes", format="xyxy", units="pixels", per_class=True),
        classes=Classes(output="probabilities", activation="none", background="first"),
        nms_iou=model.roi_heads.nms_thresh,
        labels=labels,
    )

    def agrees(outputs: Outputs, images: Any) -> bool:
        # Rounding may tip a tie in the proposal network's top-k or NMS.
        return share_matched(outputs, stock_proposals(model, images), max(images.shape)) >= 0.98

    names = ["images", "boxes", "probabilities"]
    checked = validated(description, "the export's settings")
    export_checked(AllProposals(model).eval(), names, checked, agrees, destination)


def stock_proposals(model: Any, images: Any) -> list[Outputs]:
    """For each normalised image, the boxes and probabilities that torchvision's own code gives."""
    sizes = [tuple(images.shape[-2:])] * len(images)
    heads, padded = model.roi_heads, pad_to_stride(images)
    with torch.no_grad():
        features = model.backbone(padded)
        regions, _ = model.rpn(ImageList(padded, sizes), features)
        logits, deltas = heads.box_predictor(
            heads.box_head(heads.box_roi_pool(features, regions, sizes))
        )
        boxes, counts = heads.box_coder.decode(deltas, regions), [len(r) for r in regions]
    pairs = zip(boxes.split(counts), logits.softmax(1).split(counts), strict=True)
    return [[boxes.numpy(), probabilities.numpy()] for boxes, probabilities in pairs]


def share_matched(outputs: Outputs, expected: list[Outputs], side: int) -> float:
    """The share of proposals, in any order, that agree within 1e-3; boxes as shares of `side`."""
    shares = []
    for boxes, probabilities, (true_boxes, true_probabilities) in zip(
        *outputs, expected, strict=True
    ):
        is_real = boxes.any(axis=(1, 2))
        boxes, probabilities = boxes[is_real], probabilities[is_real]
        nearest = np.abs(true_boxes[:, None, 1] - boxes[:, 1]).sum(axis=2).argmin(axis=1)
        box_errors = np.abs(boxes[nearest] - true_boxes).max(axis=(1, 2)) / side
        class_errors = np.abs(probabilities[nearest] - true_probabilities).max(axis=1)
        matched = np.sum(np.maximum(box_errors, class_errors) < _TOLERANCE)
        shares.append(matched / max(len(boxes), len(true_boxes)))
    return float(min(shares))
