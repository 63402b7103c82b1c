"""Sec. 4.4 in small: only shapes with a marker beside them are annotated, so the model needs it."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cases import OUT, remembered, table
from scenes import LABELS, scene
from torch import nn
from torch.nn import functional

import vxcode_onnx as vx
from vxcode_onnx.arrays import Pixels
from vxcode_onnx.files import staged
from vxcode_onnx.game.grid import relative
from vxcode_onnx.metrics.intervals import estimate

_STRIDE, _STEPS, _BATCH = 8, 700, 16
_MARKED = 0.7
_FIRST = 10  # cells


def marked_scene(
    rng: np.random.Generator, size: int, has_marker: bool
) -> tuple[Pixels, list[int], int, list[int]]:
    """The image, the shape's box and class, and the place of the marker, up and to the right."""
    side, gap = size // 12, size // 12
    while True:
        image, box, class_id = scene(rng, size, (size // 12, size // 7))
        marker = [box[2] + gap, box[1] - gap - side, box[2] + gap + side, box[1] - gap]
        if marker[1] >= 0 and marker[2] <= size:
            break
    if has_marker:
        image[marker[1] : marker[3], marker[0] : marker[2]] = (255, 0, 0)
    return image, box, class_id - 1, marker


class Network(nn.Module):  # type: ignore[misc]
    """A box at every eighth pixel, in Xplique's layout."""

    def __init__(self, size: int) -> None:
        super().__init__()
        layers, channels = [], 3
        spread = max(size // 96, 1)
        for width, stride, dilation in [
            (12, 2, 1),
            (24, 2, 1),
            (32, 2, 1),
            (32, 1, spread),
            (32, 1, 2 * spread),
            (32, 1, 2 * spread),
        ]:
            layers += [
                nn.Conv2d(channels, width, 3, stride, dilation, dilation),
                nn.BatchNorm2d(width),
                nn.ReLU(),
            ]
            channels = width
        self.layers = nn.Sequential(*layers, nn.Conv2d(channels, 5 + len(LABELS), 1))
        places = (torch.arange(-(-size // _STRIDE)) + 0.5) * _STRIDE
        self.centres = torch.cartesian_prod(places, places).flip(1)

    def logits(self, images: Any) -> tuple[Any, Any, Any]:
        raw = self.layers(images / 255).flatten(2).transpose(1, 2)
        reach = raw[..., :4] * _STRIDE + _STRIDE
        boxes = torch.cat([self.centres - reach[..., :2], self.centres + reach[..., 2:]], dim=2)
        return boxes, raw[..., 4:5] - 3, raw[..., 5:]

    def forward(self, images: Any) -> Any:
        boxes, objectness, classes = self.logits(images)
        return torch.cat([boxes, objectness.sigmoid(), classes.softmax(2)], dim=2)


def train(path: Path, size: int) -> None:
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), Network(size)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=_STEPS)
    for _ in range(_STEPS):
        marked = rng.random(_BATCH) < _MARKED
        scenes = zip(*(marked_scene(rng, size, each) for each in marked), strict=True)
        images, truths, class_ids, _ = (torch.tensor(np.array(each)) for each in scenes)
        boxes, objectness, classes = network.logits(images.permute(0, 3, 1, 2))
        middles = (truths[:, None, :2] + truths[:, None, 2:]) / 2
        is_object = ((network.centres - middles).abs().amax(2) <= _STRIDE) & torch.tensor(marked)[
            :, None
        ]
        owners = is_object.nonzero()[:, 0]
        loss = 20 * functional.binary_cross_entropy_with_logits(
            objectness[..., 0], is_object.float()
        )
        loss += functional.l1_loss(boxes[is_object], truths[owners].float()) / _STRIDE
        loss += functional.cross_entropy(classes[is_object], class_ids[owners])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    with staged(path) as scratch:
        torch.onnx.export(network.eval(), (torch.zeros(1, 3, size, size),), scratch, dynamo=False)


def experiment(detections: int, size: int, device: str) -> str:
    path = OUT / f"biased-{size}.onnx"
    if not path.exists():
        train(path, size)
    detector = vx.Detector(path, family="xplique", device=device)

    def seeded(seed: int, has_marker: bool = True) -> tuple[Pixels, list[int], int, list[int]]:
        return marked_scene(np.random.default_rng(1000 + seed), size, has_marker)

    def measure(seed: int, **options: Any) -> dict[str, Any]:
        image, box, _, marker = seeded(seed)
        results = vx.explain(detector, image, detector.detect(image)[0], "both", **options)
        figures: dict[str, Any] = {result.mode: result.auc for result in results}
        if order := results[0].order:
            for name, (x1, y1, x2, y2) in (("object", box), ("marker", marker)):
                cover = results[0].cells.cover(relative((x1, y1, x2, y2), (size, size)))
                figures[name] = next(
                    (k for k, cell in enumerate(order, 1) if cover[cell] > 0), 10**6
                )
        return figures

    found = [
        [s for s in range(detections) if detector.detect(seeded(s, m)[0])] for m in (True, False)
    ]
    rows = []
    ways: dict[str, dict[str, Any]] = {
        "fast": {},
        "exact": {"search": "exact"},
        "drise": {"method": "drise"},
    }
    for way, options in ways.items():
        runs = [
            remembered(
                f"paper/biased-{size}-{device}/{way}-{seed}",
                functools.partial(measure, seed, **options),
            )
            for seed in found[0]
        ]
        areas = [
            estimate([run[mode] for run in runs], found[0]) for mode in ("insertion", "deletion")
        ]
        both = [max(run["object"], run["marker"]) for run in runs if "object" in run]
        firsts = (
            [f"{sum(k <= _FIRST for k in both)} of {len(both)}", np.median(both)]
            if both
            else ["", ""]
        )
        rows.append([way, *areas, *firsts])
    title = "Shapes found: {} with the marker, {} without".format(*map(len, found))
    header = [
        "",
        "Insertion ↑",
        "Deletion ↓",
        f"Both among the first {_FIRST}",
        "Median cells to both",
    ]
    return table(title, header, rows)
