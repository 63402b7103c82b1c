"""`vxcode export`."""

import importlib
from pathlib import Path
from types import ModuleType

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
