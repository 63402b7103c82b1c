"""Compare our D-RISE with `xaitk-saliency`'s, on YOLOX-nano: the maps, and the time.

Run it in an environment of its own, with `pip install xaitk-saliency .`.
"""

import itertools
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
from cases import PHOTOS, open_model, table
from xaitk_saliency.impls.gen_detector_prop_sal.drise_scoring import DRISEScoring
from xaitk_saliency.impls.perturb_image.rise import RISEGrid
from xaitk_saliency.utils.masking import occlude_image_streaming

import vxcode_onnx as vx
from vxcode_onnx.arrays import Floats, Pixels
from vxcode_onnx.settings import Options

_MASKS, _SEEDS = 1000, (0, 1, 2)
_KEPT = 100  # proposals a mask; it holds them all in memory


def theirs(detector: vx.Detector, image: Pixels, targets: list[vx.Detection], seed: int) -> Floats:
    """Its own parts, without the slower `DetectImageObjects` wrapper, which drops objectness."""
    masks, frame, found = RISEGrid(_MASKS, 16, 0.5, seed)(image), detector.frame(image), []
    for masked in occlude_image_streaming(image, masks):
        outputs = detector.engine.model.run(detector.tensor(masked, frame))
        rows = detector.decoder.decode(outputs, frame).to_array()
        found.append(rows[np.argpartition(-rows[:, 4], _KEPT)[:_KEPT]])
    references = np.array([[*target.box, 1, *target.probabilities] for target in targets])
    return np.asarray(DRISEScoring()(references, np.array(found), masks))


def ours(detector: vx.Detector, image: Pixels, targets: list[vx.Detection], seed: int) -> Floats:
    options: Options = {
        "method": "drise",
        "reward": "drise",
        "masks": _MASKS,
        "seed": seed,
        "curve_steps": 2,
    }
    results = vx.explain_many(detector, image, targets, "insertion", **options)
    return np.array([result.heatmap for result in results])


def main() -> None:
    detector = open_model("yolox-nano", device="cpu")
    image = detector.frame(vx.read_image(PHOTOS / "000000005001.jpg")).pixels
    targets = detector.detect(image)[:5]
    vx.explain(detector, image, targets[0], method="drise", masks=10, curve_steps=2)  # compiles

    def timed(way: Callable[..., Floats], seeds: tuple[int, ...]) -> tuple[list[Floats], float]:
        started = time.perf_counter()
        maps = [way(detector, image, targets, seed) for seed in seeds]
        return maps, (time.perf_counter() - started) / len(seeds)

    (their_maps, their_time), (our_maps, our_time) = timed(theirs, _SEEDS), timed(ours, _SEEDS)
    with mock.patch.object(detector.engine, "compiled", lambda variants: None):
        plain_time = timed(ours, _SEEDS[:1])[1]
    rows = []
    for name, pairs in {
        "xaitk with another of its seeds": itertools.combinations(their_maps, 2),
        "xaitk with ours": itertools.product(their_maps, our_maps),
    }.items():
        each = [
            np.mean([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(*pair, strict=True)])
            for pair in pairs
        ]
        rows.append([name, f"{np.mean(each):.3f}", f"{min(each):.3f} to {max(each):.3f}"])
    print(table(f"Correlation, {len(targets)} boxes", ["Maps", "Mean", "Pairs of seeds"], rows))
    times = [[f"{seconds:.1f}" for seconds in (their_time, plain_time, our_time)]]
    print(table(f"Seconds for {_MASKS:,} masks", ["xaitk", "Ours, same session", "Ours"], times))


if __name__ == "__main__":
    main()
