"""Which detections a user asked to have explained."""

from collections.abc import Sequence

from vxcode_onnx.arrays import Pixels
from vxcode_onnx.detector.detections import Detection
from vxcode_onnx.detector.detector import Detector
from vxcode_onnx.errors import VxcodeError


def choose_targets(
    detector: Detector,
    image: Pixels,
    threshold: float,
    indices: Sequence[int] = (),
    label: str | None = None,
    everything: bool = False,
) -> dict[int, Detection]:
    """The targets by their position in `detect`'s list. By default, the most confident."""
    if indices and (everything or label is not None):
        raise VxcodeError("--detection names the targets itself; drop --all and --label")
    detections = detector.detect(image, threshold)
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
        if label is None or detection.label.casefold() == label.casefold()
    ]
    if not matching:
        found = ", ".join(dict.fromkeys(detection.label for detection in detections))
        raise VxcodeError(f"no {label!r} scores {threshold} or more; the detections are {found}")
    return dict(matching if everything else matching[:1])
