"""The detections of the paper's experiments, and each method's figures for them."""

import functools
import io
import random
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cases import DATA, MODELS, OUT, PHOTOS, remembered

import vxcode_onnx as vx
from vxcode_onnx.arrays import Floats, Pixels
from vxcode_onnx.detector.matching import iou
from vxcode_onnx.files import replace_file
from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.methods.drise import MASK_SQUARES, drise, random_masks
from vxcode_onnx.metrics.curves import order_curve
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.settings import MODES, Settings
from vxcode_onnx.truth.objects import Truth
from vxcode_onnx.truth.verdicts import sort_out

Case = tuple[str, int]  # a photo, and a position in `detect`'s list
Figures = dict[str, Any]
SEARCHES: dict[str, dict[str, Any]] = {
    "fast": {},
    "fast-250": {"budget": 250},
    "r1": {"search": "exact"},
    "r2": {"r": 2},
    "r3": {"r": 3},
    "r2-neither": {"r": 2, "top_l": 4096, "gamma": 1},
    "r2-top-l": {"r": 2, "gamma": 1},
    "r2-restricted": {"r": 2, "top_l": 4096},
}
WAYS = [*SEARCHES, "drise"]
REWARDS = ("box-class", "box-position", "class")
_BESIDE_DRISE = ("drise", "fast-250")  # the ways that run only in its photos
_CONFIDENT = 0.7


@dataclass(frozen=True)
class Protocol:
    model: str
    size: int | None
    device: str
    detections: int
    grid: int | None
    drise_images: int | None

    @functools.cached_property
    def detector(self) -> vx.Detector:
        if self.model == "detr":
            return vx.Detector(MODELS["detr-800"][0], size=self.size, device=self.device)
        path, options = MODELS.get(self.model, (self.model, {}))
        return vx.Detector(path, **options, size=self.size, device=self.device)

    @functools.cached_property
    def sample(self) -> list[Case]:
        """A larger sample begins with a smaller one."""
        photos = sorted(path.name for path in PHOTOS.glob("*.jpg"))
        counts = remembered(
            f"{self._folder}/detections",
            lambda: {name: len(self.detector.detect(PHOTOS / name, _CONFIDENT)) for name in photos},
        )
        cases = [(name, index) for name in photos for index in range(counts[name])]
        random.Random(1).shuffle(cases)
        return cases[: self.detections]

    def cases(self, way: str) -> list[Case]:
        """D-RISE pays by the photo, so it gets those that hold most of the sample."""
        photos = dict(Counter(photo for photo, _ in self.sample).most_common(self.drise_images))
        return [case for case in self.sample if way not in _BESIDE_DRISE or case[0] in photos]

    def figures(self, way: str, reward: str = "box-class") -> dict[Case, Figures]:
        return {case: self._figures_of(way, reward, case) for case in self.cases(way)}

    def on_the_other_curve(self, way: str, reward: str, case: Case) -> dict[str, float]:
        """For each mode of a search, the AUC of its order in the other mode."""

        def measure() -> dict[str, float]:
            searched = self._figures_of(way, reward, case)
            image, detection = self._load(case)
            stage = Stage(self.detector, image, Settings(reward=reward))
            target, areas = stage.target(detection), {}
            for mode, other in (MODES, MODES[::-1]):
                layout = stage.layout(target, d=searched[mode]["grid"])
                game = CellGame(stage.board([target], layout.grid), 0, other)
                game.adopt(searched[mode]["order"])
                areas[mode] = order_curve(game, layout).auc
            return areas

        areas: dict[str, float] = remembered(f"{self._name(way, reward, case)}-other", measure)
        return areas

    @property
    def _folder(self) -> str:
        name = self.model.rpartition("/")[2]
        return f"paper/{name}-{self.size or 'own-size'}-{self.device}"

    def _name(self, way: str, reward: str, case: Case) -> str:
        grid = self.grid if way in SEARCHES else None
        return f"{self._folder}/{way}-{reward}-{grid or 'auto'}-{Path(case[0]).stem}-{case[1]}"

    def _figures_of(self, way: str, reward: str, case: Case) -> Figures:
        measure = self._drise if way == "drise" else functools.partial(self._search, way)
        figures: Figures = remembered(self._name(way, reward, case), lambda: measure(reward, case))
        return figures

    def _matches(self, photo: str) -> list[tuple[vx.Detection, str, list[Truth]]]:
        """Each detection, its kind, and the object that it took, if any."""
        detections, truth = (
            self.detector.detect(PHOTOS / photo, _CONFIDENT),
            _annotations().of(photo),
        )
        kinds = sort_out(detections, truth)[0]
        return [
            (detection, kind, [] if found is None else [truth.objects[found]])
            for detection, (kind, found) in zip(detections, kinds, strict=True)
        ]

    def _load(self, case: Case) -> tuple[Pixels, vx.Detection]:
        image = vx.read_image(PHOTOS / case[0])
        return image, self.detector.detect(image, _CONFIDENT)[case[1]]

    def _search(self, way: str, reward: str, case: Case) -> Figures:
        image, target = self._load(case)
        vx.explain(self.detector, image, target, steps=1, budget=4, grid=self.grid)  # compiles
        started = time.perf_counter()
        options = {"reward": reward, "grid": self.grid, **SEARCHES[way]}
        results = vx.explain(self.detector, image, target, "both", **options)
        figures: Figures = {"seconds": time.perf_counter() - started}
        _, kind, objects = self._matches(case[0])[case[1]]
        for result in results:
            verdict = result.judged(kind, objects).truth
            figures[result.mode] = asdict(verdict) if verdict else {}
            figures[result.mode] |= {
                name: getattr(result, name)
                for name in ("auc", "search_auc", "passes", "grid", "order")
            }
        return figures

    def truth_iou(self, case: Case) -> float:
        """Of the detection, with the object that it was matched to."""

        def measure() -> list[float]:
            return [
                iou(detection.box, objects[0].box) if objects else 0
                for detection, _, objects in self._matches(case[0])
            ]

        return float(remembered(f"{self._folder}/ious-{Path(case[0]).stem}", measure)[case[1]])

    def _drise(self, reward: str, case: Case) -> Figures:
        if not self._maps_file(case).exists():
            self._make_maps([other for other in self.sample if other[0] == case[0]])
        image, target = self._load(case)
        with np.load(self._maps_file(case)) as maps:
            heat, seconds = maps[reward], float(maps["seconds"])
        truth = _annotations().of(case[0])
        scores = vx.score(self.detector, image, target, heat, truth, reward=reward)
        shared = (asdict(scores.truth) if scores.truth else {}) | {"passes": Settings().masks / 2}
        return {"seconds": seconds} | {
            mode: shared | {"auc": getattr(scores, mode).auc} for mode in MODES
        }

    def _make_maps(self, cases: list[Case]) -> None:
        """One set of passes serves a photo's detections, under the rewards of every table."""
        loaded, settings = [self._load(case) for case in cases], Settings()
        stage = Stage(self.detector, loaded[0][0], settings)
        targets = [stage.target(detection) for _, detection in loaded]
        scorer = stage.scorer(targets)
        kinds = [Reward(Settings(reward=name).reward_kind) for name in REWARDS]

        def read(outputs: Outputs) -> Floats:
            proposals = scorer.decoder.decode(outputs, stage.frame)
            return np.array([kind(proposals, t.parts[0])[0] for kind in kinds for t in targets])

        started = time.perf_counter()
        masks = random_masks(stage.frame.size_wh, settings.masks, MASK_SQUARES, settings.seed)
        maps = drise(functools.partial(scorer.passes.run, read=read), masks)
        seconds = time.perf_counter() - started
        for number, case in enumerate(cases):
            content, each = io.BytesIO(), maps[number :: len(cases)]
            np.savez(content, seconds=seconds, **dict(zip(REWARDS, each, strict=True)))
            replace_file(self._maps_file(case), content.getvalue())

    def _maps_file(self, case: Case) -> Path:
        return OUT / self._folder / f"drise-maps-{Path(case[0]).stem}-{case[1]}.npz"


@functools.cache
def _annotations() -> vx.Annotations:
    return vx.Annotations(DATA / "coco" / "instances.json")
