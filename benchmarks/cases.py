"""The models and the seeded samples of detections that the benchmarks share."""

import json
import os
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import vxcode_onnx as vx
from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.preprocessing import Frame
from vxcode_onnx.detector.targets import Target
from vxcode_onnx.files import replace_file
from vxcode_onnx.game.cells import Board
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.game.scorer import Scorer
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.runtime.variants import Passes, Variants
from vxcode_onnx.settings import Settings

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("VXCODE_DATA", ROOT.parent / "shared" / "data"))
OUT = Path(os.environ.get("VXCODE_BENCH_OUT", ROOT / "benchmarks" / "out"))
PHOTOS = DATA / "coco" / "images"

MODELS: dict[str, tuple[Path, dict[str, Any]]] = {
    "detr-480": (ROOT / "models" / "detr.onnx", {"size": 480}),
    "detr-800": (ROOT / "models" / "detr.onnx", {"size": 800}),
    "yolox-nano": (DATA / "models" / "yolox_nano.onnx", {"family": "yolox"}),
    "faster-rcnn-800": (OUT / "faster-rcnn.onnx", {}),  # random weights, for timing only
}
TRAINED = list(MODELS)[:3]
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
        return image, (detector.detect(image) or detector.detect(image, 0.01))[self.index]


@dataclass(frozen=True)
class Setup:
    """A case laid out as `explain` lays it out, for benchmarks that go below the API."""

    detector: vx.Detector
    target: vx.Detection
    frame: Frame
    grid: Grid
    candidates: list[int]
    variants: Variants

    @staticmethod
    def of(case: Case, detector: vx.Detector) -> "Setup":
        image, target = case.load(detector)
        stage = Stage(detector, image, Settings())
        layout = stage.layout(stage.target(target))
        variants = stage.variants(layout.grid)
        return Setup(detector, target, stage.frame, layout.grid, layout.candidates, variants)

    def board(self, passes: Passes | None = None) -> Board:
        passes = passes or self.detector.engine.passes(self.variants)
        scorer = Scorer(
            passes, self.detector.decoder, self.frame, [Target((self.target,))], Reward()
        )
        return Board(scorer, self.grid.d, passes.batch_size)


def open_model(name: str, **options: Any) -> vx.Detector:
    path, settings = MODELS[name]
    return vx.Detector(path, **settings, **options)


def sample(model: str, count: int, held_out: bool = True) -> list[Case]:
    """Detections drawn uniformly, from the held-out photos or from the development photos."""
    photos = sorted(path.name for path in PHOTOS.glob("*.jpg"))
    unseen = [name for name in photos if int(Path(name).stem) not in _SEEN]
    kept_back = set(random.Random(0).sample(unseen, _HELD_OUT_PHOTOS))

    def count_detections() -> dict[str, int]:
        detector = open_model(model, device="cpu")
        return {name: len(detector.detect(PHOTOS / name)) for name in photos}

    counts = remembered(f"detections-{model}", count_detections)
    cases = [
        Case(model, name, index)
        for name in photos
        if (name in kept_back) == held_out
        for index in range(counts[name])
    ]
    random.Random(0).shuffle(cases)
    return cases[:count]


def remembered(name: str, measure: Callable[[], Any]) -> Any:
    """Measure once. A benchmark that is started again goes on where it stopped."""
    path = OUT / f"{name}.json"
    if not path.exists():
        print(f"measuring {name}", file=sys.stderr)
        write_json(path, measure())
    return json.loads(path.read_text())


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def write_json(path: Path, content: object) -> None:
    replace_file(path, json.dumps(content).encode())
