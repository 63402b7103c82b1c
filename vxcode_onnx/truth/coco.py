"""COCO's JSON."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from vxcode_onnx.truth.objects import ImageTruth, Truth, in_order

_Id = int | str
_Place = Annotated[float, Meta(ge=-1e7, le=1e7)]


class _Image(Struct):
    id: _Id
    file_name: str
    width: int | None = None
    height: int | None = None


class _Annotation(Struct):
    image_id: _Id
    category_id: _Id
    bbox: tuple[_Place, _Place, _Place, _Place]
    iscrowd: bool | None = False
    segmentation: list[list[float] | float] | dict[str, Any] | None = None


class _Category(Struct):
    id: _Id
    name: str


class _File(Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = msgspec.field(default_factory=list)


def _outline(entry: _Annotation) -> Any:
    given = entry.segmentation or None
    is_bare_polygon = isinstance(given, list) and isinstance(given[0], float)
    return [given] if is_bare_polygon else given


def read_coco(path: Path) -> list[ImageTruth]:
    # From bytes, `json` reads UTF-8 and UTF-16, with or without a byte-order mark.
    content = msgspec.convert(json.loads(path.read_bytes()), _File, strict=False)
    names = {str(category.id): category.name.strip() for category in content.categories}
    image_ids = {str(image.id) for image in content.images}
    if len(image_ids) < len(content.images) or len(names) < len(content.categories):
        raise ValueError("two images, or two categories, have the same id")
    objects: defaultdict[str, list[Truth]] = defaultdict(list)
    for entry in content.annotations:
        if str(entry.category_id) not in names:
            raise ValueError(f"category {entry.category_id} is used, but not listed")
        x, y, width, height = entry.bbox
        # A box that was drawn from its far corner may have negative sides.
        (left, right), (top, bottom) = sorted((x, x + width)), sorted((y, y + height))
        box, label = (left, top, right, bottom), names[str(entry.category_id)]
        truth = Truth(box, label, is_crowd=bool(entry.iscrowd), outline=_outline(entry))
        objects[str(entry.image_id)].append(truth)
    classes = tuple(sorted(names.values()))
    return [
        ImageTruth(
            (image.file_name,),
            (image.width, image.height) if image.width and image.height else None,
            in_order(objects[str(image.id)]),
            classes,
        )
        for image in content.images
    ]
