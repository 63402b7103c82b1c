"""`vxcode export`."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import say
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import check_writable

_destination = click.option("-o", "--out", type=options.PATH, metavar="FILE", required=True)
_force = click.option("--force", is_flag=True, help="Replace FILE if it exists.")


@click.group()
def export() -> None:
    """Turn a PyTorch detector into a self-describing ONNX file."""


@export.command()
@click.option(
    "--checkpoint", metavar="NAME_OR_DIR", default="facebook/detr-resnet-50", show_default=True
)
@_destination
@_force
def detr(checkpoint: str, out: Path, force: bool) -> None:
    """Export a Hugging Face DETR checkpoint."""
    _exporter("detr", out, force).export_detr(checkpoint, out)
    say(f"exported {out}; it agrees with PyTorch")


@export.command("faster-rcnn")
@click.option(
    "--weights", type=options.PATH, metavar="FILE", help="By default, torchvision's for COCO."
)
@click.option(
    "--architecture",
    metavar="NAME",
    help="resnet50 by default; also resnet50-v2, resnet18, resnet34, resnet101, mobilenet and "
    "mobilenet-320. Read from --weights where they show it.",
)
@click.option("--labels", type=options.PATH, metavar="FILE", help="Class names, one a line.")
@click.option("--min-size", type=int, help="The shortest side in training, if not the usual one.")
@click.option("--max-size", type=int, help="The longest side in training, if not the usual one.")
@click.option(
    "--anchor-sizes", type=int, nargs=5, help="A ResNet's anchor size at each level, if changed."
)
@click.option(
    "--eps",
    type=click.FloatRange(0, 1),
    help="Batch norm's: 1e-5, but 0 in a model fine-tuned from torchvision's COCO resnet50.",
)
@_destination
@_force
def faster_rcnn(out: Path, force: bool, **recipe: Any) -> None:
    """Export a torchvision Faster R-CNN, with every proposal before the final NMS."""
    exporter = _exporter("faster_rcnn", out, force)
    exporter.export_faster_rcnn(exporter.Recipe(**recipe), out)
    say(f"exported {out}; it agrees with PyTorch")


def _exporter(name: str, out: Path, force: bool) -> ModuleType:
    if out.is_dir():
        raise VxcodeError(f"{str(out)!r} is a folder; -o takes a file name")
    if out.exists() and not force:
        raise VxcodeError(f"{str(out)!r} exists; pass --force to replace it")
    check_writable(out.parent)
    try:
        return importlib.import_module(f"vxcode_onnx_exporters.{name}")
    except ModuleNotFoundError as error:
        raise VxcodeError(
            f"exporting needs {error.name}, from the 'export' extra: "
            "pip install '.[export]' in a clone of vxcode-onnx"
        ) from None
