"""Run a measurement in a process of its own, so that its time and peak memory are its own."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cases import MODELS, PHOTOS, ROOT, Case

VXCODE = Path(sys.executable).with_name("vxcode")
# A child's peak memory starts at its parent's, so the parent has to be small.
_LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.time()
output = subprocess.check_output(sys.argv[1:], text=True)
wall, peak = time.time() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps({"output": output, "started": started, "wall": wall, "peak_mb": peak}))
"""


def run_process(command: Sequence[object]) -> dict[str, Any]:
    """The JSON that the command prints, with its wall time and peak memory."""
    words = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    measured: dict[str, Any] = json.loads(subprocess.check_output(words))
    return measured


def run_probe(name: str, case: Case, device: str, **options: Any) -> dict[str, Any]:
    request = json.dumps([name, vars(case), device, options])
    measured = run_process([sys.executable, ROOT / "benchmarks" / "probes.py", request])
    return {**measured, **json.loads(measured.pop("output"))}


def explain_arguments(case: Case, device: str, out: object) -> list[object]:
    path, settings = MODELS[case.model]
    flags = [f"--{name}={value}" for name, value in settings.items()]
    target = [PHOTOS / case.photo, f"--detection={case.index}"]
    return ["explain", path, *target, *flags, f"--device={device}", "--json", "-o", out]
