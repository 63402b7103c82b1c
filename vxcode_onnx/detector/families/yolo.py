"""Ultralytics' models and YOLOX: one output, whose shape alone never says how to read it."""

import ast
import functools
from typing import Any

from msgspec.structs import replace

from vxcode_onnx.detector.coco import COCO_LABELS
from vxcode_onnx.detector.decoding import YOLOX_STRIDES
from vxcode_onnx.detector.description import Boxes, Classes, Columns, Description, Input, Objectness
from vxcode_onnx.detector.families.evidence import SOMETHING_ELSE, is_size_fixed, labels_by_id
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.runtime.model import Model

YOLOX = Description(
    family="yolox",
    input=Input(resize="letterbox", color="bgr"),
    boxes=Boxes(format="cxcywh", units="yolox-grid"),
    objectness=Objectness(first_column=4),
    classes=Classes(first_column=5, activation="none"),
    nms_iou=0.45,
)
_LETTERBOX = Input(resize="letterbox-centred", color="rgb", divide_by=255, pad_to_multiple=32)
_STRETCH = replace(_LETTERBOX, resize="stretch")
_PIXELS, _RELATIVE = (
    Boxes(format="cxcywh", units="pixels"),
    Boxes(format="cxcywh", units="relative"),
)
_CLASSES = Classes(first_column=4, activation="none")
_PICKED: dict[str, Any] = {"scores": Columns(first_column=4), "class_ids": Columns(first_column=5)}
_ULTRALYTICS = (
    replace(YOLOX, family="yolov5", input=_LETTERBOX, boxes=_PIXELS),
    Description(
        _LETTERBOX,
        replace(_PIXELS, transposed=True),
        replace(_CLASSES, transposed=True),
        nms_iou=0.7,
        family="yolov8",
    ),
    Description(_LETTERBOX, replace(_PIXELS, format="xyxy"), **_PICKED, family="yolo-end-to-end"),
    Description(_STRETCH, _RELATIVE, _CLASSES, family="ultralytics-rt-detr"),
    Description(_STRETCH, _RELATIVE, **_PICKED, family="ultralytics-rt-detr-top-k"),
)
_MOST_PICKED = 1000  # rows; raw heads have thousands


def candidates(model: Model) -> list[str]:
    is_ultralytics = {"names", "stride"} <= model.metadata.keys()
    task = model.metadata.get("task", "detect")
    if is_ultralytics and task not in ("detect", "segment", "pose"):
        kind = "a classifier" if task == "classify" else f"an Ultralytics {task!r} model"
        raise VxcodeError(f"model {model.path.name!r} is {kind}, which gives no upright boxes")
    if len(model.outputs[0].shape) != 3:
        return []
    if is_ultralytics:
        return _from_metadata(model)
    if len(model.outputs) > 1 and len(model.outputs[1].shape) != 4:
        return []
    _, rows, columns = model.outputs[0].shape
    if rows is not None and rows in _yolox_anchor_counts(model):
        return ["yolox", "yolox-decoded", "yolov5"]  # YOLOv6 has these anchors and v5's rows
    if rows and rows <= _MOST_PICKED and (columns or rows + 1) > rows:
        return ["yolov8", SOMETHING_ELSE]
    if rows and rows <= _MOST_PICKED:
        return [
            "yolo-end-to-end",
            "ultralytics-rt-detr",
            "ultralytics-rt-detr-top-k",
            SOMETHING_ELSE,
        ]
    return ["yolov5", SOMETHING_ELSE]


def _from_metadata(model: Model) -> list[str]:
    _, rows, columns = model.outputs[0].shape
    classes = len(_labels(model))
    if model.contains(b"GridSample"):  # deformable attention
        layouts = {"ultralytics-rt-detr": 4 + classes, "ultralytics-rt-detr-top-k": 6}
        return [name for name, width in layouts.items() if columns in (width, None)]
    if "task" not in model.metadata:
        # YOLOv5's exporter, which later forks use for other heads.
        is_transposed = rows == 4 + classes
        return ["yolov8", SOMETHING_ELSE] if is_transposed else ["yolov5"]
    picks = model.metadata.get("end2end") == "True" or _literal(model, "args", {}).get("nms")
    # Older end-to-end exports don't say so, but are (batch, 300, 6).
    is_few_rows = rows is not None and columns is not None and columns < rows <= _MOST_PICKED
    return ["yolo-end-to-end" if picks or (is_few_rows and columns == 6) else "yolov8"]


def _literal(model: Model, key: str, default: Any) -> Any:
    """Ultralytics writes Python literals. They are parsed, never run."""
    try:
        return ast.literal_eval(model.metadata[key]) if key in model.metadata else default
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"its metadata {key!r} is not a plain value") from None


def _labels(model: Model) -> tuple[str, ...]:
    names = _literal(model, "names", {})
    return labels_by_id(names if isinstance(names, dict) else dict(enumerate(names)))


def _ultralytics(usual: Description, model: Model) -> Description:
    labels, classes = _labels(model), usual.classes
    if classes and labels:  # mask coefficients or keypoints may follow
        classes = replace(classes, count=len(labels))
    elif classes and len(model.outputs) > 1:
        raise ValueError("without metadata, its classes can't be told from its mask coefficients")
    height, width = _literal(model, "imgsz", (640, 640))
    spec = usual.input if is_size_fixed(model) else replace(usual.input, size_wh=(width, height))
    return replace(usual, input=spec, classes=classes, labels=labels)


def _yolox_anchor_counts(model: Model) -> list[int]:
    height, width = (n or 0 for n in model.image_input.shape[-2:])
    return [sum((height // s) * (width // s) for s in strides) for strides in YOLOX_STRIDES]


def _yolox(usual: Description, model: Model) -> Description:
    is_coco = model.outputs[0].shape[-1:] == (5 + len(COCO_LABELS),)
    return replace(usual, labels=COCO_LABELS if is_coco else ())


FAMILIES = {
    **{usual.family: functools.partial(_ultralytics, usual) for usual in _ULTRALYTICS},
    "yolox": functools.partial(_yolox, YOLOX),
    "yolox-decoded": functools.partial(
        _yolox, replace(YOLOX, family="yolox-decoded", boxes=_PIXELS)
    ),
}
