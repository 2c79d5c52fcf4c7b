"""95% intervals over the draw of images."""

from collections.abc import Sequence

import numpy as np

from fieldpick.results import Interval

_RESAMPLES = 200
_FEWEST_GROUPS = 4  # fewer can agree by chance, and the interval would be far too narrow


def resamplings(groups: Sequence[int]) -> np.ndarray:
    """(draws, images) weights. Images of one group share theirs, since they are not independent evidence.

    It is Rubin's Bayesian bootstrap: groups are weighted, never dropped, so a rare class stays in every mean.
    """
    distinct, members = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).dirichlet(
        np.ones(len(distinct)), _RESAMPLES if len(distinct) >= _FEWEST_GROUPS else 1
    )[:, members]


def interval(values: np.ndarray) -> Interval | None:
    """Of a score under each of the `resamplings`. Too few groups give none."""
    low, high = np.percentile(values, (2.5, 97.5)).round(1).tolist()
    return (low, high) if len(values) > 1 else None
