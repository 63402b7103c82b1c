"""A run's metrics: for each detection, and summed up by class and by size."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vxcode_onnx.detector.detections import Box
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.metrics.intervals import Estimate, estimate
from vxcode_onnx.results.explanation import Explanation
from vxcode_onnx.results.loading import load_record, result_folders
from vxcode_onnx.settings import MODES
from vxcode_onnx.truth.verdicts import MISSED

CURVES = (*MODES, "overall", "context_reliance", "seen")
POINTING = tuple(
    f"{game}_{region}" for region in ("box", "mask") for game in ("pointing", "centre", "energy")
)
METRICS = (*CURVES, *POINTING)
_SIZES = {"small": 32**2, "medium": 96**2, "large": float("inf")}  # COCO's, in square pixels


@dataclass
class Row:
    """One target, in all its modes."""

    image: str
    label: str
    score: float
    box: Box
    size: str
    kind: str | None
    folder: str
    metrics: dict[str, float] = field(default_factory=dict)

    def flat(self) -> dict[str, Any]:
        values = asdict(self)
        del values["metrics"]
        return values | {name: self.metrics.get(name) for name in METRICS}


@dataclass(frozen=True)
class Group:
    by: str
    name: str
    n: int
    metrics: dict[str, Estimate]


@dataclass(frozen=True)
class Evaluation:
    setup: dict[str, Any]  # the model and the options
    groups: list[Group]
    detections: list[Row]  # those that rely most on context first

    def to_dict(self) -> dict[str, Any]:
        groups = [asdict(group) for group in self.groups]
        return {
            "setup": self.setup,
            "groups": groups,
            "detections": [row.flat() for row in self.detections],
        }

    def groups_csv(self) -> str:
        lines: list[list[Any]] = [["by", "name", "metric", "mean", "low", "high", "n"]]
        for group in self.groups:
            for name, value in group.metrics.items():
                lines.append([group.by, group.name, name, *asdict(value).values()])
        return _csv(lines)

    def detections_csv(self) -> str:
        corners = ("x1", "y1", "x2", "y2")
        rows = [row.flat() | dict(zip(corners, row.box, strict=True)) for row in self.detections]
        names = [name for name in rows[0] if name != "box"]
        return _csv([names, *([row[name] for name in names] for row in rows)])


def evaluate(folder: Path) -> Evaluation:
    rows: list[Row] = []
    alike: defaultdict[tuple[str | None, str], list[Row]] = defaultdict(list)
    setup: dict[str, Any] = {}
    for path in result_folders(folder):
        result = load_record(path)
        own = {**result.model, **result.settings}
        setup = setup or own
        if differing := sorted(n for n in setup.keys() & own if setup[n] != own[n] and n != "file"):
            names = ", ".join(differing).replace("sha256", "model").replace("_", "-")
            raise VxcodeError(
                f"the results in {str(folder)!r} differ in {names}, "
                "so their mean would say nothing; evaluate one run at a time"
            )
        # Workers on different processors may round one box differently.
        others = alike[result.image, result.label]
        row = next((row for row in others if math.dist(row.box, result.box) < 0.1), None)
        if row is None:
            others.append(row := _row(result, path))
            rows.append(row)
        _add(row, result)
    ranked = sorted(rows, key=lambda row: -row.metrics.get("context_reliance", -2))
    return Evaluation(setup, _groups(rows), ranked)


def _row(result: Explanation, path: Path) -> Row:
    left, top, right, bottom = result.box
    size = next(name for name, area in _SIZES.items() if (right - left) * (bottom - top) < area)
    about = (result.label, result.score, result.box, size, result.kind)
    return Row(result.image or "", *about, path.name)


def _add(row: Row, result: Explanation) -> None:
    found: dict[str, Any] = {
        result.mode: result.auc,
        "seen": None if result.suppressed else result.seen,
    }
    if result.seen is None:  # a missed object has no reward to lose
        found["context_reliance"] = result.context_reliance
    # Where both modes ran, the games are the deletion map's, which the paper found the sharper.
    if result.truth and (result.mode == "deletion" or "pointing_box" not in row.metrics):
        for name, games in (("box", result.truth.box), ("mask", result.truth.mask)):
            if games:
                found[f"pointing_{name}"], found[f"energy_{name}"] = games.hit, games.energy
                found[f"centre_{name}"] = games.centre_hit
    row.metrics |= {name: value for name, value in found.items() if value is not None}
    if row.metrics.keys() >= set(MODES):
        row.metrics["overall"] = row.metrics["insertion"] - row.metrics["deletion"]


def _groups(rows: list[Row]) -> list[Group]:
    """Missed objects have another reward, so they are never averaged with detections."""
    groups = []
    for prefix in ("", "missed "):
        part = [row for row in rows if (row.kind == MISSED) == bool(prefix)]
        members: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in part:
            members["all", "all"].append(row)
        for size in _SIZES:
            members["size", size] = [row for row in part if row.size == size]
        for row in sorted(part, key=lambda row: row.kind or ""):
            if row.kind not in (None, MISSED):
                members["kind", row.kind or ""].append(row)
        for row in sorted(part, key=lambda row: row.label):
            members["class", row.label].append(row)
        groups += [_group(prefix + by, name, each) for (by, name), each in members.items() if each]
    return groups


def _group(by: str, name: str, rows: list[Row]) -> Group:
    metrics = {}
    for metric in METRICS:
        if known := [row for row in rows if metric in row.metrics]:
            values = [row.metrics[metric] for row in known]
            metrics[metric] = estimate(values, [row.image or id(row) for row in known])
    return Group(by, name, len(rows), metrics)


def _csv(lines: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_as_text(value) for value in line] for line in lines)
    return text.getvalue()


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_risky else value
