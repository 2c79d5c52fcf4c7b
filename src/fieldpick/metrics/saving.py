"""The saving: how many labels random picking needs to reach a score, over how many a strategy needed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

_RESAMPLES = 2_000


class Needed(NamedTuple):
    labels: float
    bound: str | None  # "at least" or "at most", where the score lies beyond an end of the curve


def rising(scores: np.ndarray) -> np.ndarray:
    """The nearest curve that never falls."""
    return isotonic_regression(scores).x


def needed(sizes: Sequence[int], scores: np.ndarray, target: float) -> Needed:
    """Where a mean curve first reaches `target`. It is interpolated in log size, and never extrapolated."""
    curve = rising(scores)
    if target > curve[-1]:
        return Needed(sizes[-1], "at least")
    if target <= curve[0]:
        return Needed(sizes[0], "at most" if target < curve[0] else None)
    after = int(np.searchsorted(curve, target))
    share = (target - curve[after - 1]) / (curve[after] - curve[after - 1])
    return Needed(float(sizes[after - 1] * (sizes[after] / sizes[after - 1]) ** share), None)


def needed_range(sizes: Sequence[int], baseline: np.ndarray, targets: np.ndarray) -> tuple[Needed, Needed]:
    """A 95% interval, from resampling the seeds and the test images alike for both sides.

    `baseline` is (seeds, sizes, draws) and `targets` (seeds, draws): scores under each resampling of the images.
    """
    rng, (seeds, draws) = np.random.default_rng(0), targets.shape
    found = [
        needed(sizes, baseline[rows, :, turn % draws].mean(0), targets[rows, turn % draws].mean())
        for turn, rows in enumerate(rng.integers(seeds, size=(_RESAMPLES, seeds)))
    ]
    found.sort(key=lambda one: one.labels)
    return found[_RESAMPLES // 40], found[-1 - _RESAMPLES // 40]
