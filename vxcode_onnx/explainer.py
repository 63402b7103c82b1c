"""Explain detections: set up the game, run a search, and collect the results."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack, overload

from vxcode_onnx.arrays import Floats, Pixels
from vxcode_onnx.detector.detections import Detection
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.game.cells import Board, CellGame
from vxcode_onnx.game.fills import hidden_image
from vxcode_onnx.game.grid import PAPER_REACH, Grid, divisions_for, relative
from vxcode_onnx.game.rewards import Reward
from vxcode_onnx.game.scorer import Scorer, grid_variants
from vxcode_onnx.images import ImageLike, as_pixels, preview
from vxcode_onnx.methods.exact import ExactSearch
from vxcode_onnx.methods.fast import FastSearch
from vxcode_onnx.metrics.auc import FAR_BLOCKS, image_auc, search_auc
from vxcode_onnx.results.explanation import Explanation
from vxcode_onnx.settings import MAX_PASSES, MODES, Options, Settings, check_choice

Progress = Callable[[float], None]  # told the estimated share of the work that is done

_RECOGNISED = 0.5  # a detection's reward on its own image is 1


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what had been found. The last explanation may be partial."""

    def __init__(self, explanations: list[Explanation]) -> None:
        super().__init__()
        self.explanations = explanations


@overload
def explain(
    detector: Detector,
    image: ImageLike,
    target: Detection,
    mode: Literal["insertion", "deletion"] = ...,
    progress: Progress | None = ...,
    **options: Unpack[Options],
) -> Explanation: ...
@overload
def explain(
    detector: Detector,
    image: ImageLike,
    target: Detection,
    mode: Literal["both"],
    progress: Progress | None = ...,
    **options: Unpack[Options],
) -> list[Explanation]: ...
def explain(
    detector: Detector,
    image: ImageLike,
    target: Detection,
    mode: str = "insertion",
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Explanation | list[Explanation]:
    """Explain one of `detector.detect(image)`. Mode "both" gives [insertion, deletion]."""
    explanations = explain_many(detector, image, [target], mode, progress, None, **options)
    return explanations if mode == "both" else explanations[0]


def explain_many(
    detector: Detector,
    image: ImageLike,
    targets: Sequence[Detection],
    mode: str = "both",
    progress: Progress | None = None,
    on_result: Callable[[Explanation], None] | None = None,
    **options: Unpack[Options],
) -> list[Explanation]:
    """Explain several detections in one image, sharing work: one result a target and mode.

    `on_result` gets each as soon as it exists, so that a later failure can't lose it.
    """
    if isinstance(targets, Detection) or not all(isinstance(t, Detection) for t in targets):
        raise VxcodeError("explain takes one Detection, and explain_many a list of them")
    check_choice("mode", mode, (*MODES, "both"))
    run = _Run(detector, as_pixels(image), Settings(**options), progress, on_result)
    return run.explain(targets, MODES if mode == "both" else (mode,))


@dataclass(frozen=True)
class _Job:
    position: int  # in the list of results
    target: Detection
    mode: str
    box: Floats  # in shares of the image
    grid: Grid
    candidates: list[int]
    search: ExactSearch | FastSearch

    @property
    def expected_passes(self) -> int:
        return self.search.expected_passes(len(self.candidates), self.mode)


class _Run:
    def __init__(
        self,
        detector: Detector,
        pixels: Pixels,
        settings: Settings,
        progress: Progress | None,
        on_result: Callable[[Explanation], None] | None,
    ) -> None:
        self._clock = time.perf_counter()
        self._detector = detector
        self._settings = settings
        self._progress = progress or (lambda share: None)
        self._on_result = on_result or (lambda result: None)
        self._proposals = detector.propose(pixels)
        self._frame = detector.frame(pixels)
        self._photo = preview(pixels)
        self._results: dict[int, Explanation] = {}
        self._passes_done = self._passes_expected = 0

    def explain(self, targets: Sequence[Detection], modes: Sequence[str]) -> list[Explanation]:
        # Every job is planned first, so that a refusal comes before any work.
        pairs = itertools.product(targets, modes)
        jobs = [self._plan(position, *pair) for position, pair in enumerate(pairs)]
        self._passes_expected = sum(job.expected_passes for job in jobs)
        try:
            for grid in dict.fromkeys(job.grid for job in jobs):
                self._run_on_one_board([job for job in jobs if job.grid == grid])
        except KeyboardInterrupt:
            raise Interrupted(self._in_order()) from None
        return self._in_order()

    def _in_order(self) -> list[Explanation]:
        return [self._results[position] for position in sorted(self._results)]

    def _plan(self, position: int, target: Detection, mode: str) -> _Job:
        settings = self._settings
        if Reward()(self._proposals, target)[0] < _RECOGNISED:
            raise VxcodeError(
                f"this model doesn't detect the target {target.label!r} in this image; "
                "explain a detection that came from the same detector and image"
            )
        box = relative(target.box, self._frame.image_wh)
        grid = Grid(int(settings.grid or divisions_for(box)), self._frame.size_wh)
        candidates = grid.candidates(box, PAPER_REACH if settings.reach is None else settings.reach)
        search = self._search(box, grid, len(candidates))
        return _Job(position, target, mode, box, grid, candidates, search)

    def _search(self, box: Floats, grid: Grid, candidates: int) -> ExactSearch | FastSearch:
        settings = self._settings
        steps = min(settings.steps or candidates, candidates)
        for_auc = min(FAR_BLOCKS, len(grid.cells) - candidates) if steps == candidates else 0
        search: ExactSearch | FastSearch
        if settings.search_name == "exact":
            search = ExactSearch(settings.r, settings.top_l, settings.gamma, settings.steps)
            least = search.expected_passes(candidates) + for_auc
        else:
            budget = settings.budget and settings.budget - for_auc
            search = FastSearch(grid, box, budget, settings.steps, look_far=settings.reach is None)
            least = steps + 1 + for_auc
        if least > MAX_PASSES:
            raise VxcodeError(
                f"the exact search over {candidates} cells would take more than the limit of "
                f"{MAX_PASSES:,} passes; lower r, top-l, grid or steps"
            )
        if least > (settings.budget or MAX_PASSES):
            raise VxcodeError(
                f"a budget of {settings.budget} passes is too small for the {settings.search_name} "
                f"search over {candidates} cells: the minimum is {least}"
            )
        return search

    def _run_on_one_board(self, jobs: list[_Job]) -> None:
        settings, frame, grid = self._settings, self._frame, jobs[0].grid
        hidden = hidden_image(frame.pixels, settings.fill)
        variants = grid_variants(self._detector, frame, hidden, grid)
        targets = list({id(job.target): job.target for job in jobs}.values())
        reward = Reward(settings.reward, settings.alpha, settings.overlap)
        passes = self._detector.engine.passes(variants)
        scorer = Scorer(passes, self._detector.decoder, frame, targets, reward)
        board = Board(scorer, grid.d, passes.batch_size)
        for job in jobs:
            index = next(i for i, target in enumerate(targets) if target is job.target)
            self._run_job(job, board, CellGame(board, index, job.mode))

    def _run_job(self, job: _Job, board: Board, game: CellGame) -> None:
        passes_before, expected = board.passes, job.expected_passes

        def report() -> None:
            done = self._passes_done + min(board.passes - passes_before, expected)
            self._progress(done / self._passes_expected)

        board.on_pass = report
        auc = None
        try:
            job.search.run(game, job.candidates)
            if set(job.candidates) <= set(game.order):
                auc = image_auc(game, job.grid, job.box)
        except KeyboardInterrupt:
            if game.order:
                self._deliver(job, game, None, board.passes - passes_before)
            raise
        self._deliver(job, game, auc, board.passes - passes_before)
        self._passes_done += expected
        self._progress(self._passes_done / self._passes_expected)

    def _deliver(self, job: _Job, game: CellGame, auc: float | None, passes: int) -> None:
        rewards, ious, class_scores = game.steps.T
        model = self._detector.engine.model
        self._results[job.position] = Explanation(
            box=job.target.box,
            class_id=job.target.class_id,
            label=job.target.label,
            score=job.target.score,
            method="vxcode",
            mode=job.mode,
            search=self._settings.search_name,
            grid=job.grid.d,
            order=game.order,
            rewards=rewards.tolist(),
            ious=ious.tolist(),
            class_scores=class_scores.tolist(),
            auc=auc,
            search_auc=None if auc is None else search_auc(rewards),
            partial=auc is None,
            passes=passes,
            seconds=time.perf_counter() - self._clock,
            provider=self._detector.provider,
            image_wh=self._frame.image_wh,
            resized_wh=self._frame.size_wh,
            settings=self._settings.record(),
            model={"file": model.path.name, "sha256": model.digest},
            photo=self._photo,
            survivors_only=self._detector.outputs_survivors_only,
        )
        self._on_result(self._results[job.position])
        self._clock = time.perf_counter()
