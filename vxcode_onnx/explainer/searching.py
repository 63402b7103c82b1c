"""Explain with VX-CODE."""

from typing import Any

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.recorder import Job, Recorder, in_turn
from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.game.layout import FAR_BLOCKS, Layout
from vxcode_onnx.methods.exact import ExactSearch
from vxcode_onnx.methods.fast import FastSearch
from vxcode_onnx.metrics.contributions import FIRST_STEPS, context_reliance, contributions
from vxcode_onnx.metrics.curves import order_curve, search_auc
from vxcode_onnx.settings import MAX_PASSES, Settings

_FOR_CONTEXT = 2
MOST_AFTER_SEARCH = FAR_BLOCKS + FIRST_STEPS - 1 + _FOR_CONTEXT  # passes, for the metrics


def run_searches(recorder: Recorder, jobs: list[Job]) -> None:
    settings = recorder.stage.settings
    # Every search is planned first, so that a refusal comes before any work.
    searches = {job: _plan(job, settings) for job in in_turn(jobs)}
    recorder.expect(
        search.expected_passes(len(job.layout.candidates), job.mode)
        for job, search in searches.items()
    )
    for job, game in recorder.games(jobs):
        layout, curve = job.layout, None
        try:
            searches[job].run(game, layout.candidates)
            metrics: dict[str, Any] = {"contributions": contributions(game)}
            if set(layout.candidates) <= set(game.order):
                curve = order_curve(game, layout)
                metrics["search_auc"] = search_auc(game.steps[:, 0])
            metrics["context_reliance"] = context_reliance(game, layout)
        except KeyboardInterrupt:
            if game.order:
                recorder.deliver(job, None, **_steps(game, layout, settings))
            raise
        recorder.deliver(job, curve, **_steps(game, layout, settings), **metrics)


def _plan(job: Job, settings: Settings) -> ExactSearch | FastSearch:
    layout, candidates = job.layout, len(job.layout.candidates)
    steps = min(settings.steps or candidates, candidates)
    afterwards = min(steps, FIRST_STEPS) - 1 + _FOR_CONTEXT
    if steps == candidates:
        afterwards += min(FAR_BLOCKS, len(layout.grid.cells) - candidates)
    search: ExactSearch | FastSearch
    if settings.search_name == "exact":
        search = ExactSearch(settings.r, settings.top_l, settings.gamma, settings.steps)
        least = search.expected_passes(candidates) + afterwards
    else:
        budget = settings.budget and settings.budget - afterwards
        # "Nothing makes the model see it" is worth saying only after a good try.
        generosity = 2 if job.target.missed else 1
        search = FastSearch(layout, budget, settings.steps, settings.reach is None, generosity)
        least = steps + 1 + afterwards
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


def _steps(game: CellGame, layout: Layout, settings: Settings) -> dict[str, Any]:
    rewards, ious, class_scores = game.steps.T.tolist()
    return {
        "search": settings.search_name,
        "grid": layout.grid.d,
        "order": game.order,
        "rewards": rewards,
        "ious": ious,
        "class_scores": class_scores,
    }
