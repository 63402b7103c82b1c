"""The `vxcode` command: parse, call, print. Commands import their work late, to start fast."""

import sys
import warnings
from collections.abc import Sequence

import click

from vxcode_onnx.cli.compare import compare
from vxcode_onnx.cli.demo import demo
from vxcode_onnx.cli.detect import detect
from vxcode_onnx.cli.evaluate import evaluate
from vxcode_onnx.cli.explain import explain
from vxcode_onnx.cli.export import export
from vxcode_onnx.cli.inspect import inspect
from vxcode_onnx.cli.report import report
from vxcode_onnx.cli.run import run
from vxcode_onnx.cli.score import score
from vxcode_onnx.cli.terminal import note
from vxcode_onnx.errors import VxcodeError, one_line


@click.group(
    commands=[compare, demo, detect, evaluate, explain, export, inspect, report, run, score],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="vxcode-onnx")
def vxcode() -> None:
    """Ask an ONNX object detector "why this box?"."""


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            status = vxcode.main(arguments, prog_name="vxcode", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        note(f"error: {' '.join(error.format_message().split())}")
        status = error.exit_code
    except (VxcodeError, OSError) as error:
        note(f"error: {one_line(error, 1000)}")
        status = 1
    except click.Abort:
        note("interrupted")
        status = 130
    sys.exit(status or 0)
