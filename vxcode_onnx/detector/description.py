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


Count = Annotated[int, Meta(ge=1)]
Extra = Literal["ones", "size-wh", "size-hw"] | float | tuple[float, ...]


class _Strict(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Input(_Strict, frozen=True, omit_defaults=True):
    """The model sees (pixel / divide_by - mean) / std, with mean and std in its colour order."""

    resize: Literal["stretch", "letterbox", "letterbox-centred", "shortest-side", "none"]
    color: Literal["rgb", "bgr"]
    divide_by: Positive = 1.0
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[Positive, Positive, Positive] = (1.0, 1.0, 1.0)
    layout: Literal["nchw", "nhwc"] = "nchw"
    size_wh: tuple[Side, Side] | None = None  # where the graph leaves it free
    shortest_side: Side = 800
    longest_side: Side = 1333
    floor_to_multiple: Annotated[int, Meta(ge=1, le=256)] = 1
    pad_to_multiple: Annotated[int, Meta(ge=1, le=256)] = 1
    pad_value: Annotated[int, Meta(ge=0, le=255)] | Literal["mean"] = 114
    antialias: bool = False  # Pillow's filters, not OpenCV's
    bicubic: bool = False
    extras: dict[str, Extra] = msgspec.field(default_factory=dict)  # the other inputs, by name


class Columns(_Strict, frozen=True, kw_only=True, omit_defaults=True):
    """A run of columns in an output of shape (batch, proposals, columns)."""

    output: str | Annotated[int, Meta(ge=0)] = 0  # its name or position
    first_column: Annotated[int, Meta(ge=0)] = 0
    transposed: bool = False  # the output is (batch, columns, proposals)


class Boxes(Columns, frozen=True, kw_only=True):
    format: Literal["xyxy", "yxyx", "xywh", "cxcywh"]
    units: Literal["pixels", "relative", "yolox-grid"]
    per_class: bool = False  # the output is (batch, proposals, classes, 4)


class Classes(Columns, frozen=True, kw_only=True):
    activation: Literal["none", "sigmoid", "softmax"]
    background: Literal["none", "first", "last"] = "none"
    count: Count | None = None  # by default, all the columns that follow


class Objectness(Columns, frozen=True, kw_only=True):
    activation: Literal["none", "sigmoid"] = "none"


class Description(_Strict, frozen=True, omit_defaults=True):
    """Either `classes`, or, for a model that picks its own boxes, `scores` and `class_ids`."""

    input: Input
    boxes: Boxes
    classes: Classes | None = None
    objectness: Objectness | None = None
    scores: Columns | None = None
    class_ids: Columns | None = None
    batch_axis: bool = True  # in the outputs
    nms_iou: Annotated[float, Meta(gt=0, le=1)] | None = None  # None: the model needs no NMS
    labels: tuple[str, ...] = ()  # by class id
    family: str = "custom"

    def __post_init__(self) -> None:
        parts = (self.classes is None, self.scores is not None, self.class_ids is not None)
        if len(set(parts)) > 1:
            raise ValueError("give either [classes], or both [scores] and [class_ids]")

    def to_json(self) -> str:
        return msgspec.json.encode(self._fields()).decode()

    def to_toml(self) -> str:
        return msgspec.toml.encode(self._fields()).decode()

    def _fields(self) -> dict[str, object]:
        return {"version": FORMAT_VERSION, **msgspec.to_builtins(self)}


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


def validated(description: Description, source: str) -> Description:
    """Check a description that was put together from files beside the model."""
    return _validate(msgspec.json.decode(description.to_json()), source)


def _validate(fields: object, source: str) -> Description:
    if isinstance(fields, dict) and fields.get("unchecked"):
        raise VxcodeError(f"{source} is still a guess: check it, and delete `unchecked = true`")
    version = fields.pop("version", FORMAT_VERSION) if isinstance(fields, dict) else FORMAT_VERSION
    if version != FORMAT_VERSION:
        raise VxcodeError(
            f"{source} has format version {version!r}; this release reads {FORMAT_VERSION}"
        )
    try:
        return msgspec.convert(fields, Description)
    except msgspec.ValidationError as error:
        raise VxcodeError(f"{source}: {one_line(error)}") from None
