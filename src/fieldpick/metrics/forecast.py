"""What more labels will add: many possible learning curves, weighted by how they fit the scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_CURVES = 4_000
_USUAL_SLOPE, _SLOPE_SPREAD = 0.3, 0.8  # points for a doubling, over score * (1 - score / 100); its log's deviation
_FLATTENING = 0.6, 1.2  # what each doubling leaves of the slope
_SEED_NOISE = 1.2  # points between two trainings on the same labels
_REACH = 8  # sizes this many times smaller say little of the present slope


class Outlook(NamedTuple):
    points: float  # the median gain
    low: float  # these two hold 80% of the gains that a person would measure
    high: float
    most: float  # the true gain is under this nine times in ten


def outlook(sizes: Sequence[int], scores: Sequence[float], error: float, more: int) -> Outlook:
    """For `more` labels than the last of the rising `sizes`. `error` is the standard error of one score."""
    rng, score = np.random.default_rng(0), min(max(scores[-1], 5), 99)
    slopes = _USUAL_SLOPE * score * (1 - score / 100) * rng.lognormal(0, _SLOPE_SPREAD, (_CURVES, 1))
    fading = -np.log(rng.uniform(*_FLATTENING, (_CURVES, 1)))

    def gains(labels: np.ndarray) -> np.ndarray:
        return slopes * -np.expm1(-fading * np.log2(labels / sizes[-1])) / fading

    near = np.multiply(sizes, _REACH) >= sizes[-1]
    noise = np.hypot(_SEED_NOISE, error / 2)  # the scores are on the same images, so much of their error is shared
    misses = np.array(scores)[near] - gains(np.array(sizes)[near])
    misses -= misses.mean(1, keepdims=True)
    costs = 4 * np.log1p((misses / noise) ** 2 / 7).sum(1)  # Student's t, so that one bad round does not decide
    weights = np.exp(costs.min() - costs)
    rows = rng.choice(_CURVES, _CURVES, p=weights / weights.sum())
    room, true = 100 - scores[-1], gains(np.array([sizes[-1] + more]))[rows, 0]
    measured = true + noise * 2**0.5 * rng.standard_normal(_CURVES)
    found = np.median(true), *np.percentile(measured, (10, 90)), np.percentile(true, 90)
    return Outlook(*(round(min(float(value), room), 1) for value in found))


def levelled_off(sizes: Sequence[int], scores: Sequence[float], error: float) -> bool:
    """Whether 200 more labels are likely to add under a point and hardly two, and twice as many under two."""
    soon, doubled = (outlook(sizes, scores, error, more) for more in (200, sizes[-1]))
    return soon.points < 1 and soon.most < 2 and doubled.points < 2
