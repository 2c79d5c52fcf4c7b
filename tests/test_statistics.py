from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.oneway import anova_oneway
from statsmodels.stats.weightstats import DescrStatsW

from fieldpick.metrics.forecast import outlook
from fieldpick.metrics.saving import needed, needed_range
from fieldpick.metrics.significance import letter_groups, mean_interval, paired

SIZES = [20, 40, 80, 160]


@pytest.mark.parametrize(
    ("scores", "target", "labels", "bound"),
    [
        ([10, 20, 30, 40], 25, 40 * 2**0.5, None),
        ([10, 20, 30, 40], 40, 160, None),
        ([10, 20, 30, 40], 41, 160, "at least"),
        ([10, 20, 30, 40], 9, 20, "at most"),
        ([10, 32, 28, 40], 35, 80 * 2**0.5, None),  # the dip is levelled at 30
        ([10, 32, 28, 40], 30, 40, None),
        ([0, 0, 0, 0], 0, 20, None),
    ],
)
def test_needed_labels_are_interpolated_in_log_size_and_never_extrapolated(scores, target, labels, bound):
    assert needed(SIZES, np.array(scores, float), target) == (pytest.approx(labels), bound)


def test_the_savings_interval_holds_the_truth_and_widens_with_either_noise():
    def interval(rng, seeds, images):
        curve = 10 * np.log2(SIZES)[:, None] + rng.normal(0, seeds, (5, 4, 1)) + rng.normal(0, images, (1, 4, 50))
        return [end.labels for end in needed_range(SIZES, curve, 60 + rng.normal(0, seeds, (5, 1)) + np.zeros(50))]

    rng = np.random.default_rng(0)
    assert interval(rng, 0, 0) == pytest.approx([64, 64])
    assert sum(low < 64 < high for low, high in (interval(rng, 2, 1) for _ in range(20))) >= 16
    assert np.ptp(interval(rng, 2, 0)) > 5 < np.ptp(interval(rng, 0, 2))


@pytest.mark.parametrize("seed", range(20))
def test_tests_equal_statsmodels_and_letters_are_shared_just_where_means_do_not_differ(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(rng.uniform(0, seed / 3, (6, 1)), 1, (6, 4))
    p, letters = letter_groups(scores)
    assert p == pytest.approx(anova_oneway(scores, use_var="equal").pvalue) and "a" in letters[scores.mean(1).argmax()]
    error = np.sqrt(((scores - scores.mean(1, keepdims=True)) ** 2).sum() / 18 / 2)
    for one, other in combinations(range(6), 2):
        apart = p < 0.05 and stats.t.sf(abs(scores[one].mean() - scores[other].mean()) / error, 18) < 0.025
        assert apart == set(letters[one]).isdisjoint(letters[other])
    differences = DescrStatsW(scores[0] - scores[1])
    interval, p = paired(scores[0], scores[1])
    assert (*interval, p) == pytest.approx((*differences.tconfint_mean(), differences.ttest_mean()[1]))


def test_scores_that_never_vary_give_numbers():
    same = np.zeros((2, 3))
    assert letter_groups(same) == (1, ["a", "a"]) and paired(*same) == ((0, 0), 1) and mean_interval(same[0]) == (0, 0)
    assert letter_groups(same + np.c_[[0, 1]]) == (0, ["b", "a"])


def test_the_forecast_follows_the_curve_and_its_range_holds_most_gains():
    steep, flat = (outlook(SIZES, scores, 1, 200) for scores in ([10, 18, 26, 34], [33, 34, 34, 34]))
    assert steep.points > 5 and flat.points < 1.5 and outlook(SIZES, [10, 18, 26, 34], 1, 50).points < steep.points
    assert outlook([20], [99.9], 1, 200).high <= 0.1
    rng, sizes, held = np.random.default_rng(0), np.array([*SIZES, 360]), 0
    for _ in range(100):
        scores = (
            rng.uniform(50, 80) - rng.uniform(20, 45) * (sizes / 20) ** -rng.uniform(0.2, 0.7) + rng.normal(0, 1, 5)
        )
        said = outlook(SIZES, scores[:4], 1, 200)
        held += said.low <= scores[4] - scores[3] <= said.high
    assert 70 <= held <= 97
