"""`vxcode detect`."""

from pathlib import Path
from typing import Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import note, say, say_json
from vxcode_onnx.files import fresh_path, replace_file


@click.command()
@options.model_options
@click.argument("image", type=options.PATH)
@options.threshold_option
@options.out_option
@options.json_option
@click.pass_context
def detect(
    context: click.Context, /, image: Path, threshold: float, out: Path, as_json: bool, **rest: Any
) -> None:
    """List and draw the detections in an image.

    With --json, the picture is drawn only if -o is given.
    """
    from vxcode_onnx.images import read_image

    pixels = read_image(image)
    detector = options.open_detector(rest)
    detections = detector.detect(pixels, threshold)
    if detections:
        options.announce(detector)
    else:
        note(f"no detection in {str(image)!r} scores {threshold} or more")
    if as_json:
        say_json([detection.summary() for detection in detections])
    else:
        for index, found in enumerate(detections):
            box = ", ".join(f"{edge:.0f}" for edge in found.box)
            say(f"{index:3}  {found.score:.3f}  {found.label:16}  [{box}]")
    asked = context.get_parameter_source("out") is not click.core.ParameterSource.DEFAULT
    if detections and (asked or not as_json):
        from vxcode_onnx.results.figures import draw_detections, to_png

        picture = fresh_path(out, [image.stem, "detections"], ".png")
        replace_file(picture, to_png(draw_detections(pixels, detections)))
        note(f"picture: {picture}")
