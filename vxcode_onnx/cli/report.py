"""`vxcode report`."""

from pathlib import Path

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import progress_bar, say


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("-o", "--out", type=options.PATH, metavar="FILE", help="By default, DIR/report.html.")
def report(folder: Path, out: Path | None) -> None:
    """Write one HTML file that shows a result or a run, and works offline."""
    from vxcode_onnx.results.report import write_report

    with progress_bar("writing the report") as progress:
        path, count = write_report(folder, out, progress)
    say(f"report of {count:,} explanations: {path}")
