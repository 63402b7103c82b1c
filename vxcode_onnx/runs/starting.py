"""Set a run up: its folder, its workers, and what they must agree on."""

import contextlib
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runs import work
from vxcode_onnx.runs.dataset import Dataset
from vxcode_onnx.runs.folder import open_folder
from vxcode_onnx.runs.pools import open_pool
from vxcode_onnx.runs.running import Run
from vxcode_onnx.runs.selection import Selection
from vxcode_onnx.settings import Settings, modes_for
from vxcode_onnx.truth.verdicts import MISSED


@dataclass(frozen=True)
class Plan:
    source: work.ModelSource
    selection: Selection
    settings: Settings
    mode: str
    limit: int | None
    workers: int
    scheduler: str | None


@contextlib.contextmanager
def open_run(plan: Plan, dataset: Dataset, out: Path, note: Callable[[str], None]) -> Iterator[Run]:
    truth, selection = next(iter(dataset.images.values())), plan.selection
    if selection.picks and not truth:
        raise VxcodeError("--pick needs --annotations")
    if MISSED in selection.picks and plan.mode == "deletion":
        raise VxcodeError("a missed object has no detection to delete; use insertion")
    with open_folder(out) as folder, open_pool(plan.workers, plan.scheduler, note) as pool:
        threads = plan.source.threads or pool.threads
        source = replace(plan.source, threads=threads, token=secrets.token_hex(8))
        # A worker says what the model is, since this machine may have neither it nor its device.
        identity = pool.executor.submit(work.identify, source, selection, truth).result()
        scope = {"mode": plan.mode, "annotations": truth is not None}
        folder.claim(identity | plan.settings.record() | selection.record() | scope)
        recipe = work.Recipe(source, selection, plan.settings, identity)
        yield Run(recipe, modes_for(plan.mode), plan.limit, dataset, folder, pool, note)
