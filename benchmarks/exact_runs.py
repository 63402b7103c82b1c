"""The exact search on a case, resumable after every step.

A run may stop early: once its reward is nearly perfect, or, on DETR, after many passes. The steps
left are then counted as perfect, which can only flatter the exact search. It goes on for as long
as that bound makes it look clearly better than the fast search.
"""

import json
from typing import Any

import numpy as np
from cases import OUT, Case, Setup, open_model, write_json

from vxcode_onnx.game.cells import CellGame
from vxcode_onnx.methods.exact import ExactSearch

_SLACK = {"insertion": 0.03, "deletion": 0.001}  # of search AUC, if the last reward were to hold
_MOST_DETR_PASSES = 7_500
CLEARLY = 0.05


def stored_run(case: Case, mode: str) -> dict[str, Any] | None:
    path = OUT / "exact" / f"{case}-{mode}.json"
    return json.loads(path.read_text()) if path.exists() else None


def best_possible_auc(run: dict[str, Any], mode: str) -> float:
    """The search AUC itself, if the run is complete."""
    missing = run["candidates"] - len(run["order"])
    rewards = run["rewards"] + [1.0 if mode == "insertion" else 0.0] * missing
    return float(np.trapezoid(rewards) / run["candidates"])


def _is_settled(run: dict[str, Any], case: Case, mode: str) -> bool:
    shortfall = 1 - run["rewards"][-1] if mode == "insertion" else run["rewards"][-1]
    share_left = 1 - len(run["order"]) / run["candidates"]
    passes = ExactSearch(steps=len(run["order"])).expected_passes(run["candidates"])
    is_too_long = case.model.startswith("detr") and passes > _MOST_DETR_PASSES
    return bool(shortfall * share_left < _SLACK[mode] or is_too_long)


def lead(run: dict[str, Any], mode: str, rival: float) -> float:
    """By how much, at most, the exact search beats another's search AUC."""
    difference = best_possible_auc(run, mode) - rival
    return difference if mode == "insertion" else -difference


def advance(case: Case, mode: str, rival: float, device: str = "cpu") -> None:
    def is_done(run: dict[str, Any]) -> bool:
        is_whole = len(run["order"]) == run["candidates"]
        return is_whole or (_is_settled(run, case, mode) and lead(run, mode, rival) <= CLEARLY)

    run = stored_run(case, mode)
    if run and is_done(run):
        return
    setup = Setup.of(case, open_model(case.model, device=device, threads=1))
    game, candidates = CellGame(setup.board(), 0, mode), setup.candidates
    game.adopt(run["order"] if run else [])
    while not (run and is_done(run)):
        ExactSearch(steps=len(game.order) + 1).run(game, candidates)
        rewards = game.steps[:, 0].tolist()
        run = {"candidates": len(candidates), "order": game.order, "rewards": rewards}
        write_json(OUT / "exact" / f"{case}-{mode}.json", run)
