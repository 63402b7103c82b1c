"""The fast search against the exact one, on held-out detections and the same candidates."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from cases import OUT, Case, Setup, open_model, remembered, sample, table
from exact_runs import CLEARLY, advance, best_possible_auc, lead, stored_run
from matplotlib.figure import Figure

import vxcode_onnx as vx
from vxcode_onnx.explainer.searching import MOST_AFTER_SEARCH
from vxcode_onnx.runtime.devices import usable_cores
from vxcode_onnx.settings import MODES

SAMPLES = {"detr-480": 12, "yolox-nano": 40}
_SWEPT_CASES = 6
_PASSES_A_CELL = (1, 2, 12)


def _in_parallel(jobs: Iterable[Callable[[], Any]], device: str) -> list[Any]:
    """Nothing here is timed, so each core takes a case."""
    workers = usable_cores() if device == "cpu" else 1
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def _fast(case: Case, device: str, name: str, a_cell: int | None = None, **options: Any) -> Any:
    def measure() -> dict[str, Any]:
        detector = open_model(case.model, device=device, threads=1)
        budget = (
            a_cell and a_cell * len(Setup.of(case, detector).candidates) + 1 + MOST_AFTER_SEARCH
        )
        results = vx.explain(detector, *case.load(detector), "both", budget=budget, **options)
        return {result.mode: result.to_dict() for result in results}

    return remembered(f"fast/{case}-{name}", measure)


def _fast_runs(cases: list[Case], device: str, name: str, **options: Any) -> list[Any]:
    return _in_parallel(
        [functools.partial(_fast, c, device, name, **options) for c in cases], device
    )


def _exact_runs(cases: list[Case], fast: list[Any], device: str) -> list[dict[str, Any]]:
    jobs = [
        functools.partial(advance, case, mode, run[mode]["search_auc"], device)
        for case, run in zip(cases, fast, strict=True)
        for mode in MODES
    ]
    _in_parallel(jobs, device)
    return _stored_runs(cases)


def _stored_runs(cases: list[Case]) -> list[dict[str, Any]]:
    return [{mode: stored_run(case, mode) for mode in MODES} for case in cases]


def _exact_passes(run: dict[str, Any]) -> int:
    return int(run["candidates"] * (run["candidates"] + 1) // 2)


def held_out(device: str, as_they_stand: bool) -> str:
    rows = []
    for model, count in SAMPLES.items():
        cases = sample(model, count)
        fast = _fast_runs(cases, device, "default", reach=0.2)
        exact = _stored_runs(cases) if as_they_stand else _exact_runs(cases, fast, device)
        for mode in MODES:
            theirs = np.array([best_possible_auc(run[mode], mode) for run in exact])
            ours = np.array([run[mode]["search_auc"] for run in fast])
            behind = np.array(
                [lead(run[mode], mode, auc) for run, auc in zip(exact, ours, strict=True)]
            )
            error = 1.96 * np.std(ours - theirs, ddof=1) / np.sqrt(count)
            whole = sum(len(run[mode]["order"]) == run[mode]["candidates"] for run in exact)
            bound = "" if whole == count else "≤ " if mode == "insertion" else "≥ "
            rows.append(
                [
                    f"{model}, {mode}",
                    f"{bound}{theirs.mean():.3f} ({whole} run whole)",
                    f"**{ours.mean():.3f}**",
                    f"{np.mean(ours - theirs):+.3f} ± {error:.3f}",
                    f"{np.median(ours - theirs):+.3f}",
                    f"{(behind > CLEARLY).sum()} of {count}",
                    f"{sum(_exact_passes(run[mode]) for run in exact):,}",
                    f"{sum(run[mode]['passes'] for run in fast):,}",
                ]
            )
    header = ["", "Exact", "Fast", "Difference", "Median", "Worse by over 0.05"]
    return table("Mean search AUC", [*header, "Exact passes", "Fast passes"], rows)


def growth(device: str) -> str:
    rows = []
    for d in (8, 16, 24):
        runs = _fast_runs(sample("yolox-nano", 3), device, f"grid-{d}", grid=d, reach=1)
        mean, n = np.mean([sum(run[mode]["passes"] for mode in MODES) for run in runs]), d * d
        rows.append([n, f"{mean:,.0f}", f"{mean / n:.1f}", f"{n * (n + 1):,}"])
    header = ["Candidates", "Fast", "A candidate", "Exact"]
    return table("Mean passes for both modes, 3 YOLOX-nano boxes", header, rows)


def budgets(device: str, as_they_stand: bool) -> str:
    cases = sample("yolox-nano", _SWEPT_CASES)
    sweeps = {
        f"{k} n": _fast_runs(cases, device, f"budget-{k}", a_cell=k, reach=0.2)
        for k in _PASSES_A_CELL
    } | {"default": _fast_runs(cases, device, "default", reach=0.2)}
    exact = _stored_runs(cases) if as_they_stand else _exact_runs(cases, sweeps["default"], device)

    figure = Figure(figsize=(10, 3.8), dpi=100, layout="constrained")
    rows: dict[str, list[str]] = {}
    for axes, mode in zip(figure.subplots(1, 2), MODES, strict=True):
        points = {
            name: np.mean([(run[mode]["passes"], run[mode]["search_auc"]) for run in runs], axis=0)
            for name, runs in sweeps.items()
        }
        axes.plot(*np.transpose(sorted(map(tuple, points.values()))), "o-", label="fast search")
        axes.plot(*points["default"], "*", ms=15, label="default budget")
        points["exact"] = np.mean(
            [(_exact_passes(run[mode]), best_possible_auc(run[mode], mode)) for run in exact],
            axis=0,
        )
        axes.plot(*points["exact"], "s", color="black", label="exact search, at best")
        better = "higher" if mode == "insertion" else "lower"
        axes.set(
            xscale="log", xlabel="mean passes", title=f"{mode} search AUC ({better} is better)"
        )
        axes.grid(alpha=0.3)
        axes.legend()
        for name, (passes, auc) in points.items():
            rows.setdefault(name, [name]).extend([f"{auc:.3f}", f"{passes:,.0f}"])
    figure.savefig(OUT / "faithfulness.png")
    header = ["Budget", "Insertion ↑", "Passes", "Deletion ↓", "Passes"]
    return table(f"Budgets, {_SWEPT_CASES} YOLOX-nano boxes", header, rows.values())
