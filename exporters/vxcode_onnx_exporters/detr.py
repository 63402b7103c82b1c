"""Export a Hugging Face DETR checkpoint."""

from pathlib import Path
from typing import Any

import torch
import transformers
from msgspec.structs import replace

from vxcode_onnx.detector.description import Description, validated
from vxcode_onnx.detector.families.hugging_face import DETR, with_processor
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runtime.model import Outputs, outputs_agree
from vxcode_onnx_exporters.tracing import export_checked


class _Tensors(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, detr: Any) -> None:
        super().__init__()
        self.detr = detr

    def forward(self, pixel_values: Any) -> tuple[Any, Any]:
        outputs = self.detr(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


def export_detr(checkpoint: str, destination: Path) -> None:
    """Write one ONNX file with free batch, height and width, if it agrees with PyTorch."""
    detr, description = load_detr(checkpoint)
    module = _Tensors(detr).eval()

    def agrees(outputs: Outputs, images: Any) -> bool:
        return outputs_agree(outputs, [output.numpy() for output in module(images)])

    export_checked(
        module, ["pixel_values", "logits", "pred_boxes"], description, agrees, destination
    )


def load_detr(checkpoint: str) -> tuple[Any, Description]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
        if config.model_type != "detr":
            raise ValueError(f"it is a {config.model_type!r} model, not DETR")
        detr, report = transformers.DetrForObjectDetection.from_pretrained(
            checkpoint, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:  # they would be left random
            raise ValueError(f"it has no weights for {sorted(report['missing_keys'])[0]}")
    except Exception as error:
        raise VxcodeError(f"cannot load checkpoint {checkpoint!r}: {one_line(error)}") from None
    labels = tuple(str(config.id2label[i]) for i in range(config.num_labels))
    described = replace(
        DETR, labels=labels, input=with_processor(DETR.input, _processor(checkpoint))
    )
    return detr.eval(), validated(described, f"checkpoint {checkpoint!r}")


def _processor(checkpoint: str) -> dict[str, Any]:
    try:
        return dict(transformers.DetrImageProcessor.from_pretrained(checkpoint).to_dict())
    except OSError:
        raise VxcodeError(
            f"checkpoint {checkpoint!r} has no preprocessor_config.json; save the image processor "
            "that it was trained with beside it (processor.save_pretrained)"
        ) from None
