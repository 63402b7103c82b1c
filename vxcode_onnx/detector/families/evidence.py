"""What the families share: ways to look at a model, and common settings."""

from typing import Any

import msgspec

from vxcode_onnx.detector.description import Input
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runtime.model import Model

SOMETHING_ELSE = "?"  # a candidate that stands for look-alikes which no family covers
IMAGENET = Input(
    resize="shortest-side",
    color="rgb",
    divide_by=255,
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
)


def output_shapes(model: Model) -> dict[str, tuple[int | None, ...]]:
    return {spec.name: spec.shape for spec in model.outputs}


def input_names(model: Model) -> set[str]:
    return {spec.name for spec in model.inputs}


def is_size_fixed(model: Model) -> bool:
    return None not in model.image_input.shape[-3:]


def side_file(model: Model, name: str) -> Any:
    """A JSON or YAML file beside the model, or above its `onnx` folder. None if there is none."""
    folder = model.path.parent
    places = [folder / name, *[folder.parent / name] * (folder.name == "onnx")]
    for path in (path for path in places if path.is_file()):
        try:
            text = path.read_text("utf-8-sig")
            return (
                msgspec.json.decode(text) if path.suffix == ".json" else msgspec.yaml.decode(text)
            )
        except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
            raise VxcodeError(f"cannot read {str(path)!r}: {one_line(error)}") from None
    return None


def labels_by_id(names: dict[Any, Any], count: int = 0) -> tuple[str, ...]:
    """From a mapping whose keys may be text, in any order, with gaps."""
    by_id = {int(key): str(name) for key, name in names.items()}
    return tuple(by_id.get(i, "N/A") for i in range(max(count, max(by_id, default=-1) + 1)))
