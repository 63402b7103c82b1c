"""What a worker does. Images and results travel with its tasks, so it shares no folder."""

import functools
import gc
import importlib.metadata
import io
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.missed import class_names
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.explaining import run_jobs
from vxcode_onnx.explainer.recorder import Job, Recorder
from vxcode_onnx.images import decode_image
from vxcode_onnx.results.explanation import Explanation
from vxcode_onnx.runs.selection import Choice, Selection
from vxcode_onnx.runtime.devices import spread
from vxcode_onnx.settings import Settings
from vxcode_onnx.truth.objects import ImageTruth, Truth

Result = TypeVar("Result")
Identity = dict[str, Any]
Wanted = dict[str, tuple[Choice, str]]  # targets and modes, by the name of the result's folder
Drawn = tuple[Explanation, dict[str, bytes]]  # with its pictures

_ONE_AT_A_TIME = threading.Lock()  # a Dask worker may have several threads, and has one model
local_number: int | None = None  # this process's place among the local workers


@dataclass(frozen=True)
class ModelSource:
    path: Path
    family: str | None = None
    spec: Path | None = None
    size: int | None = None
    device: str = "auto"
    threads: int | None = None
    token: str = ""  # new for each run, so that a worker that lives on reads the files afresh


@dataclass(frozen=True)
class Recipe:
    source: ModelSource
    selection: Selection
    settings: Settings
    identity: Identity


@dataclass(frozen=True)
class Photo:
    name: str
    content: bytes
    truth: ImageTruth | None

    def objects_of(self, choice: Choice) -> list[Truth]:
        return [self.truth.objects[index] for index in choice.objects] if self.truth else []


@dataclass(frozen=True)
class Failure:
    """One image's trouble. Any other ends the run."""

    reason: str


def identify(source: ModelSource, selection: Selection, truth: ImageTruth | None) -> Identity:
    """Also refuse class names that can't match, before any work."""
    with _ONE_AT_A_TIME:
        detector, identity = _load(source)
        if selection.labels or truth:
            blank = detector.propose(np.full((480, 640, 3), 127, np.uint8))
            selection.check(class_names(blank, detector.labels), truth)
    return identity


def survey(recipe: Recipe, photo: Photo) -> list[Choice] | Failure:
    def choose(detector: Detector, pixels: Pixels) -> list[Choice]:
        choices = recipe.selection.choose(detector, pixels, photo.truth)
        for choice in choices:
            for each in photo.objects_of(choice):
                each.mask((pixels.shape[1], pixels.shape[0]))  # a bad one shows before the search
        return choices

    return _attempt(recipe, photo, choose)


def explain(recipe: Recipe, photo: Photo, wanted: Wanted) -> dict[str, Drawn] | Failure:
    def files(detector: Detector, pixels: Pixels) -> dict[str, Drawn]:
        recorder = Recorder(detector, pixels, recipe.settings, None)
        stage, choices = recorder.stage, {choice.key: choice for choice, _ in wanted.values()}
        targets = {
            key: stage.target(recipe.selection.find_again(detector, pixels, choice))
            for key, choice in choices.items()
        }
        jobs = [
            Job(targets[c.key], mode, stage.layout(targets[c.key])) for c, mode in wanted.values()
        ]
        folders = {}
        for (name, (choice, _)), result in zip(
            wanted.items(), run_jobs(recorder, jobs), strict=True
        ):
            if choice.kind:
                result = result.judged(choice.kind, photo.objects_of(choice))
            # The full-size heat map is large and quick to make, so it is left to whoever saves.
            folders[name] = replace(result, image=photo.name, photo=None), result.pictures()
        return folders

    try:
        return _attempt(recipe, photo, files)
    finally:
        gc.collect()  # figures and feature maps are large, and hang in reference cycles


def _attempt(
    recipe: Recipe, photo: Photo, work: Callable[[Detector, Pixels], Result]
) -> Result | Failure:
    with _ONE_AT_A_TIME:
        detector, identity = _load(recipe.source)
        if differing := [
            name for name, value in identity.items() if recipe.identity[name] != value
        ]:
            raise VxcodeError(f"the workers differ in their {' and '.join(differing)}")
        try:
            return work(detector, decode_image(io.BytesIO(photo.content), photo.name))
        except VxcodeError as error:
            return Failure(str(error).removeprefix(f"cannot read image {photo.name!r}: "))
        except MemoryError:
            return Failure("there is not enough memory for it")


@functools.lru_cache(maxsize=2)  # two runs may share a cluster
def _load(source: ModelSource) -> tuple[Detector, Identity]:
    device = source.device if local_number is None else spread(source.device, local_number)
    options: dict[str, Any] = {"family": source.family, "spec": source.spec, "size": source.size}
    detector = Detector(source.path, **options, device=device, threads=source.threads)
    return detector, {
        "model": detector.identity["sha256"],
        "description": detector.identity["description"],
        "size": source.size,
        "provider": detector.provider,
        "release": importlib.metadata.version("vxcode-onnx"),
    }
