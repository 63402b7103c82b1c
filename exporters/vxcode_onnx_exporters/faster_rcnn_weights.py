"""Rebuild a torchvision Faster R-CNN from its weights."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from vxcode_onnx.errors import VxcodeError, one_line

# torchvision's builders, which have published COCO weights.
_PUBLISHED = {
    "resnet50": "fasterrcnn_resnet50_fpn",
    "resnet50-v2": "fasterrcnn_resnet50_fpn_v2",
    "mobilenet": "fasterrcnn_mobilenet_v3_large_fpn",
    "mobilenet-320": "fasterrcnn_mobilenet_v3_large_320_fpn",
}
_ARCHITECTURES = (*_PUBLISHED, "resnet18", "resnet34", "resnet101")
_CLASSIFIER = "roi_heads.box_predictor.cls_score.weight"


@dataclass(frozen=True)
class Recipe:
    """A state dict doesn't record image sizes, anchor sizes, class names or batch norm's eps."""

    weights: Path | None = None
    architecture: str | None = None
    labels: Path | None = None
    min_size: int | None = None
    max_size: int | None = None
    anchor_sizes: tuple[int, ...] | None = None
    eps: float | None = None


def load_faster_rcnn(recipe: Recipe) -> tuple[Any, tuple[str, ...]]:
    """The model, and its class names with the background first."""
    if recipe.architecture not in (None, *_ARCHITECTURES):
        raise VxcodeError(f"architecture must be one of {', '.join(_ARCHITECTURES)}")
    if recipe.weights is None:
        model, labels = _published(recipe.architecture or "resnet50")
    else:
        state = _read_state(recipe.weights)
        model, labels = _restore(state, recipe.architecture or _architecture_of(state)), ()
    if recipe.labels:
        labels = _read_labels(recipe.labels, model.roi_heads.box_predictor.cls_score.out_features)
    if recipe.anchor_sizes:
        if len(model.rpn.anchor_generator.sizes) != len(recipe.anchor_sizes):
            raise VxcodeError("anchor sizes can be set for ResNets only")
        sizes = tuple((size,) for size in recipe.anchor_sizes)
        model.rpn.anchor_generator = AnchorGenerator(
            sizes, model.rpn.anchor_generator.aspect_ratios
        )
    for module in model.modules() if recipe.eps is not None else ():
        if "BatchNorm" in type(module).__name__:
            module.eps = recipe.eps
    transform = model.transform
    transform.min_size = transform.min_size if recipe.min_size is None else (recipe.min_size,)
    transform.max_size = transform.max_size if recipe.max_size is None else recipe.max_size
    return model.eval(), labels


def build(architecture: str, classes: int) -> Any:
    """With random weights."""
    if architecture in _PUBLISHED:
        builder = getattr(detection, _PUBLISHED[architecture])
        return builder(weights=None, weights_backbone=None, num_classes=classes)
    return detection.FasterRCNN(
        resnet_fpn_backbone(backbone_name=architecture, weights=None), classes
    )


def _published(architecture: str) -> tuple[Any, tuple[str, ...]]:
    if architecture not in _PUBLISHED:
        raise VxcodeError(f"torchvision publishes no {architecture} weights; pass --weights")
    from torchvision.models import get_model_weights

    weights = get_model_weights(_PUBLISHED[architecture]).DEFAULT
    try:
        model = getattr(detection, _PUBLISHED[architecture])(weights=weights)
    except OSError as error:
        raise VxcodeError(f"cannot download {weights.url}: {one_line(error)}") from None
    return model, tuple(weights.meta["categories"])


def _read_state(path: Path) -> dict[str, Any]:
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise VxcodeError(
            f"{str(path)!r} is no plain checkpoint, and pickled code is never run; "
            "save one with torch.save(model.state_dict(), FILE)"
        ) from None
    except Exception as error:
        raise VxcodeError(f"cannot read weights {str(path)!r}: {one_line(error)}") from None
    # Training scripts nest the weights beside the optimiser's, and wrappers prefix their names.
    for state in [content, *content.values()] if isinstance(content, dict) else []:
        for key in state if isinstance(state, dict) else ():
            if str(key).endswith(_CLASSIFIER):
                prefix = key.removesuffix(_CLASSIFIER)
                return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
    raise VxcodeError(f"{str(path)!r} holds no torchvision Faster R-CNN")


def _architecture_of(state: dict[str, Any]) -> str:
    blocks = {m[1] for key in state if (m := re.match(r"backbone\.body\.layer3\.(\d+)\.", key))}
    if not blocks:
        raise VxcodeError(
            "these weights don't show their architecture; "
            "pass --architecture mobilenet or --architecture mobilenet-320"
        )
    if "rpn.head.conv.1.0.weight" in state:
        return "resnet50-v2"
    if "backbone.body.layer1.0.conv3.weight" in state:
        return "resnet101" if len(blocks) > 6 else "resnet50"
    return "resnet34" if len(blocks) > 2 else "resnet18"


def _restore(state: dict[str, Any], architecture: str) -> Any:
    model = build(architecture, len(state[_CLASSIFIER]))
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise VxcodeError(
            f"the weights aren't a {architecture}'s: {one_line(error, 200)}"
        ) from None
    return model


def _read_labels(path: Path, classes: int) -> tuple[str, ...]:
    try:
        names = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise VxcodeError(f"cannot read labels {str(path)!r}: {one_line(error)}") from None
    if len(names) not in (classes, classes - 1):
        raise VxcodeError(f"{str(path)!r} has {len(names)} names for {classes - 1} classes")
    return ("background", *names)[-classes:]
