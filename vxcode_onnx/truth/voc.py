"""PASCAL VOC's XML, one file an image."""

import math
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from vxcode_onnx.truth.objects import ImageTruth, Truth, in_order


def read_voc(root: Path, files: list[Path]) -> list[ImageTruth]:
    images = []
    for path in files:
        try:
            images.append(_read(path, path.relative_to(root).as_posix()))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise ValueError(f"{path.name}: {error}") from None
    classes = tuple(sorted({truth.label for image in images for truth in image.objects}))
    return [replace(image, classes=classes) for image in images]


def _read(path: Path, name: str) -> ImageTruth:
    root = ElementTree.fromstring(path.read_bytes())
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag}>, not <annotation>")
    width, height = (int(float(_text(root, f"size/{side}", "0"))) for side in ("width", "height"))
    return ImageTruth(
        # Files get renamed, and <filename> then keeps the old name.
        (name, _text(root, "filename", name)),
        (width, height) if width and height else None,
        in_order([_truth(element) for element in root.iterfind("object")]),
        classes=(),
    )


def _truth(element: ElementTree.Element) -> Truth:
    sides = ("xmin", "ymin", "xmax", "ymax")
    left, top, right, bottom = (float(_text(element, f"bndbox/{side}")) for side in sides)
    if not (left <= right and top <= bottom and math.isfinite(left + top + right + bottom)):
        raise ValueError(f"a box runs from ({left:g}, {top:g}) to ({right:g}, {bottom:g})")
    is_difficult = _text(element, "difficult", "0").casefold() in ("1", "true")
    # VOC counts pixels from 1, and includes both ends.
    box = max(left - 1, 0), max(top - 1, 0), right, bottom
    return Truth(box, _text(element, "name"), is_difficult=is_difficult)


def _text(element: ElementTree.Element, path: str, default: str = "") -> str:
    if text := (element.findtext(path) or "").strip() or default:
        return text
    raise ValueError(f"an object has no <{path}>")
