"""Means with 95% intervals."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

_RESAMPLES = 1000
_FEWEST_GROUPS = 5  # a bootstrap over fewer is far too sure of itself
_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float | None
    high: float | None
    n: int

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.mean:.3f}{interval}"


def estimate(values: Sequence[float], images: Sequence[Hashable]) -> Estimate:
    """A seeded bootstrap over images, since detections in one image go together.

    Hits and misses get Wilson's interval, which stays honest when all are hits.
    """
    mean, n = float(np.mean(values)), len(values)
    if isinstance(values[0], bool):
        spread = _Z * math.sqrt(mean * (1 - mean) / n + (_Z / (2 * n)) ** 2)
        low, high = ((mean + _Z**2 / (2 * n) + side * spread) / (1 + _Z**2 / n) for side in (-1, 1))
        return Estimate(mean, max(low, 0), min(high, 1), n)
    numbers = {image: number for number, image in enumerate(dict.fromkeys(images))}
    if len(numbers) < _FEWEST_GROUPS:
        return Estimate(mean, None, None, n)
    groups = [numbers[image] for image in images]
    sums, sizes = np.bincount(groups, values), np.bincount(groups)
    rng = np.random.default_rng(0)
    batches = 1 + len(sums) * _RESAMPLES // 2**22  # to bound memory
    draws = (
        rng.integers(len(sums), size=(-(-_RESAMPLES // batches), len(sums))) for _ in range(batches)
    )
    means = np.concatenate([sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1) for drawn in draws])
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return Estimate(mean, low, high, n)
