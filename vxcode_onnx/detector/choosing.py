"""Which detections a user asked to have explained."""

from collections.abc import Sequence
from dataclasses import dataclass

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detections import Detection
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.detector.matching import class_key
from vxcode_onnx.detector.targets import Part
from vxcode_onnx.errors import VxcodeError


@dataclass(frozen=True)
class Request:
    threshold: float
    indices: Sequence[int] = ()
    label: str | None = None
    everything: bool = False
    box: Sequence[float] | None = None
    together: bool = False

    def targets(self, detector: Detector, image: Pixels) -> dict[str, list[Part]]:
        if self.box is not None:
            return {"box": [self._at_box(self.box, detector, image)]}
        detections = detector.detect(image, self.threshold)
        everything = self.everything or (self.together and not self.indices)
        chosen = choose(detections, self.threshold, self.indices, self.label, everything)
        if self.together:
            return {"together": list(chosen.values())}
        return {str(index): [detection] for index, detection in chosen.items()}

    def _at_box(self, box: Sequence[float], detector: Detector, image: Pixels) -> Part:
        if self.label is None or self.indices or self.everything or self.together:
            raise VxcodeError("--box takes --label, and none of --detection, --all and --together")
        return detector.target_at(image, box, self.label, self.threshold)


def choose(
    detections: Sequence[Detection],
    threshold: float,
    indices: Sequence[int] = (),
    label: str | None = None,
    everything: bool = False,
) -> dict[int, Detection]:
    """The targets by their position in `detect`'s list. By default, the most confident."""
    if indices and (everything or label is not None):
        raise VxcodeError("--detection names the targets itself; drop --all and --label")
    if not detections:
        raise VxcodeError(f"no detection scores {threshold} or more; try a lower --threshold")
    for index in indices:
        if not 0 <= index < len(detections):
            raise VxcodeError(
                f"there is no detection {index}: they run from 0 to {len(detections) - 1}"
            )
    if indices:
        return {index: detections[index] for index in indices}
    matching = [
        (index, detection)
        for index, detection in enumerate(detections)
        if label is None or class_key(detection.label) == class_key(label)
    ]
    if not matching:
        found = ", ".join(dict.fromkeys(detection.label for detection in detections))
        raise VxcodeError(f"no {label!r} scores {threshold} or more; the detections are {found}")
    return dict(matching if everything else matching[:1])


def choose_pairs(
    first: Sequence[Detection],
    second: Sequence[Detection],
    pairs: dict[int, int],
    threshold: float,
    indices: Sequence[int],
    label: str | None,
    everything: bool,
) -> dict[int, tuple[Detection, Detection]]:
    """As `choose`, among the first model's detections that `pairs` matches with the second's."""
    wanted = choose(first, threshold, indices, label, everything or not indices)
    shared = [index for index in wanted if index in pairs]
    if not shared or (indices and len(shared) < len(wanted)):
        lone = next(each.label for index, each in wanted.items() if index not in pairs)
        others = ", ".join(dict.fromkeys(each.label for each in second)) or "nothing"
        raise VxcodeError(
            f"MODEL_B has no detection that matches MODEL_A's {lone!r} in class and box; "
            f"at a threshold of {threshold} it finds {others}"
        )
    return {
        i: (first[i], second[pairs[i]]) for i in (shared if indices or everything else shared[:1])
    }
