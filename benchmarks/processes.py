"""Run a measurement in a process of its own, so that its time and peak memory are its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from cases import MODELS, PHOTOS, ROOT, Case


def run_process(command: Sequence[object]) -> dict[str, Any]:
    """The JSON that the command prints, with its wall time and peak memory."""
    started, epoch = time.perf_counter(), time.time()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    wall, peak = time.perf_counter() - started, usage.ru_maxrss / 1024
    return {"output": output.decode(), "started": epoch, "wall": wall, "peak_mb": peak}


def run_probe(name: str, case: Case, device: str, **options: Any) -> dict[str, Any]:
    request = json.dumps([name, vars(case), device, options])
    measured = run_process([sys.executable, ROOT / "benchmarks" / "probes.py", request])
    return {**measured, **json.loads(measured.pop("output"))}


def explain_arguments(case: Case, device: str, out: object) -> list[object]:
    path, settings = MODELS[case.model]
    flags = [f"--{name}={value}" for name, value in settings.items()]
    target = [PHOTOS / case.photo, f"--detection={case.index}"]
    return ["explain", path, *target, *flags, f"--device={device}", "--json", "-o", out]
