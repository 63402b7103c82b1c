"""Judge detections, and then their heat maps, by the annotations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.detector.matching import Labelled, class_key, match
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.metrics.pointing import box_region, energy_share, is_hit
from vxcode_onnx.settings import PICKS
from vxcode_onnx.truth.objects import ImageTruth, Truth

TRUE, FALSE, MISSED = PICKS
UNJUDGED = "unjudged"  # in a crowd, or of a class that nobody annotated


@dataclass(frozen=True)
class Pointing:
    """Against one region of ground truth."""

    hit: bool
    energy: float
    centre_hit: bool  # of a guess at the middle of the explained box


@dataclass(frozen=True)
class Verdict:
    kind: str
    box: Pointing | None = None
    mask: Pointing | None = None


def check_classes(truth: ImageTruth, labels: Iterable[str]) -> None:
    names = list(labels)
    if truth.classes and not set(map(class_key, truth.classes)) & set(map(class_key, names)):
        raise VxcodeError(
            f"the annotations' classes ({', '.join(truth.classes[:3])}, …) share no name with the "
            f"model's ({', '.join(names[:3])}, …); give the model its labels with --spec"
        )


def sort_out(
    detections: Sequence[Labelled], truth: ImageTruth
) -> tuple[list[tuple[str, int | None]], list[int]]:
    """Each detection's kind and object, and the objects that were missed.

    The most confident detection takes an object, so a second one on it is a false positive.
    """
    single = [index for index, each in enumerate(truth.objects) if not each.is_crowd]
    pairs = match(detections, [truth.objects[index] for index in single])
    annotated = set(map(class_key, truth.classes))
    kinds: list[tuple[str, int | None]] = []
    for index, detection in enumerate(detections):
        if index in pairs:
            kinds.append((TRUE, single[pairs[index]]))
        elif (annotated and class_key(detection.label) not in annotated) or any(
            _is_in_crowd(detection, each) for each in truth.objects
        ):
            kinds.append((UNJUDGED, None))
        else:
            kinds.append((FALSE, None))
    left = set(single) - {found for _, found in kinds}
    return kinds, sorted(index for index in left if not truth.objects[index].is_difficult)


def as_one(sorted_out: Sequence[tuple[str, int | None]]) -> tuple[str, list[int]]:
    """The kind and the objects of detections that are explained together."""
    kinds = {kind for kind, _ in sorted_out}
    objects = [found for _, found in sorted_out if found is not None]
    return (kinds.pop(), objects) if len(kinds) == 1 else (UNJUDGED, [])


def judge(kind: str, objects: Sequence[Truth], heat: Floats, peak: Array, centre: Array) -> Verdict:
    """`peak` and `centre` are masks of the image, as `heat` is a map of it."""
    size_wh = heat.shape[1], heat.shape[0]

    def against(regions: Sequence[Array | None]) -> Pointing | None:
        known = [region for region in regions if region is not None]
        if not known or len(known) < len(regions):
            return None
        region = np.any(known, axis=0)
        return Pointing(is_hit(peak, region), energy_share(heat, region), is_hit(centre, region))

    boxes = against([box_region(each.box, size_wh) for each in objects])
    return Verdict(kind, boxes, against([each.mask(size_wh) for each in objects]))


def centre_pixel(box: Box, size_wh: tuple[int, int]) -> Array:
    x, y = (box[0] + box[2]) // 2, (box[1] + box[3]) // 2
    return box_region((x, y, x + 1, y + 1), size_wh)


def _is_in_crowd(detection: Labelled, truth: Truth) -> bool:
    if not truth.is_crowd or class_key(truth.label) != class_key(detection.label):
        return False
    ours, theirs = np.array(detection.box), np.array(truth.box)
    sides = np.minimum(ours[2:], theirs[2:]) - np.maximum(ours[:2], theirs[:2])
    return bool(np.prod(np.maximum(sides, 0)) >= np.prod(ours[2:] - ours[:2]) / 2)
