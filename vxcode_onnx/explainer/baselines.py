"""Explain with D-RISE or occlusion. Each makes one heat map, which is scored in each mode."""

from collections.abc import Iterable
from dataclasses import replace

from vxcode_onnx.arrays import Floats
from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.explainer.recorder import Job, Recorder, in_turn
from vxcode_onnx.game.scorer import Scorer
from vxcode_onnx.methods.drise import MASK_SQUARES, drise, random_masks
from vxcode_onnx.methods.occlusion import occlusion
from vxcode_onnx.metrics.contributions import context_reliance
from vxcode_onnx.metrics.curves import Curve, pixel_curve

_MAX_HEAT_BYTES = 4 * 2**30


def run_drise(recorder: Recorder, jobs: list[Job]) -> None:
    stage, settings = recorder.stage, recorder.stage.settings
    targets = list(dict.fromkeys(job.target for job in jobs))
    width, height = stage.frame.size_wh
    if 4 * len(targets) * width * height > _MAX_HEAT_BYTES:
        raise VxcodeError(
            f"D-RISE's maps for {len(targets):,} targets at {width} × {height} would take over "
            f"{_MAX_HEAT_BYTES >> 30} GB; explain fewer at a time"
        )
    recorder.expect(settings.curve_steps + settings.masks * (i == 0) for i in range(len(jobs)))
    scorer = stage.scorer(targets)

    def rewards(masks: Iterable[Floats]) -> Iterable[Floats]:
        for outcomes in scorer(masks):
            recorder.count_pass()
            yield outcomes[:, 0]

    d = int(settings.grid or MASK_SQUARES)
    masks = random_masks(stage.frame.size_wh, settings.masks, d, settings.seed)
    maps = dict(zip(targets, drise(rewards, masks), strict=True))
    for job, game in recorder.games(jobs):
        curve = _curve(recorder, scorer, job, maps[job.target])
        reliance = context_reliance(game, job.layout)
        recorder.deliver(job, curve, saliency=maps[job.target], context_reliance=reliance)


def run_occlusion(recorder: Recorder, jobs: list[Job]) -> None:
    stage, settings = recorder.stage, recorder.stage.settings
    # A board remembers its rewards, so only the first job on it pays for the cells.
    firsts = {job.layout.grid: job for job in reversed(jobs)}.values()
    recorder.expect(
        settings.curve_steps + len(job.layout.grid.cells) * (job in firsts) for job in in_turn(jobs)
    )
    scorer = stage.scorer([])
    for job, game in recorder.games(jobs):
        grid = job.layout.grid
        heat = grid.paint(occlusion(game.in_mode("deletion")), grid.size_wh)
        curve = _curve(recorder, scorer, job, heat)
        reliance = context_reliance(game, job.layout)
        recorder.deliver(job, curve, saliency=heat, grid=grid.d, context_reliance=reliance)


def _curve(recorder: Recorder, scorer: Scorer, job: Job, heat: Floats) -> Curve:
    alone, steps = replace(scorer, targets=[job.target]), recorder.stage.settings.curve_steps
    return pixel_curve(alone, heat, job.mode, steps, recorder.count_pass)
