"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vxcode_onnx.cli.terminal import note

if TYPE_CHECKING:
    from vxcode_onnx.detector.detector import Detector

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # whoever opens it names the trouble
DEFAULT_OUT = Path("vxcode-out")


def _all_of(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


device_option = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda[:N] or another provider."
)
model_options = _all_of(
    click.argument("model", type=PATH),
    click.option("--family", metavar="NAME", help="The model's family, if its file doesn't say."),
    click.option("--spec", type=PATH, metavar="FILE", help="A TOML description of the model."),
    click.option(
        "--size", type=int, help="The input's shortest side, if the model allows a choice."
    ),
    device_option,
)
out_option = click.option(
    "-o",
    "--out",
    type=PATH,
    metavar="DIR",
    default=DEFAULT_OUT,
    show_default=True,
    help="Where results go. Nothing in it is overwritten.",
)
threshold_option = click.option(
    "--threshold", default=0.5, show_default=True, help="The lowest score that is a detection."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")


def open_detector(options: dict[str, Any]) -> "Detector":
    """Take what `model_options` parsed out of `options`."""
    from vxcode_onnx.detector.detector import Detector

    chosen = {name: options.pop(name) for name in ("family", "spec", "size", "device")}
    return Detector(options.pop("model"), **chosen)


def announce(detector: "Detector") -> None:
    note(
        f"{detector.engine.model.path.name} ({detector.description.family}) on {detector.provider}"
    )
