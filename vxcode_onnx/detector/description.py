"""A model description: how to feed a detector and how to read it. See docs/models.md."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from vxcode_onnx.errors import VxcodeError, one_line

METADATA_KEY = "vxcode_description"
FORMAT_VERSION = 1
MIN_SIZE, MAX_SIZE = 32, 4096

Side = Annotated[int, Meta(ge=MIN_SIZE, le=MAX_SIZE)]
Positive = Annotated[float, Meta(gt=0)]


class _Strict(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Input(_Strict, frozen=True):
    """The model sees (pixel / divide_by - mean) / std, with mean and std in its colour order."""

    resize: Literal["stretch", "letterbox", "letterbox-centred", "shortest-side"]
    color: Literal["rgb", "bgr"]
    divide_by: Positive = 1.0
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
    layout: Literal["nchw", "nhwc"] = "nchw"
    size_wh: tuple[Side, Side] | None = None  # where the graph leaves it free
    shortest_side: Side = 800
    longest_side: Side = 1333
    pad_value: Annotated[int, Meta(ge=0, le=255)] = 114
    antialias: bool = False  # Pillow's bilinear filter, not OpenCV's


class _Columns(_Strict, frozen=True, kw_only=True):
    """A run of columns in an output of shape (batch, proposals, columns)."""

    output: str | Annotated[int, Meta(ge=0)] = 0  # its name or position
    first_column: Annotated[int, Meta(ge=0)] = 0


class Boxes(_Columns, frozen=True, kw_only=True):
    format: Literal["xyxy", "cxcywh"]
    units: Literal["pixels", "relative", "yolox-grid"]


class Classes(_Columns, frozen=True, kw_only=True):
    activation: Literal["none", "sigmoid", "softmax"]
    background: Literal["none", "first", "last"] = "none"


class Objectness(_Columns, frozen=True, kw_only=True):
    activation: Literal["none", "sigmoid"] = "none"


class Description(_Strict, frozen=True):
    input: Input
    boxes: Boxes
    classes: Classes
    objectness: Objectness | None = None
    nms_iou: Annotated[float, Meta(gt=0, le=1)] | None = None  # None: the model needs no NMS
    labels: tuple[str, ...] = ()  # by class column
    family: str = "custom"
    version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


def read_description(path: str | os.PathLike[str]) -> Description:
    source = f"description {os.fspath(path)!r}"
    try:
        fields = msgspec.toml.decode(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise VxcodeError(f"cannot read {source}: {error.strerror}") from None
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise VxcodeError(f"{source} is not TOML in UTF-8: {one_line(error)}") from None
    return _validate(fields, source)


def embedded_description(text: str) -> Description:
    source = "the description inside the model"
    try:
        return _validate(msgspec.json.decode(text), source)
    except msgspec.DecodeError as error:
        raise VxcodeError(f"{source} is not JSON: {one_line(error)}") from None


def _validate(fields: object, source: str) -> Description:
    version = fields.get("version", FORMAT_VERSION) if isinstance(fields, dict) else FORMAT_VERSION
    if version != FORMAT_VERSION:
        raise VxcodeError(
            f"{source} has format version {version!r}; this release reads {FORMAT_VERSION}"
        )
    try:
        return msgspec.convert(fields, Description)
    except msgspec.ValidationError as error:
        raise VxcodeError(f"{source}: {one_line(error)}") from None
