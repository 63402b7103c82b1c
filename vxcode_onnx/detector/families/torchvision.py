"""Stock torchvision exports, and their look-alike in the ONNX Model Zoo. NMS is inside."""

import struct

from msgspec.structs import replace

from vxcode_onnx.detector.description import Boxes, Columns, Description, Input
from vxcode_onnx.detector.families.evidence import IMAGENET
from vxcode_onnx.runtime.model import Model

_INSIDE_MEANS = (IMAGENET.mean, (0.48235, 0.45882, 0.40784), (0.5, 0.5, 0.5))  # SSD, SSDlite


def _roles(model: Model) -> tuple[int, int] | None:
    """The positions of the scores and the labels. Names and order vary; types don't."""
    kinds = [spec.dtype.kind for spec in model.outputs[:3]]
    ranks = [len(spec.shape) for spec in model.outputs[:3]]
    if ranks != [2, 1, 1] or sorted(kinds[1:]) != ["f", "i"] or len(model.inputs) > 1:
        return None
    return kinds.index("f", 1), kinds.index("i")


def candidates(model: Model) -> list[str]:
    if _roles(model) is None:
        return []
    # torchvision's own transform is in the graph, so the graph shows that it takes 0 to 1.
    normalises = any(model.contains(struct.pack("<3f", *mean)) for mean in _INSIDE_MEANS)
    return ["torchvision"] if normalises else list(FAMILIES)


def _stock(model: Model) -> Description:
    if (roles := _roles(model)) is None:
        raise ValueError("expected unbatched boxes, then labels and scores")
    return Description(
        family="torchvision",
        input=Input(resize="none", color="rgb", divide_by=255, longest_side=2048),
        boxes=Boxes(format="xyxy", units="pixels"),
        scores=Columns(output=roles[0]),
        class_ids=Columns(output=roles[1]),
        batch_axis=False,
    )


def _model_zoo(model: Model) -> Description:
    spec = Input(
        resize="shortest-side",
        color="bgr",
        mean=(102.9801, 115.9465, 122.7717),
        pad_to_multiple=32,
        pad_value="mean",
        antialias=True,
    )
    return replace(_stock(model), family="zoo-faster-rcnn", input=spec)


FAMILIES = {"torchvision": _stock, "zoo-faster-rcnn": _model_zoo}
