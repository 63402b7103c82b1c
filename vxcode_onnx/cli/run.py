"""`vxcode run`."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import note, progress_bar, say, say_json
from vxcode_onnx.files import check_writable
from vxcode_onnx.settings import PICKS

if TYPE_CHECKING:
    from vxcode_onnx.runs.running import Tally

SOME_FAILED = 3  # the exit status
_COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@options.model_options
@click.argument("images", type=options.PATH)
@click.option(
    "-o", "--out", type=options.PATH, metavar="DIR", required=True, help="The run's folder."
)
@options.annotations_option
@click.option(
    "--pick",
    "picks",
    type=click.Choice(PICKS),
    multiple=True,
    help="With --annotations, explain only these; may be repeated.",
)
@click.option("--label", "labels", multiple=True, metavar="NAME", help="A class; may be repeated.")
@options.detection_option
@click.option("--all", is_flag=True, expose_value=False, hidden=True)  # the default here
@options.together_option
@options.threshold_option
@click.option("--max-score", default=1.0, help="The highest score to explain.")
@click.option("--per-image", type=_COUNT, metavar="N", help="The most targets in one image.")
@click.option("--limit", type=_COUNT, metavar="N", help="Stop after this many targets.")
@options.explanation_options
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, metavar="N", help="Local processes."
)
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster.")
@click.option("--threads", type=_COUNT, metavar="N", help="For each worker. By default, its share.")
@options.json_option
def run(
    images: Path, out: Path, annotations: Path | None, mode: str, as_json: bool, **rest: Any
) -> None:
    """Explain the detections in a folder of images. The same command resumes."""
    settings = options.settings_in(rest)
    check_writable(out)

    from vxcode_onnx.runs.dataset import open_dataset
    from vxcode_onnx.runs.selection import Selection
    from vxcode_onnx.runs.starting import Plan, open_run
    from vxcode_onnx.runs.work import ModelSource
    from vxcode_onnx.truth.annotations import Annotations

    paths = {name: rest[name] and rest[name].absolute() for name in ("model", "spec")}
    given = {name: rest[name] for name in ("family", "size", "device", "threads")}
    source = ModelSource(paths["model"], spec=paths["spec"], **given)
    selection = Selection(**{f.name: rest[f.name] for f in fields(Selection)})
    plan = Plan(
        source, selection, settings, mode, rest["limit"], rest["workers"], rest["scheduler"]
    )
    dataset = open_dataset(images, Annotations(annotations) if annotations else None, note)
    with open_run(plan, dataset, out, note) as job:
        provider = job.recipe.identity["provider"]
        try:
            with progress_bar(f"explaining on {provider}") as progress:
                job.complete(progress)
        except KeyboardInterrupt:
            note(f"new explanations saved: {job.tally.new:,}; the same command goes on")
            raise
    _report(job.tally, out, provider, as_json)
    if job.tally.failures:
        raise click.exceptions.Exit(SOME_FAILED)


def _report(tally: "Tally", out: Path, provider: str, as_json: bool) -> None:
    from vxcode_onnx.runs.folder import FAILURES

    (note if as_json else say)(
        f"images: {tally.images:,}, targets: {tally.targets:,}, explanations: {tally.new:,} new "
        f"on {provider} and {tally.earlier:,} earlier, in {out}"
    )
    if tally.failures:
        note(f"error: images skipped: {len(tally.failures):,}; {out / FAILURES} says why")
    if as_json:
        say_json(asdict(tally) | {"provider": provider, "folder": str(out)})
