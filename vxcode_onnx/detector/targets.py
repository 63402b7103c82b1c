"""What one explanation is about: a detection, a missed object, or several as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.detector.detections import Box, Detection, Proposals, label_of
from vxcode_onnx.detector.missed import Missed
from vxcode_onnx.errors import VxcodeError

Part: TypeAlias = Detection | Missed
TargetLike: TypeAlias = Part | Sequence[Part] | Array
MAX_PARTS = 1000


@dataclass(frozen=True, eq=False)
class Target:
    parts: tuple[Part, ...]

    @property
    def box(self) -> Box:
        """Around all the parts."""
        lefts, tops, rights, bottoms = zip(*(part.box for part in self.parts), strict=True)
        return min(lefts), min(tops), max(rights), max(bottoms)

    @property
    def class_id(self) -> int | None:
        ids = {part.class_id for part in self.parts}
        return ids.pop() if len(ids) == 1 else None

    @property
    def label(self) -> str:
        counts = Counter(part.label for part in self.parts)
        return " + ".join(name if n == 1 else f"{n} × {name}" for name, n in counts.items())

    @property
    def score(self) -> float:
        return float(np.mean([part.score for part in self.parts]))

    @property
    def missed(self) -> Missed | None:
        return self.parts[0] if isinstance(self.parts[0], Missed) else None

    def modes(self, asked: Sequence[str]) -> Sequence[str]:
        if self.missed and "insertion" not in asked:
            raise VxcodeError("a missed object has no detection to delete; use insertion")
        return ["insertion"] if self.missed else asked


def as_target(given: TargetLike, proposals: Proposals, labels: Sequence[str]) -> Target:
    parts: Sequence[Part]
    if isinstance(given, np.ndarray):
        rows = [row for row in np.atleast_2d(given) if row.any()]  # Xplique pads with zeros
        parts = [_from_row(row, proposals, labels) for row in rows]
    else:
        parts = given if isinstance(given, Sequence) else [given]
    if not parts or not all(isinstance(part, Part) for part in parts):
        raise VxcodeError(
            "a target is a Detection, a list of them, what `target_at` gives, "
            "or an array of 4 + 1 + classes columns"
        )
    if len(parts) > 1 and any(isinstance(part, Missed) for part in parts):
        raise VxcodeError("a missed object is explained alone, not together with others")
    if len(parts) > MAX_PARTS:
        raise VxcodeError(f"{len(parts):,} boxes as one target are past the limit of {MAX_PARTS:,}")
    return Target(tuple(parts))


def _from_row(row: Array, proposals: Proposals, labels: Sequence[str]) -> Detection:
    """From Xplique's layout."""
    columns = 5 + proposals.probabilities.shape[1]
    if row.shape != (columns,) or not np.isfinite(row).all():
        raise VxcodeError(
            f"a target array needs {columns} finite columns (4 + 1 + classes), got {row.shape}"
        )
    given = Proposals.from_array(row[None].astype(np.float32), proposals.background)
    class_id = int(given.scores().argmax())
    # Where the model has no objectness, that column only repeats the class score.
    scores = given.probabilities if proposals.objectness is None else given.scores()
    if scores[0, class_id] <= 0:
        raise VxcodeError("a target array needs an objectness and a class probability above 0")
    box, score = tuple(given.boxes[0].tolist()), float(scores[0, class_id])
    return Detection(box, class_id, label_of(class_id, labels), score, given.probabilities[0])
