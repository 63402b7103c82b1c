"""Explain targets in an image, by any method."""

from collections.abc import Callable, Sequence
from typing import Literal, Unpack, overload

import numpy as np

from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.targets import TargetLike
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.baselines import run_drise, run_occlusion
from vxcode_onnx.explainer.recorder import Job, Progress, Recorder
from vxcode_onnx.explainer.searching import run_searches
from vxcode_onnx.images import ImageLike, as_pixels
from vxcode_onnx.results.explanation import Explanation
from vxcode_onnx.settings import Options, Settings, modes_for

_METHODS = {"vxcode": run_searches, "drise": run_drise, "occlusion": run_occlusion}


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found. The last explanation may be partial."""

    def __init__(self, explanations: list[Explanation]) -> None:
        super().__init__()
        self.explanations = explanations


@overload
def explain(
    detector: Detector,
    image: ImageLike,
    target: TargetLike,
    mode: Literal["insertion", "deletion"] = ...,
    progress: Progress | None = ...,
    **options: Unpack[Options],
) -> Explanation: ...
@overload
def explain(
    detector: Detector,
    image: ImageLike,
    target: TargetLike,
    mode: Literal["both"],
    progress: Progress | None = ...,
    **options: Unpack[Options],
) -> list[Explanation]: ...
def explain(
    detector: Detector,
    image: ImageLike,
    target: TargetLike,
    mode: str = "insertion",
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Explanation | list[Explanation]:
    """Explain one of `detector.detect(image)`, or a list of them as one.

    Mode "both" gives [insertion, deletion].
    """
    explanations = explain_many(detector, image, [target], mode, progress, None, **options)
    return explanations if mode == "both" else explanations[0]


def explain_many(
    detector: Detector,
    image: ImageLike,
    targets: Sequence[TargetLike],
    mode: str = "both",
    progress: Progress | None = None,
    on_result: Callable[[Explanation], None] | None = None,
    **options: Unpack[Options],
) -> list[Explanation]:
    """Explain several targets in one image, sharing work: one result a target and mode.

    `on_result` gets each as soon as it exists, so that a later failure can't lose it.
    """
    check_detectors(detector)
    if not isinstance(targets, Sequence | np.ndarray):
        raise VxcodeError("explain takes one target, and explain_many a list of them")
    modes, settings = modes_for(mode), Settings(**options)
    recorder = Recorder(detector, as_pixels(image), settings, progress)
    if on_result:
        recorder.on_result = lambda job, result: on_result(result)
    return run_jobs(recorder, plan_jobs(recorder, targets, modes))


def check_detectors(*detectors: object) -> None:
    for given in detectors:
        if not isinstance(given, Detector):
            raise VxcodeError(f"expected a vx.Detector first, got {type(given).__name__}")


def plan_jobs(recorder: Recorder, targets: Sequence[TargetLike], modes: Sequence[str]) -> list[Job]:
    stage = recorder.stage
    return [
        Job(target, mode, stage.layout(target))
        for target in map(stage.target, targets)
        for mode in target.modes(modes)
    ]


def run_jobs(recorder: Recorder, jobs: list[Job]) -> list[Explanation]:
    try:
        if jobs:
            _METHODS[recorder.stage.settings.method](recorder, jobs)
    except KeyboardInterrupt:
        raise Interrupted(recorder.results_of(jobs)) from None
    return recorder.results_of(jobs)
