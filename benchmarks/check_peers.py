"""Check the Ultralytics and RF-DETR families against real exports with random weights.

These libraries clash with our dependencies, so the tests can't have them. docs/models.md says
how to run this.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

import vxcode_onnx as vx
from vxcode_onnx.arrays import Pixels
from vxcode_onnx.cli.demo import PHOTO

_ULTRALYTICS: list[tuple[str, dict[str, Any]]] = [
    ("yolov8n", {}),
    ("yolo11n", {"dynamic": True}),
    ("yolo11n", {"nms": True}),
    ("yolo11n", {"batch": 8}),
    ("yolo26n", {"nms": False}),
    ("yolo11n-seg", {}),
    ("yolo11n-pose", {}),
    ("rtdetr-l", {}),
]


def _enliven(model: Any, images: Any) -> None:
    """Fresh weights give every box the same score, which would compare equal by accident."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    for name, weights in model.named_parameters():
        if "cv3" in name and name.endswith(".2.bias"):
            weights.data.fill_(-2)
        elif "cv2" in name and name.endswith(".2.bias"):
            weights.data.fill_(3)  # boxes with an area
    with torch.no_grad():
        model.train()(images)
    model.eval()


def _compare(name: str, path: object, image: Pixels, box: Any, score: float, label: str) -> bool:
    detector = vx.Detector(str(path), device="cpu")
    found = detector.detect(image, threshold=0.001)[0]
    result = vx.explain(detector, image, found, "deletion", grid=2, reach=1)
    error = np.abs(np.clip(box, 0, np.tile(image.shape[1::-1], 2)) - found.box).max()
    agrees = error < 1 and abs(score - found.score) < 2e-3 and label == found.label
    agrees = agrees and abs((result.rewards or [0])[0] - 1) < 1e-3
    print(
        f"{'ok   ' if agrees else 'WRONG'} {name}: read as {detector.description.family}, "
        f"box off by {error:.2f} px, score {found.score:.4f} against {score:.4f}"
    )
    return bool(agrees)


def ultralytics(image: Pixels) -> list[bool]:
    os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    os.environ["YOLO_CONFIG_DIR"] = str(Path.cwd())
    from ultralytics import RTDETR, YOLO

    letterboxed = np.pad(
        cv2.resize(image, (160, 100)), [(30, 30), (0, 0), (0, 0)], constant_values=114
    )
    like_inputs, verdicts = [letterboxed, cv2.resize(image, (160, 160))], []
    for name, options in _ULTRALYTICS:
        torch.manual_seed(0)
        kind = RTDETR if name.startswith("rtdetr") else YOLO
        model = kind(f"{name}.yaml")
        _enliven(model.model, torch.tensor(np.stack(like_inputs)).permute(0, 3, 1, 2) / 255)
        path = model.export(format="onnx", imgsz=160, simplify=False, **options)
        batch = [image[..., ::-1].copy()] * options.get("batch", 1)
        exported = kind(path) if kind is RTDETR else kind(path, task=model.task)
        theirs = exported.predict(batch, conf=0.001, imgsz=160, rect=False, device="cpu")[0]
        boxes = theirs.boxes.data.numpy()
        *box, score, class_id = boxes[(boxes[:, 2:4] > boxes[:, :2]).all(axis=1)][0]
        verdicts.append(
            _compare(f"{name} {options}", path, image, box, score, theirs.names[int(class_id)])
        )
    return verdicts


def rf_detr(image: Pixels) -> list[bool]:
    from rfdetr import RFDETRNano

    torch.manual_seed(0)
    model = RFDETRNano(
        pretrain_weights=None, device="cpu", resolution=192, num_queries=20, num_select=20
    )
    # RF-DETR resizes in floats. Random weights amplify the rounding, so leave nothing to round.
    image = np.asarray(cv2.resize(image, (192, 192)), np.uint8).repeat(2, axis=1)
    theirs = model.predict(image, threshold=0)
    model.export(output_dir="rf-detr", verbose=False)
    best = int(theirs.confidence.argmax())
    path, label = next(Path("rf-detr").glob("*.onnx")), str(theirs.data["class_name"][best])
    return [
        _compare("RF-DETR nano", path, image, theirs.xyxy[best], theirs.confidence[best], label)
    ]


if __name__ == "__main__":
    checks = {"ultralytics": ultralytics, "rf-detr": rf_detr}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        photo = vx.read_image(PHOTO)[:375]  # resizes to whole pixels, so rounding can't differ
        verdicts = [verdict for name in sys.argv[1:] or checks for verdict in checks[name](photo)]
        sys.exit(not all(verdicts))
