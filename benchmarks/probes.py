"""Single measurements. `processes.run_probe` starts each in a fresh process."""

import contextlib
import functools
import json
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from cases import Case, Setup, open_model

import vxcode_onnx as vx
from vxcode_onnx.arrays import Array, Floats
from vxcode_onnx.game.cells import Board, CellGame
from vxcode_onnx.methods.exact import ExactSearch
from vxcode_onnx.runtime.activations import Activations
from vxcode_onnx.runtime.devices import open_session, session_options
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.whole_passes import WholePasses

_WARM_UP = 3


class _Enough(Exception):
    pass


def _time_search(board: Board, setup: Setup, passes: int) -> dict[str, Any]:
    """Run the paper's search for so many passes, commits and all."""
    times, peaks = [], []

    def on_pass() -> None:
        times.append(time.perf_counter())
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        if len(times) > _WARM_UP + passes:
            raise _Enough

    board.on_pass = on_pass
    with contextlib.suppress(_Enough):
        ExactSearch().run(CellGame(board, 0, "insertion"), setup.candidates)
    return {
        "grid": setup.grid.d,
        "seconds_a_pass": float(np.diff(times[_WARM_UP:]).mean()),
        "peak_mb_by_pass": [peaks[len(peaks) // 4], peaks[-1]],
    }


def pytorch(case: Case, device: str, passes: int) -> dict[str, Any]:
    """The paper's way: eager PyTorch, one masked image at a time, Eq. 3 in tensors."""
    import torch

    from vxcode_onnx_exporters.detr import load_detr

    setup = Setup.of(case, open_model(case.model, device="cpu"))
    place = device if device.startswith("cuda") else "cpu"
    model = load_detr("facebook/detr-resnet-50")[0].to(place)
    shown, hidden = (
        torch.tensor(x, device=place) for x in (setup.variants.shown, setup.variants.hidden)
    )
    box = torch.tensor(np.divide(setup.target.box, np.tile(setup.frame.image_wh, 2)), device=place)
    classes = torch.tensor(setup.target.probabilities, device=place)
    heights, widths = np.diff(setup.grid.row_edges), np.diff(setup.grid.column_edges)

    def score(masks: Iterable[Array]) -> Iterator[Floats]:
        for mask in masks:
            visible = torch.tensor(mask.repeat(heights, 0).repeat(widths, 1), device=place)
            outputs = model(pixel_values=torch.where(visible, shown, hidden))
            centres, sizes = outputs.pred_boxes[0].split(2, dim=1)
            low, high = (centres - sizes / 2).clamp(0, 1), (centres + sizes / 2).clamp(0, 1)
            shared = (high.minimum(box[2:]) - low.maximum(box[:2])).clamp(min=0).prod(1)
            ious = shared / ((high - low).prod(1) + (box[2:] - box[:2]).prod() - shared)
            cosines = torch.cosine_similarity(outputs.logits[0].softmax(1), classes[None])
            yield np.array([[(ious * cosines).max().item(), 0, 0]])

    with torch.inference_mode():
        return _time_search(Board(score, setup.grid.d), setup, passes)


def plain(case: Case, device: str, passes: int) -> dict[str, Any]:
    """The user's file in a default ONNX Runtime session, one whole image at a time."""
    setup = Setup.of(case, open_model(case.model, device=device))
    engine, options = setup.detector.engine, type(session_options())()
    session = open_session(engine.model.path, options, engine.device)

    def forward(tensor: Array) -> Any:
        return session.run(None, {engine.model.image_input.name: tensor})

    return _time_search(
        setup.board(WholePasses(forward, Streams(1), setup.variants)), setup, passes
    )


def whole(case: Case, device: str, passes: int) -> dict[str, Any]:
    """Our optimised graph, with windows off."""
    setup = Setup.of(case, open_model(case.model, device="cpu"))
    compiled = setup.detector.engine.compiled(setup.variants)
    if compiled is None:
        raise SystemExit("the model could not be optimised")
    without_windows = compiled.passes(setup.variants, windows=False)
    return _time_search(setup.board(without_windows), setup, passes)


def default(case: Case, device: str, passes: int) -> dict[str, Any]:
    setup = Setup.of(case, open_model(case.model, device=device))
    return _time_search(setup.board(), setup, passes)


def api(case: Case, device: str, **options: Any) -> dict[str, Any]:
    """Both modes through the Python API, from a loaded model."""
    detector = open_model(case.model, device=device)
    in_passes = _time_the_passes()
    started = time.perf_counter()
    image, target = case.load(detector)
    first_pass: list[float] = []

    def note_first_pass(share: float) -> None:
        if not first_pass:
            first_pass.extend([time.perf_counter(), in_passes()])

    results = vx.explain(detector, image, target, "both", note_first_pass, **options)
    ended = time.perf_counter()
    return {
        "seconds": ended - started,
        "share_outside_passes": 1 - (in_passes() - first_pass[1]) / (ended - first_pass[0]),
        "results": [result.to_dict() for result in results],
    }


def _time_the_passes() -> Callable[[], float]:
    """Add up the time in windowed passes. It means something only for one pass at a time."""
    spent = 0.0

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def wrapper(*arguments: Any) -> Any:
            nonlocal spent
            before, started = spent, time.perf_counter()
            result = method(*arguments)
            spent = before + time.perf_counter() - started  # a nested call is counted once
            return result

        return wrapper

    for name in ("fill", "prepare", "compute", "commit", "copy_frontier", "finish"):
        setattr(Activations, name, timed(getattr(Activations, name)))
    return lambda: spent


if __name__ == "__main__":
    probe, fields, device_name, keywords = json.loads(sys.argv[1])
    print(json.dumps(globals()[probe](Case(**fields), device_name, **keywords)))
