"""D-RISE (Petsiuk et al. 2021): average random masks, each weighted by its reward."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from vxcode_onnx.arrays import Floats
from vxcode_onnx.jit import kernel

MASK_SQUARES = 16  # along each side, by default
_SHOWN = 0.5  # the chance of each of a mask's squares


def random_masks(size_wh: tuple[int, int], count: int, d: int, seed: int) -> Iterator[Floats]:
    """d × d coin flips, enlarged smoothly to a square more than the image, and cropped anywhere."""
    rng = np.random.default_rng(seed)
    width, height = size_wh
    square = [-(-side // d) for side in size_wh]
    for _ in range(count):
        flips = (rng.random((d, d)) < _SHOWN).astype(np.float32)
        left, top = rng.integers(square)
        smooth = cv2.resize(flips, [(d + 1) * side for side in square])
        yield np.ascontiguousarray(smooth[top : top + height, left : left + width], np.float32)


def drise(
    rewards: Callable[[Iterable[Floats]], Iterable[Floats]], masks: Iterable[Floats]
) -> Floats:
    """(targets, height, width), each from 0 to 1. `rewards` gives (targets,) for each mask."""
    waiting: deque[Floats] = deque()

    def remembered() -> Iterator[Floats]:
        for mask in masks:
            waiting.append(mask)
            yield mask

    sums = centre = np.empty(0, np.float32)
    for weights in rewards(remembered()):
        mask = waiting.popleft()
        if not sums.size:
            # Sums of differences keep their precision, and are 0 if the reward never moves.
            sums, centre = np.zeros((len(weights) + 1, *mask.shape), np.float32), weights
        _accumulate(sums, mask, np.append(weights - centre, 1).astype(np.float32))
    # Some pixels are shown more often by chance, which would otherwise pass for heat.
    maps, shown = sums[:-1], sums[-1]
    for heat in maps:
        heat /= np.maximum(shown, 1e-6)
        heat[shown < 1e-6] = heat[shown >= 1e-6].min(initial=np.inf) if shown.any() else 0
        heat -= heat.min()
        heat /= heat.max() or 1
    return maps


@kernel
def _accumulate(sums: Floats, mask: Floats, weights: Floats) -> None:
    pixels = mask.reshape(-1)
    for target, weight in enumerate(weights):
        into = sums[target].reshape(-1)
        for i in range(len(pixels)):
            into[i] += weight * pixels[i]
