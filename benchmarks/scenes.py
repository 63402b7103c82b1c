"""Faster R-CNN weights for checks: a small model trained on generated scenes, and random ones."""

import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch

from vxcode_onnx.arrays import Pixels
from vxcode_onnx_exporters.faster_rcnn_weights import build

SIDE = 128
LABELS = ("disc", "square")


def scene(
    rng: np.random.Generator, side: int = SIDE, radii: tuple[int, int] = (14, 26)
) -> tuple[Pixels, list[int], int]:
    """One bright shape on a blotchy ground: the image, the shape's box and its class id."""
    image = cv2.resize(rng.integers(0, 130, (6, 6, 3), np.uint8), (side, side))
    radius, class_id = int(rng.integers(*radii)), int(rng.integers(1, 3))
    x, y = rng.integers(radius, side - radius, 2).tolist()
    box, colour = (
        [x - radius, y - radius, x + radius, y + radius],
        rng.integers(150, 256, 3).tolist(),
    )
    if class_id == 1:
        cv2.circle(image, (x, y), radius, colour, -1)
    else:
        cv2.rectangle(image, box[:2], box[2:], colour, -1)
    return np.asarray(image), box, class_id


def random_weights(architecture: str, classes: int) -> Any:
    """Weights that keep activations near 1, so that proposals differ from each other."""
    torch.manual_seed(0)
    model = build(architecture, classes)
    for name, weights in model.state_dict().items():
        if name.endswith("bn3.weight"):
            weights *= 0.2
        elif name.startswith("rpn.head.") and name.endswith("weight"):
            weights *= 3
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model.backbone(torch.randn(2, 3, 128, 128))
    return model.state_dict()


def train(destination: Path, steps: int = 80) -> None:
    """Save the state dict of a ResNet-18-FPN, whose ImageNet backbone stays frozen."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = build("resnet18", len(LABELS) + 1)
    pretrained = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
    model.backbone.body.load_state_dict(pretrained.state_dict())
    model.backbone.body.requires_grad_(False)
    model.transform.min_size, model.transform.max_size = (SIDE,), SIDE
    model.roi_heads.fg_bg_sampler.batch_size_per_image = 24
    model.rpn._pre_nms_top_n["training"] = model.rpn._post_nms_top_n["training"] = 200

    optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-4, total_steps=steps)
    for _ in range(steps):
        scenes = [scene(rng) for _ in range(2)]
        images = [torch.tensor(image).permute(2, 0, 1) / 255 for image, _, _ in scenes]
        truths = [
            {"boxes": torch.tensor([box]).float(), "labels": torch.tensor([class_id])}
            for _, box, class_id in scenes
        ]
        optimiser.zero_grad()
        sum(model(images, truths).values()).backward()  # type: ignore[union-attr]
        optimiser.step()
        schedule.step()
    torch.save(model.state_dict(), destination)


if __name__ == "__main__":
    if sys.argv[1] == "--random":
        torch.save(random_weights("resnet50", 91), sys.argv[2])
    else:
        train(Path(sys.argv[1]))
