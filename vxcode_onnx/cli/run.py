"""`vxcode run`."""

import secrets
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vxcode_onnx.cli import options
from vxcode_onnx.cli.terminal import note, progress_bar, say, say_json
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import check_writable
from vxcode_onnx.settings import PICKS, modes_for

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
    if rest["picks"] and not annotations:
        raise click.UsageError("--pick needs --annotations")
    if "missed" in rest["picks"] and mode == "deletion":
        raise VxcodeError("a missed object has no detection to delete; use insertion")
    check_writable(out)

    from vxcode_onnx.runs import work
    from vxcode_onnx.runs.dataset import open_dataset
    from vxcode_onnx.runs.folder import open_folder
    from vxcode_onnx.runs.pools import open_pool
    from vxcode_onnx.runs.running import Run
    from vxcode_onnx.runs.selection import Selection
    from vxcode_onnx.truth.annotations import Annotations

    rest |= {name: tuple(sorted(set(rest[name]))) for name in ("picks", "labels", "indices")}
    selection = Selection(**{f.name: rest[f.name] for f in fields(Selection)})
    truth = Annotations(annotations) if annotations else None
    dataset = open_dataset(images, truth)
    if dataset.unannotated:
        note(f"leaving out {dataset.unannotated:,} images that the annotations don't list")

    with open_folder(out) as folder, open_pool(rest["workers"], rest["scheduler"], note) as pool:
        source = work.ModelSource(
            rest["model"].absolute(),
            rest["family"],
            rest["spec"] and rest["spec"].absolute(),
            rest["size"],
            rest["device"],
            rest["threads"] or pool.threads,
            secrets.token_hex(8),
        )
        first = next(iter(dataset.images.values()))
        identity = pool.executor.submit(work.identify, source, selection, first).result()
        chosen = {"mode": mode, "annotations": truth and truth.digest(), **asdict(selection)}
        folder.claim(identity | settings.record() | chosen)
        recipe = work.Recipe(source, selection, settings, identity)
        with progress_bar(f"explaining on {identity['provider']}") as progress:
            job = Run(
                recipe, modes_for(mode), rest["limit"], dataset, folder, pool, progress, _warn
            )
            try:
                job.complete()
            except KeyboardInterrupt:
                note(f"{job.tally.new:,} new explanations are saved; the same command goes on")
                raise
    _report(job.tally, out, identity["provider"], as_json)
    if job.tally.failures:
        raise click.exceptions.Exit(SOME_FAILED)


def _warn(image: str, reason: str) -> None:
    note(f"skipped {image!r}: {reason}")


def _report(tally: "Tally", out: Path, provider: str, as_json: bool) -> None:
    from vxcode_onnx.runs.folder import FAILURES

    (note if as_json else say)(
        f"{tally.images:,} images, {tally.targets:,} targets: {tally.new:,} new explanations on "
        f"{provider} and {tally.earlier:,} earlier ones, in {out}"
    )
    if tally.failures:
        note(f"error: {len(tally.failures):,} images were skipped; {out / FAILURES} says why")
    if as_json:
        say_json(asdict(tally) | {"provider": provider, "folder": str(out)})
