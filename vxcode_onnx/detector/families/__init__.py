"""The detector families that need no description from the user.

Each module has `FAMILIES`, which describe a model by name, and `candidates`, the names that a
model's metadata and signature leave open. One candidate is a certainty.
"""

from collections.abc import Callable

from vxcode_onnx.detector.description import (
    METADATA_KEY,
    Description,
    embedded_description,
    validated,
)
from vxcode_onnx.detector.families import (
    hugging_face,
    mmdeploy,
    paddle,
    rf_detr,
    rt_detr,
    tensorflow,
    torchvision,
    xplique,
    yolo,
)
from vxcode_onnx.detector.families.evidence import SOMETHING_ELSE
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runtime.model import Model

_MODULES = (
    hugging_face,
    rt_detr,
    rf_detr,
    tensorflow,
    mmdeploy,
    paddle,
    torchvision,
    yolo,
    xplique,
)
FAMILIES: dict[str, Callable[[Model], Description]] = {
    name: describe for module in _MODULES for name, describe in module.FAMILIES.items()
}


def describe(model: Model, family: str | None) -> Description:
    if METADATA_KEY in model.metadata:
        embedded = embedded_description(model.metadata[METADATA_KEY])
        if family in (None, embedded.family):
            return embedded
    if family is not None and family not in FAMILIES:
        raise VxcodeError(f"unknown family {family!r}; the families are {', '.join(FAMILIES)}")
    try:
        names: list[str] = next(filter(None, (module.candidates(model) for module in _MODULES)), [])
        family = family or _recognise(model, names)
        description = FAMILIES[family](model)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # Metadata and side files are other programs' output, and may hold anything.
        raise VxcodeError(
            f"cannot read model {model.path.name!r} as {family or 'any family'} "
            f"({type(error).__name__}: {one_line(error)}); describe it with --spec"
        ) from None
    if names and not {description.family, SOMETHING_ELSE} & set(names):
        raise VxcodeError(
            f"model {model.path.name!r} shows itself to be {' or '.join(names)}, not {family}; "
            "to read it another way, pass --spec"
        )
    return validated(description, f"the {family} settings of {model.path.name!r}")


def _recognise(model: Model, names: list[str]) -> str:
    name, outputs = repr(model.path.name), ", ".join(map(str, model.outputs))
    if len(names) == 1:
        return names[0]
    if names:
        flags = " or ".join(f"--family {n}" for n in names if n != SOMETHING_ELSE)
        raise VxcodeError(
            f"model {name} doesn't show how it is to be read; pass {flags}, or --spec FILE"
        )
    if (
        len(model.outputs) == 1
        and len(model.outputs[0].shape) == 2
        and model.outputs[0].shape[1] != 6
    ):
        raise VxcodeError(f"model {name} looks like a classifier: its only output is {outputs}")
    raise VxcodeError(
        f"model {name} is of no known family (outputs: {outputs}); "
        "`vxcode inspect` prints a description to edit and pass as --spec"
    )
