"""95% intervals over the draw of images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldpick.results import Evaluation, Interval, PixelEvaluation

_RESAMPLES = 200
FEWEST_GROUPS = 4  # fewer can agree by chance, and the interval would be far too narrow


class Summary[Scores: (Evaluation, PixelEvaluation)](NamedTuple):
    evaluation: Scores
    draws: np.ndarray  # the headline score under each of the `resamplings`
    precisions: np.ndarray | None = None  # of objects: (101,) at IoU 0.5 by recall, the mean over classes
    overlap: float | None = None  # of objects: their mean IoU with the prediction that fits best


def resamplings(groups: Sequence[int]) -> np.ndarray:
    """(draws, images) weights. Images of one group share theirs, since they are not independent evidence.

    It is Rubin's Bayesian bootstrap: groups are weighted, never dropped, so a rare class stays in every mean.
    """
    distinct, members = np.unique(groups, return_inverse=True)
    if len(distinct) < FEWEST_GROUPS:
        return np.ones((1, len(members)))
    return np.random.default_rng(0).dirichlet(np.ones(len(distinct)), _RESAMPLES)[:, members]


def interval(values: np.ndarray) -> Interval | None:
    """Of a score under each of the `resamplings`. Too few groups give none."""
    low, high = np.percentile(values, (2.5, 97.5)).round(1).tolist()
    return (low, high) if len(values) > 1 else None
