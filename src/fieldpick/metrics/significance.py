"""Whether curves differ by more than their repeats do. Scores are (groups, repeats), with at least two repeats."""

from itertools import combinations
from string import ascii_letters

import numpy as np
from scipy import stats

from fieldpick.results import Interval

_LEVEL = 0.05


def mean_interval(scores: np.ndarray) -> Interval:
    """Student's 95% interval for the mean of (repeats,) values."""
    half = stats.t.ppf(1 - _LEVEL / 2, len(scores) - 1) * scores.std(ddof=1) / len(scores) ** 0.5
    return float(scores.mean() - half), float(scores.mean() + half)


def paired(first: np.ndarray, second: np.ndarray) -> tuple[Interval, float]:
    """The interval of their mean difference, and the paired t-test's p."""
    differences = first - second
    varies = np.ptp(differences) > 1e-9
    return mean_interval(differences), float(stats.ttest_rel(first, second).pvalue if varies else not differences.any())


def letter_groups(scores: np.ndarray) -> tuple[float, list[str]]:
    """One-way ANOVA's p, and letters by Fisher's protected least significant difference.

    Groups that share no letter differ; "a" is the best.
    """
    (groups, repeats), means = scores.shape, scores.mean(1)
    error = scores.var(1, ddof=1).mean()
    p = float(stats.f_oneway(*scores).pvalue if error > 1e-18 else not np.ptp(means))
    least = stats.t.ppf(1 - _LEVEL / 2, groups * (repeats - 1)) * (2 * error / repeats) ** 0.5
    order = np.argsort(-means, kind="stable")
    runs = [
        {row for row in order[at:] if p >= _LEVEL or means[order[at]] - means[row] <= least} for at in range(groups)
    ]
    inside = {later for earlier, later in combinations(range(groups), 2) if runs[later] <= runs[earlier]}
    named = list(zip(ascii_letters, (run for at, run in enumerate(runs) if at not in inside), strict=False))
    return p, ["".join(letter for letter, run in named if row in run) for row in range(groups)]
