"""Keep count of passes, time and progress, and turn what a method found into results."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.matching import SAME_OBJECT
from vxcode_onnx.detector.targets import Target
from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.game.grid import Grid
from vxcode_onnx.game.layout import Layout
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.images import preview
from vxcode_onnx.metrics.curves import Curve
from vxcode_onnx.results.explanation import Explanation, Member
from vxcode_onnx.settings import Settings

Progress = Callable[[float], None]  # told the estimated share of the work that is done


def part_of(progress: Progress | None, index: int, count: int) -> Progress:
    """For one of `count` equal parts of the work."""
    return lambda share: progress((index + share) / count) if progress else None


@dataclass(frozen=True, eq=False)
class Job:
    target: Target
    mode: str
    layout: Layout


class Recorder:
    def __init__(
        self, detector: Detector, pixels: Pixels, settings: Settings, progress: Progress | None
    ) -> None:
        self._clock = time.perf_counter()
        self.stage = Stage(detector, pixels, settings)
        self.on_result: Callable[[Job, Explanation], None] = lambda job, result: None
        self._progress = progress or (lambda share: None)
        self._results: dict[Job, Explanation] = {}
        self._passes = 0  # since the last result
        self._expected: list[int] = []

    def expect(self, passes: Iterable[int]) -> None:
        """A guess for each result, in the order in which they will come."""
        self._expected = [0, *itertools.accumulate(passes)]

    def count_pass(self) -> None:
        self._passes += 1
        finished = len(self._results)
        start, end = self._expected[finished : finished + 2]
        self._progress(min(start + self._passes, end) / self._expected[-1])

    def games(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, CellGame]]:
        """Jobs on one grid share a board, so they come together, as in `by_grid`."""
        for grid, group in by_grid(jobs).items():
            targets = list(dict.fromkeys(job.target for job in group))
            board = self.stage.board(targets, grid)
            board.on_pass = self.count_pass
            for job in group:
                yield job, CellGame(board, targets.index(job.target), job.mode)

    def deliver(self, job: Job, curve: Curve | None, **found: Any) -> None:
        """Without a curve, the result is partial."""
        target, stage = job.target, self.stage
        members = list(map(Member.of, target.parts))
        self._results[job] = Explanation(
            box=target.box,
            class_id=target.class_id,
            label=target.label,
            score=target.score,
            method=stage.settings.method,
            mode=job.mode,
            passes=self._passes,
            seconds=time.perf_counter() - self._clock,
            provider=stage.detector.provider,
            image_wh=stage.frame.image_wh,
            resized_wh=stage.frame.size_wh,
            settings=stage.settings.record(),
            model=dict(stage.detector.identity),
            photo=self._photo,
            auc=curve.auc if curve else None,
            curve=curve,
            partial=curve is None,
            survivors_only=stage.detector.outputs_survivors_only,
            together=members if len(members) > 1 else None,
            seen=_is_seen(target, vars(curve) if curve else found),
            suppressed=target.missed is not None and target.score >= target.missed.threshold > 0,
            **found,
        )
        self.on_result(job, self._results[job])
        self._clock, self._passes = time.perf_counter(), 0
        self._progress(self._expected[len(self._results)] / self._expected[-1])

    def results_of(self, jobs: Sequence[Job]) -> list[Explanation]:
        return [self._results[job] for job in jobs if job in self._results]

    @functools.cached_property
    def _photo(self) -> Pixels:
        return preview(self.stage.pixels)


def by_grid(jobs: Sequence[Job]) -> dict[Grid, list[Job]]:
    groups: dict[Grid, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.layout.grid, []).append(job)
    return groups


def in_turn(jobs: Sequence[Job]) -> list[Job]:
    """In the order that `Recorder.games` takes them."""
    return [job for group in by_grid(jobs).values() for job in group]


def _is_seen(target: Target, steps: dict[str, Any]) -> bool | None:
    if target.missed is None:
        return None
    outcomes = zip(steps["ious"], steps["class_scores"], strict=True)
    threshold = target.missed.threshold
    return any(iou >= SAME_OBJECT and score >= threshold and score > 0 for iou, score in outcomes)
