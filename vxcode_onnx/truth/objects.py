"""The annotated objects of an image."""

import hashlib
import warnings
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.detector.detections import Box
from vxcode_onnx.errors import VxcodeError, one_line


@dataclass(frozen=True)
class Truth:
    box: Box
    label: str
    is_crowd: bool = False  # many objects under one box
    is_difficult: bool = False
    outline: Any = None  # COCO's polygons or run lengths

    def mask(self, size_wh: tuple[int, int]) -> Array | None:
        from pycocotools import mask as codec

        outline, shape = self.outline, list(size_wh[::-1])
        try:
            if isinstance(outline, list):
                polygons = [polygon for polygon in outline if len(polygon) >= 6]
                outline = polygons and codec.merge(codec.frPyObjects(polygons, *shape))
            elif outline and list(outline["size"]) != shape:
                raise ValueError(f"its size is {outline['size']}, not {shape}")
            elif outline and isinstance(outline["counts"], list):
                outline = codec.frPyObjects(outline, *shape)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return np.asarray(codec.decode(outline), bool) if outline else None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise VxcodeError(
                f"the mask of a {self.label!r} is unreadable: {one_line(error)}"
            ) from None


@dataclass(frozen=True)
class ImageTruth:
    names: tuple[str, ...]  # that the image may go by, the surest first
    size_wh: tuple[int, int] | None
    objects: list[Truth]
    classes: tuple[str, ...]  # all that the data set annotates

    def digest(self) -> str:
        """Of what it says, however its file was saved."""
        content = (self.size_wh, self.objects, self.classes)
        return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]

    def check_size(self, image_wh: tuple[int, int]) -> None:
        if self.size_wh not in (None, image_wh):
            sizes = (f"{width} × {height}" for width, height in (self.size_wh or (0, 0), image_wh))
            raise VxcodeError(
                "the annotations are for a {} image, but upright it is {}".format(*sizes)
            )


def in_order(objects: list[Truth]) -> list[Truth]:
    """So that a file's own order changes nothing."""
    return sorted(objects, key=lambda truth: (truth.box, truth.label))
