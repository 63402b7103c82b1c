"""Trace a module to a self-describing ONNX file, and keep it only if it is right."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from vxcode_onnx.detector.description import METADATA_KEY, Description
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import staged
from vxcode_onnx.runtime.model import Model, Outputs

_TRACED_SHAPE = (2, 3, 224, 320)
_CHECKED_SHAPE = (3, 3, 301, 259)


def export_checked(
    module: Any,
    names: Sequence[str],
    description: Description,
    agrees: Callable[[Outputs, Any], bool],
    destination: Path,
) -> None:
    """`names` are the input's, then the outputs'. `agrees` is asked at another size and batch."""
    generator = torch.Generator().manual_seed(0)
    free_axes = {name: {0: "batch"} for name in names}
    free_axes[names[0]] |= {2: "height", 3: "width"}
    with staged(destination) as scratch, warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module,
            (torch.randn(_TRACED_SHAPE, generator=generator),),
            scratch,
            dynamo=False,  # tracing takes seconds, and the check below guards its blind spots
            opset_version=17,
            autograd_inlining=False,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes=free_axes,
        )
        model = onnx.load(scratch, format="protobuf")
        onnx.helper.set_model_props(model, {METADATA_KEY: description.to_json()})
        onnx.save(model, scratch, format="protobuf")

        images = torch.randn(_CHECKED_SHAPE, generator=generator)
        if not agrees(Model(scratch).run(images.numpy()), images):
            raise VxcodeError("the export doesn't agree with PyTorch, so it was not saved")
