"""`vxcode inspect`."""

from pathlib import Path
from typing import Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import say


@click.command()
@options.model_options
def inspect(model: Path, **rest: Any) -> None:
    """Show how a model is read and run.

    The output is a TOML file: save it, edit it, and pass it as --spec.
    """
    from vxcode_onnx.detector.inspection import inspect_model

    found = inspect_model(model, **rest)
    for title, tensors in (("input", found.model.inputs), ("output", found.model.outputs)):
        for tensor in tensors:
            say(f"# {title + ':':10}{tensor} {tensor.dtype}")
    say(f"# family:   {found.doubt or found.description.family}")
    say(f"# batching: {found.batching}")
    say(f"# windows:  {found.windows}")
    say("")
    if found.doubt:
        say("# A guess. Check every line against the model's own preprocessing and decoding,")
        say("# then delete the next line. docs/models.md lists more keys: the usual ones are")
        say("# mean and std in [input], background in [classes], [objectness], and labels.")
        say("unchecked = true")
    click.echo(found.description.to_toml(), nl=False)
