"""The models and the seeded samples of detections that the benchmarks share."""

import json
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import vxcode_onnx as vx
from vxcode_onnx.arrays import Pixels
from vxcode_onnx.files import staged

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("VXCODE_DATA", ROOT.parent / "shared" / "data"))
OUT = Path(os.environ.get("VXCODE_BENCH_OUT", ROOT / "benchmarks" / "out"))
PHOTOS = DATA / "coco" / "images"

MODELS: dict[str, tuple[Path, dict[str, Any]]] = {
    "detr-480": (ROOT / "models" / "detr.onnx", {"size": 480}),
    "detr-800": (ROOT / "models" / "detr.onnx", {"size": 800}),
    "yolox-nano": (DATA / "models" / "yolox_nano.onnx", {"family": "yolox"}),
}
# The tests' reference cases lie in these photos, so they count as seen in development.
_SEEN = {5001, 25560, 25603, 385029, 386912, 522713, 560256}
_HELD_OUT_PHOTOS = 50


@dataclass(frozen=True)
class Case:
    model: str
    photo: str
    index: int  # in the list that `detect` gives

    def __str__(self) -> str:
        return f"{self.model}-{Path(self.photo).stem}-{self.index}"

    def load(self, detector: vx.Detector) -> tuple[Pixels, vx.Detection]:
        image = vx.read_image(PHOTOS / self.photo)
        return image, detector.detect(image)[self.index]


def open_model(name: str, **options: Any) -> vx.Detector:
    path, settings = MODELS[name]
    return vx.Detector(path, **settings, **options)


def sample(model: str, count: int, held_out: bool = True) -> list[Case]:
    """Detections drawn uniformly, from the held-out photos or from the development photos."""
    photos = sorted(path.name for path in PHOTOS.glob("*.jpg"))
    unseen = [name for name in photos if int(Path(name).stem) not in _SEEN]
    kept_back = set(random.Random(0).sample(unseen, _HELD_OUT_PHOTOS))
    record = OUT / f"detections-{model}.json"
    if not record.exists():
        detector = open_model(model, device="cpu")
        write_json(record, {name: len(detector.detect(PHOTOS / name)) for name in photos})
    counts = json.loads(record.read_text())
    cases = [
        Case(model, name, index)
        for name in photos
        if (name in kept_back) == held_out
        for index in range(counts[name])
    ]
    random.Random(0).shuffle(cases)
    return cases[:count]


def write_json(path: Path, content: object) -> None:
    with staged(path) as scratch:
        scratch.write_text(json.dumps(content))
