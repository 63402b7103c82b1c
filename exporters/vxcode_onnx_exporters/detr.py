"""Export a Hugging Face DETR checkpoint."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers
from msgspec.structs import replace

from vxcode_onnx.detector.description import METADATA_KEY, Description, embedded_description
from vxcode_onnx.detector.families import DETR
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.files import staged
from vxcode_onnx.runtime.model import Model, outputs_agree

_TRACED_SHAPE = (2, 3, 224, 320)
_CHECKED_SHAPE = (3, 3, 301, 259)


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
    generator = torch.Generator().manual_seed(0)
    with staged(destination) as scratch, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.randn(_TRACED_SHAPE, generator=generator),),
            scratch,
            dynamo=False,  # tracing takes seconds, and the check below guards its blind spots
            opset_version=17,
            input_names=["pixel_values"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={
                "pixel_values": {0: "batch", 2: "height", 3: "width"},
                "logits": {0: "batch"},
                "pred_boxes": {0: "batch"},
            },
        )
        model = onnx.load(scratch)
        onnx.helper.set_model_props(model, {METADATA_KEY: description.to_json()})
        onnx.save(model, scratch, format="protobuf")

        images = torch.randn(_CHECKED_SHAPE, generator=generator)
        with torch.inference_mode():
            expected = [output.numpy() for output in module(images)]
        if not outputs_agree(Model(scratch).run(images.numpy()), expected):
            raise VxcodeError(f"the export of {checkpoint!r} doesn't agree with PyTorch; not saved")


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
        DETR, labels=labels, input=replace(DETR.input, **_preprocessing(checkpoint))
    )
    return detr.eval(), embedded_description(described.to_json())


def _preprocessing(checkpoint: str) -> dict[str, Any]:
    """How the checkpoint's image processor differs from DETR's usual one."""
    try:
        processor = transformers.DetrImageProcessor.from_pretrained(checkpoint)
    except OSError:
        raise VxcodeError(
            f"checkpoint {checkpoint!r} has no preprocessor_config.json; save the image processor "
            "that it was trained with beside it (processor.save_pretrained)"
        ) from None
    if not processor.do_resize or (processor.do_pad and processor.pad_size):
        # Such a model learns boxes relative to a canvas that we wouldn't give it.
        raise VxcodeError(
            f"checkpoint {checkpoint!r} was trained unresized or padded to a fixed size "
            "(do_resize, pad_size), which the exporter doesn't support"
        )
    fields: dict[str, Any] = {
        "divide_by": round(1 / processor.rescale_factor, 6) if processor.do_rescale else 1,
        "mean": tuple(processor.image_mean) if processor.do_normalize else (0, 0, 0),
        "std": tuple(processor.image_std) if processor.do_normalize else (1, 1, 1),
    }
    size = {key: value for key, value in dict(processor.size).items() if value}
    if size.keys() == {"shortest_edge", "longest_edge"}:
        return fields | {
            "shortest_side": size["shortest_edge"],
            "longest_side": size["longest_edge"],
        }
    if size.keys() == {"width", "height"}:
        return fields | {"resize": "stretch", "size_wh": (size["width"], size["height"])}
    if size.keys() == {"max_width", "max_height"} and size["max_width"] == size["max_height"]:
        return fields | {"shortest_side": size["max_width"], "longest_side": size["max_width"]}
    raise VxcodeError(f"checkpoint {checkpoint!r} resizes images in an unsupported way: {size}")
