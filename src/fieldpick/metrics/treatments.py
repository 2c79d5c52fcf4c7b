"""Whether treatments differ. A plot counts once, however many photos it has."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import stats

from fieldpick.metrics.significance import paired
from fieldpick.results import Contrast


def contrasts(values: Iterable[tuple[str, str, float]]) -> list[Contrast]:
    """Every pair of treatments, from each row's treatment, plot and value. `p` has Holm's correction."""
    rows = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for treatment, plot, value in values:
        rows[treatment][plot].append(value)
    means = {name: {plot: float(np.mean(own)) for plot, own in plots.items()} for name, plots in rows.items()}
    found = [_contrast(first, second, means[first], means[second]) for first, second in combinations(sorted(means), 2)]
    tested, least = sorted((one.p, row) for row, one in enumerate(found) if one.p is not None), 0.0
    for rank, (p, row) in enumerate(tested):
        least = max(least, min(1.0, p * (len(tested) - rank)))
        found[row] = replace(found[row], p=least)
    return found


def _contrast(first: str, second: str, one: Mapping[str, float], other: Mapping[str, float]) -> Contrast:
    """Paired where most plots have both treatments. Otherwise those that have both are left out."""
    both = sorted(one.keys() & other.keys())
    pairs = 2 * len(both) >= min(len(one), len(other))
    a, b = (np.array([own[plot] for plot in (both if pairs else sorted(own.keys() - both))]) for own in (one, other))
    interval, p = None, None
    if min(len(a), len(b)) > 1 and pairs:
        interval, p = paired(a, b)
    elif min(len(a), len(b)) > 1 and (np.ptp(a) or np.ptp(b)):
        test = stats.ttest_ind_from_stats(a.mean(), a.std(ddof=1), len(a), b.mean(), b.std(ddof=1), len(b), False)
        terms = np.array([own.var(ddof=1) / len(own) for own in (a, b)])
        freedom = terms.sum() ** 2 / (terms**2 / [len(a) - 1, len(b) - 1]).sum()
        low, high = stats.t.interval(0.95, freedom, a.mean() - b.mean(), terms.sum() ** 0.5)
        interval, p = (float(low), float(high)), float(test.pvalue)
    means = float(a.mean()), float(b.mean())
    return Contrast(first, second, "paired" if pairs else "Welch", (len(a), len(b)), means, interval, p)
