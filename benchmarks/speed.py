"""Time, passes and memory: a pass, start-up, and whole explanations beside the baselines."""

import functools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cases import MODELS, OUT, TRAINED, Case, Setup, open_model, remembered, sample, table
from processes import VXCODE, explain_arguments, run_probe, run_process

from vxcode_onnx.methods.exact import ExactSearch

_TIMED_PASSES = {  # by probe, for DETR and for YOLOX
    "pytorch": (10, 0),
    "plain": (15, 400),
    "whole": (0, 400),
    "default": (200, 800),
}
# Stops the real command at its first evaluated candidate, which is its second pass.
_UNTIL_FIRST_CANDIDATE = """
import itertools, os, time
from vxcode_onnx.cli import main, terminal
count = itertools.count()
def stop(share):
    if next(count):
        print(time.time(), flush=True)
        os._exit(0)
terminal._progress_lines = lambda title: stop
main()
"""


@functools.cache
def chosen_cases(model: str) -> dict[str, tuple[Case, int]]:
    """The first small and the first large box of the held-out sample, with their candidates."""

    def choose() -> dict[str, Any]:
        detector, found = open_model(model, device="cpu"), {}
        for case in sample(model, 1000):
            setup = Setup.of(case, detector)
            count = len(setup.candidates)
            size = "large" if setup.grid.d == 8 else "medium" if count == 256 else "small"
            # One input shape for all, so that they share one baseline.
            if sorted(setup.frame.image_wh) == [480, 640] and size not in found:
                found[size] = [vars(case), count]
            if len(found) == 3:
                break
        return found

    found = remembered(f"cases-{model}", choose)
    return {size: (Case(**found[size][0]), found[size][1]) for size in ("small", "medium", "large")}


def pass_cost(probe: str, model: str, size: str, device: str) -> dict[str, Any] | None:
    passes = _TIMED_PASSES[probe][model == "yolox-nano"]
    if not passes or (probe == "whole" and device != "cpu"):
        return None
    if probe != "default":
        size = "small"  # a whole pass costs the same for any box
    case = chosen_cases(model)[size][0]
    cost: dict[str, Any] = remembered(
        f"{device}/pass-{probe}-{case}", lambda: run_probe(probe, case, device, passes=passes)
    )
    return cost


def passes(device: str) -> str:
    rows = []
    for model in TRAINED:
        for size in ("small", "large"):
            costs = {probe: pass_cost(probe, model, size, device) for probe in _TIMED_PASSES}
            ms = {probe: cost["seconds_a_pass"] * 1000 for probe, cost in costs.items() if cost}
            ours = ms.pop("default")
            others = [
                f"{ms[probe]:.1f} ({ms[probe] / ours:.1f}×)" if probe in ms else ""
                for probe in ("pytorch", "plain", "whole")
            ]
            peaks = " → ".join(f"{mb:.0f}" for mb in (costs["default"] or {})["peak_mb_by_pass"])
            rows.append([model, size, *others, f"**{ours:.1f}**", peaks])
    header = ["Model", "Box", "PyTorch", "Plain ORT", "Ours, whole", "Ours", "Peak MB, ¼ → end"]
    return table("Milliseconds a candidate", header, rows)


def faster_rcnn(device: str) -> str:
    model = "faster-rcnn-800"
    if not MODELS[model][0].exists():
        weights = OUT / "faster-rcnn.pt"
        run_process([sys.executable, Path(__file__).with_name("scenes.py"), "--random", weights])
        run_process([VXCODE, "export", "faster-rcnn", "--weights", weights, "-o", MODELS[model][0]])
    case = Case(model, "000000025603.jpg", 0)
    plain, ours = (
        remembered(
            f"{device}/pass-{probe}-{case}",
            functools.partial(run_probe, probe, case, device, passes=n),
        )
        for probe, n in (("plain", 10), ("default", 60))
    )
    ms = [cost["seconds_a_pass"] * 1000 for cost in (plain, ours)]
    row = [
        model,
        ours["grid"],
        f"{ms[0]:.0f} ({ms[0] / ms[1]:.1f}×)",
        f"**{ms[1]:.0f}**",
        f"{ours['peak_mb']:.0f}",
    ]
    return table(
        "Milliseconds a candidate", ["Model", "Grid", "Plain ORT", "Ours", "Peak MB"], [row]
    )


def start_up(device: str) -> str:
    def first_candidate(model: str, is_cold: bool) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            arguments = explain_arguments(chosen_cases(model)["small"][0], device, folder)
            cache = ["env", f"VXCODE_CACHE={folder}"] if is_cold else []
            command = [*cache, sys.executable, "-c", _UNTIL_FIRST_CANDIDATE, *arguments]
            runs = [run_process(command) for _ in range(1 if is_cold else 3)]
        seconds = sorted(float(run["output"]) - run["started"] for run in runs)
        return {"seconds": seconds[len(seconds) // 2], "peak_mb": runs[-1]["peak_mb"]}

    helps = remembered("help", lambda: [run_process([VXCODE, "--help"])["wall"] for _ in range(5)])
    rows = [["`vxcode --help`", f"{sorted(helps)[2]:.2f}", "", ""]]
    for model in TRAINED:
        warm, cold = (
            remembered(
                f"{device}/start-{model}-{state}",
                functools.partial(first_candidate, model, state == "cold"),
            )
            for state in ("warm", "cold")
        )
        times = [f"{warm['seconds']:.2f}", f"{cold['seconds']:.1f}", f"{cold['peak_mb']:.0f}"]
        rows.append([f"first candidate, {model}", *times])
    return table(
        "Seconds from starting the command", ["", "Warm cache", "Cold", "Cold peak MB"], rows
    )


def explanations(device: str, exact_seconds: float) -> str:
    rows = [
        [model, f"{size}, n = {count}", *row]
        for model in TRAINED
        for size, (case, count) in chosen_cases(model).items()
        if size != "medium" or model == "detr-800"  # the slowest kind, for the headline model
        for row in _compare(case, size, count, device, exact_seconds)
    ]
    header = ["Model", "Box", "Way", "Seconds", "Speed-up", "Passes", "Peak MB", "Ins ↑", "Del ↓"]
    return table("One box, both modes", header, rows)


def _compare(case: Case, size: str, count: int, device: str, limit: float) -> Iterator[list[str]]:
    """A time marked ≈ is the search's number of passes × the measured cost of one."""
    baselines = {"PyTorch": "pytorch", "plain ORT": "plain"}
    costs = {way: pass_cost(probe, case.model, size, device) for way, probe in baselines.items()}
    costs["ours"] = pass_cost("default", case.model, size.replace("medium", "small"), device)
    slowest = next(cost for cost in costs.values() if cost)["seconds_a_pass"]
    baseline = 2 * ExactSearch().expected_passes(count) * slowest

    def measured(way: str, run: dict[str, Any], seconds: float) -> list[str]:
        results = run["results"]
        figures = [f"{baseline / seconds:.0f}×", f"{sum(r['passes'] for r in results):,}"]
        aucs = [f"{result['search_auc']:.3f}" for result in results]
        return [way, f"{seconds:,.1f}", *figures, f"{run['peak_mb']:.0f}", *aucs]

    def api(name: str, **options: Any) -> dict[str, Any]:
        probe = functools.partial(run_probe, "api", case, device, **options)
        run: dict[str, Any] = remembered(f"{device}/api-{name}-{case}", probe)
        return run

    for r in (1,) if size == "medium" else (1, 2):
        total = 2 * ExactSearch(r).expected_passes(count)
        for way, cost in costs.items():
            if cost is None:
                continue
            name, seconds = f"exact r = {r}, {way}", total * cost["seconds_a_pass"]
            if way == "ours" and seconds <= limit:
                run = api(f"exact-{r}", search="exact", r=r)
                yield measured(name, run, run["seconds"])
            else:
                figures = [f"{baseline / seconds:.1f}×", f"{total:,}", f"{cost['peak_mb']:.0f}"]
                yield [name, f"≈ {seconds:,.0f}", *figures, "", ""]

    def through_the_cli() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            run = run_process([VXCODE, *explain_arguments(case, device, folder)])
        return run | {"results": json.loads(run.pop("output"))}

    if size != "medium":
        run = api("fast")
        yield measured("**fast, API**", run, run["seconds"])
    run = remembered(f"{device}/cli-{case}", through_the_cli)
    yield measured("**fast, CLI**", run, run["wall"])


def overhead(device: str) -> str:
    rows = []
    for model in ("detr-480", "detr-800") if device == "cpu" else ():
        case = chosen_cases(model)["small"][0]
        run = remembered(f"cpu/api-fast-{case}", functools.partial(run_probe, "api", case, device))
        rows.append([model, f"{run['share_outside_passes']:.1%}"])
    return table("Masks, rewards and search", ["Model", "Share of the fast search's time"], rows)
