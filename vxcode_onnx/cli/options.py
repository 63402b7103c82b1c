"""Arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from vxcode_onnx.cli.terminal import note
from vxcode_onnx.files import DEFAULT_OUT
from vxcode_onnx.settings import (
    FILLS,
    METHODS,
    MODES,
    REWARDS,
    SEARCHES,
    XPLIQUE_OPERATORS,
    Settings,
)

if TYPE_CHECKING:
    from vxcode_onnx.arrays import Pixels
    from vxcode_onnx.detector.detector import Detector
    from vxcode_onnx.detector.targets import Part

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # whoever opens it names the trouble


def all_of(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _numbers(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[float] | None:
    try:
        return None if text is None else [float(n) for n in text.strip("[]() ").split(",")]
    except ValueError:
        raise click.BadParameter(f"expected four numbers, got {text!r}") from None


device_option = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda[:N] or another provider."
)
model_options = all_of(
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
scoring_options = all_of(
    click.option(
        "--reward",
        type=click.Choice([*REWARDS, *XPLIQUE_OPERATORS]),
        default=Settings.reward,
        metavar="NAME",
        help=f"{', '.join(REWARDS)}, or an Xplique operator's name.",
    ),
    click.option("--alpha", type=float, help="Weigh the box (0) against the class (1)."),
    click.option("--fill", type=click.Choice(FILLS), default=Settings.fill, help="Masked pixels."),
)
curve_option = click.option(
    "--curve-steps", default=Settings.curve_steps, help="Steps of a curve that goes by pixel."
)
search_options = all_of(
    click.option("--mode", type=click.Choice([*MODES, "both"]), default="both"),
    click.option(
        "--search", type=click.Choice(SEARCHES), help="fast by default; exact is the paper's."
    ),
    click.option(
        "--budget", type=int, metavar="PASSES", help="The most passes for each explanation."
    ),
    click.option("-r", default=Settings.r, help="Cells a step. From 2 on, the search is exact."),
    click.option("--top-l", default=Settings.top_l, help="With r ≥ 2, combine the best L cells."),
    click.option(
        "--gamma", default=Settings.gamma, help="With r ≥ 2, the share of cells to combine."
    ),
    click.option(
        "--grid", type=int, metavar="D", help="D × D cells. By default 8, 16 or 24, by box."
    ),
    click.option(
        "--reach", type=float, help="Test only cells this near a small box (0.2 = a fifth)."
    ),
    scoring_options,
)
explanation_options = all_of(
    click.option("--method", type=click.Choice(METHODS), default=Settings.method),
    search_options,
    click.option(
        "--steps", type=int, metavar="CELLS", help="Stop once this many cells are ordered."
    ),
    click.option("--masks", default=Settings.masks, help="How many D-RISE draws."),
    click.option("--seed", default=Settings.seed, help="Of D-RISE's masks."),
    curve_option,
)
detection_option = click.option(
    "--detection",
    "indices",
    type=int,
    multiple=True,
    metavar="K",
    help="A position in detect's list; may be repeated.",
)
label_option = click.option(
    "--label", metavar="NAME", help="Choose among detections of this class."
)
all_option = click.option("--all", "everything", is_flag=True, help="Take every detection.")
together_option = click.option("--together", is_flag=True, help="Explain the chosen boxes as one.")
target_options = all_of(
    detection_option,
    label_option,
    all_option,
    click.option(
        "--box",
        callback=_numbers,
        metavar="X1,Y1,X2,Y2",
        help="With --label: any box, detected or not.",
    ),
    together_option,
    threshold_option,
)
annotations_option = click.option(
    "--annotations", type=PATH, metavar="PATH", help="A COCO JSON file, or a folder of VOC XML."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")


def open_detector(options: dict[str, Any]) -> "Detector":
    """Take what `model_options` parsed out of `options`."""
    from vxcode_onnx.detector.detector import Detector

    chosen = {name: options.pop(name) for name in ("family", "spec", "size", "device")}
    return Detector(options.pop("model"), **chosen)


def settings_in(options: dict[str, Any]) -> Settings:
    """Checked before the model is loaded, which takes a while."""
    return Settings(**{f.name: options[f.name] for f in fields(Settings) if f.name in options})


def pop_targets(
    options: dict[str, Any], detector: "Detector", image: "Pixels"
) -> "dict[str, list[Part]]":
    """Take what `target_options` parsed out of `options`. The targets come by a short name."""
    from vxcode_onnx.detector.choosing import Request

    request = Request(**{f.name: options.pop(f.name) for f in fields(Request)})
    return request.targets(detector, image)


def announce(detector: "Detector") -> None:
    note(
        f"{detector.engine.model.path.name} ({detector.description.family}) on {detector.provider}"
    )
