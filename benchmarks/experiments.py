"""The detections of the paper's experiments, and each method's figures for them."""

import functools
import random
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cases import DATA, MODELS, PHOTOS, remembered

import vxcode_onnx as vx
from vxcode_onnx.detector.matching import iou
from vxcode_onnx.truth.verdicts import sort_out

Figures = dict[str, Any]
WAYS: dict[str, dict[str, Any]] = {
    "fast": {},
    "r1": {"search": "exact"},
    "r2": {"r": 2},
    "r3": {"r": 3},
    "r2-neither": {"r": 2, "top_l": 4096, "gamma": 1},
    "r2-top-l": {"r": 2, "gamma": 1},
    "r2-restricted": {"r": 2, "top_l": 4096},
    "occlusion": {"method": "occlusion"},
    "drise": {"method": "drise"},
}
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
    def sample(self) -> list[tuple[str, int]]:
        """Photos and positions in `detect`'s list. A larger sample begins with a smaller one."""
        photos = sorted(path.name for path in PHOTOS.glob("*.jpg"))
        counts = remembered(
            f"{self._folder}/detections",
            lambda: {name: len(self.detector.detect(PHOTOS / name, _CONFIDENT)) for name in photos},
        )
        cases = [(name, index) for name in photos for index in range(counts[name])]
        random.Random(1).shuffle(cases)
        return cases[: self.detections]

    def figures(self, way: str, reward: str = "box-class") -> dict[tuple[str, int], Figures]:
        """For each detection that the way runs on."""
        if way != "drise":
            return {
                case: self._measured(way, reward, case[0], [case[1]])[0] for case in self.sample
            }
        found: dict[tuple[str, int], Figures] = {}
        for photo in list(dict.fromkeys(name for name, _ in self.sample))[: self.drise_images]:
            indices = sorted(index for name, index in self.sample if name == photo)
            each = self._measured(way, reward, photo, indices)
            found |= {(photo, index): one for index, one in zip(indices, each, strict=True)}
        return found

    @property
    def _folder(self) -> str:
        name = self.model.rpartition("/")[2]
        return f"paper/{name}-{self.size or 'own-size'}-{self.device}"

    def _measured(self, way: str, reward: str, photo: str, indices: Sequence[int]) -> list[Figures]:
        grid = None if way == "drise" else self.grid
        name = "-".join(map(str, [way, reward, grid or "auto", photo[:-4], *indices]))
        measure = functools.partial(self._measure, photo, indices, reward, grid=grid, **WAYS[way])
        figures: list[Figures] = remembered(f"{self._folder}/{name}", measure)
        return figures

    def _measure(
        self, photo: str, indices: Sequence[int], reward: str, **options: Any
    ) -> list[Figures]:
        detector, image = self.detector, vx.read_image(PHOTOS / photo)
        detections, truth = detector.detect(image, _CONFIDENT), _annotations().of(photo)
        kinds, targets = sort_out(detections, truth)[0], [detections[index] for index in indices]
        vx.explain(detector, image, targets[0], steps=1, budget=4)  # compiling isn't timed
        started = time.perf_counter()
        results = vx.explain_many(detector, image, targets, reward=reward, **options)
        seconds = time.perf_counter() - started
        if options.get("method") == "drise":
            # Its heat map alone, for one detection: the curves only score it.
            seconds *= results[0].settings["masks"] / sum(result.passes for result in results)

        figures = []
        for number, index in enumerate(indices):
            kind, found = kinds[index]
            objects = [] if found is None else [truth.objects[found]]
            one: Figures = {"seconds": seconds, "score": detections[index].score}
            one["truth_iou"] = max(
                (iou(detections[index].box, each.box) for each in objects), default=0
            )
            for result in results[2 * number : 2 * number + 2]:
                verdict = result.judged(kind, objects).truth
                one[result.mode] = {"auc": result.auc, "passes": result.passes, "grid": result.grid}
                one[result.mode] |= asdict(verdict) if verdict else {}
                if result.order and self._wants_other_curve(photo):
                    scores = vx.score(detector, image, detections[index], result, reward=reward)
                    other = scores.deletion if result.mode == "insertion" else scores.insertion
                    one[result.mode]["other_curve"] = other.auc
            figures.append(one)
        return figures

    def _wants_other_curve(self, photo: str) -> bool:
        """It is for the comparison with D-RISE."""
        return photo in list(dict.fromkeys(name for name, _ in self.sample))[: self.drise_images]


@functools.cache
def _annotations() -> vx.Annotations:
    return vx.Annotations(DATA / "coco" / "instances.json")
