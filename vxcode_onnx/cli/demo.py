"""`vxcode demo`."""

from pathlib import Path

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.explain import explain
from vxcode_onnx.cli.export import detr
from vxcode_onnx.cli.terminal import note

PHOTO = Path(__file__).parent.parent / "data" / "coffee.jpg"


@click.command()
@click.option(
    "--model",
    type=options.PATH,
    default=Path("models/detr.onnx"),
    show_default=True,
    help="DETR is exported here, unless the file exists.",
)
@options.device_option
@options.out_option
@click.pass_context
def demo(context: click.Context, model: Path, device: str, out: Path) -> None:
    """Explain one of DETR's detections in a bundled photo."""
    if not model.exists():
        note("exporting facebook/detr-resnet-50 (a 167 MB download, once)")
        context.invoke(detr, out=model)
    note("photo: a coffee cup, by Rachel Michetti (CC0)")
    context.invoke(explain, model=model, image=PHOTO, size=480, device=device, out=out)
