"""Which of an image's detections and objects a run explains."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.matching import class_key
from vxcode_onnx.detector.missed import Missed, class_names, find_class, missed_object
from vxcode_onnx.detector.targets import Part, Target
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.results.explanation import Member
from vxcode_onnx.truth.objects import ImageTruth
from vxcode_onnx.truth.verdicts import MISSED, as_one, check_classes, sort_out


@dataclass(frozen=True)
class Choice:
    """A target in plain values, which outlive the process that found it."""

    key: str  # unique in its image
    label: str
    members: list[Member]
    kind: str | None  # by the annotations, if there are any
    objects: list[int]  # its positions among them

    def modes(self, asked: Sequence[str]) -> Sequence[str]:
        return ["insertion"] if self.kind == MISSED else asked


@dataclass(frozen=True)
class Selection:
    threshold: float = 0.5
    max_score: float = 1.0
    labels: tuple[str, ...] = ()
    indices: tuple[int, ...] = ()
    picks: tuple[str, ...] = ()
    per_image: int | None = None
    together: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= self.max_score <= 1:
            raise VxcodeError(
                f"scores run from --threshold {self.threshold} to --max-score {self.max_score}, "
                "which must rise, between 0 and 1"
            )
        if self.together and MISSED in self.picks:
            raise VxcodeError("a missed object is explained alone; drop --together")

    def record(self) -> dict[str, Any]:
        """The same however it was spelt."""
        labels, indices = sorted(set(map(class_key, self.labels))), sorted(set(self.indices))
        return asdict(self) | {"labels": labels, "indices": indices, "picks": sorted(self.picks)}

    def check(self, names: dict[int, str], truth: ImageTruth | None) -> None:
        """Against the model's class names."""
        for label in self.labels:
            find_class(label, names)
        if truth:
            check_classes(truth, names.values())

    def choose(self, detector: Detector, pixels: Pixels, truth: ImageTruth | None) -> list[Choice]:
        detections = detector.detect(pixels, self.threshold)
        if truth:
            truth.check_size((pixels.shape[1], pixels.shape[0]))
        kinds, missed = sort_out(detections, truth) if truth else ([], [])

        def choice(key: str, positions: Sequence[int]) -> Choice:
            kind, objects = as_one([kinds[i] for i in positions]) if truth else (None, [])
            return _choice(key, [detections[i] for i in positions], kind, objects)

        wanted = [
            index
            for index, detection in enumerate(detections)
            if self._has_label(detection.label)
            and detection.score <= self.max_score
            and index in (self.indices or [index])
            and (not self.picks or kinds[index][0] in self.picks)
        ][: self.per_image]
        if self.together:
            return [choice("together", wanted)] if wanted else []
        choices = [choice(str(index), [index]) for index in wanted]
        if truth and MISSED in self.picks:
            choices += self._missed(detector, pixels, truth, missed)
        return choices[: self.per_image]

    def find_again(self, detector: Detector, pixels: Pixels, choice: Choice) -> list[Part]:
        if choice.kind == MISSED:
            [member] = choice.members
            return [Missed(member.box, member.class_id, member.label, member.score, self.threshold)]
        return [*detector.find_again(pixels, choice.members)]

    def _missed(
        self, detector: Detector, pixels: Pixels, truth: ImageTruth, missed: list[int]
    ) -> list[Choice]:
        proposals, choices = detector.propose(pixels), []
        known = set(map(class_key, class_names(proposals, detector.labels).values()))
        for index in missed:
            each = truth.objects[index]
            has_area = each.box[2] > each.box[0] and each.box[3] > each.box[1]
            if has_area and class_key(each.label) in known and self._has_label(each.label):
                part = missed_object(
                    proposals, detector.labels, pixels, each.box, each.label, self.threshold
                )
                choices.append(_choice(f"missed{index}", [part], MISSED, [index]))
        return choices

    def _has_label(self, label: str) -> bool:
        return not self.labels or class_key(label) in map(class_key, self.labels)


def _choice(key: str, parts: Sequence[Part], kind: str | None, objects: list[int]) -> Choice:
    return Choice(key, Target(tuple(parts)).label, list(map(Member.of, parts)), kind, objects)
