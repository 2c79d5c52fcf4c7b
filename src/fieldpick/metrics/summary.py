"""AP over classes, with intervals."""

from collections.abc import Mapping, Sequence

import numpy as np

from fieldpick.metrics.precision import Matching, Ranking
from fieldpick.results import ClassScore, Evaluation, Interval

FEWEST_OBJECTS = 5  # below this a class is "not measured yet"
_RESAMPLES = 200


def summarise(
    split: str,
    classes: Sequence[str],
    matchings: Sequence[Mapping[str, Matching]],
    groups: Sequence[int],
    notes: list[str],
) -> Evaluation:
    """Images of one group are resampled together, since they are not independent evidence."""
    counts = {name: sum(len(image[name].objects) for image in matchings if name in image) for name in classes}
    rankings = {name: Ranking([image.get(name) for image in matchings]) for name in classes if counts[name]}
    scores = 100 * np.array([ranking.precision() for ranking in rankings.values()])
    distinct, members = np.unique(groups, return_inverse=True)
    # Rubin's Bayesian bootstrap: groups are weighted, never dropped, so a rare class stays in every mean.
    draws = np.random.default_rng(0).dirichlet(np.ones(len(distinct)), _RESAMPLES)
    again = 100 * np.array([[one.precision(draw[members]) for one in rankings.values()] for draw in draws])

    def interval(values: np.ndarray) -> Interval | None:
        low, high = np.percentile(values, (2.5, 97.5)).round(1).tolist()
        return (low, high) if len(distinct) > 1 else None

    per_class = dict.fromkeys(classes, ClassScore(0, False, None, None, None))
    for row, name in enumerate(rankings):
        ap, ap50 = float(scores[row].mean()), float(scores[row, 0])
        per_class[name] = ClassScore(
            counts[name], counts[name] >= FEWEST_OBJECTS, ap, ap50, interval(again[:, row].mean(1))
        )
    return Evaluation(
        *(split, len(matchings), sum(counts.values()), float(scores.mean()), float(scores[:, 0].mean())),
        *(interval(again.mean((1, 2))), interval(again[..., 0].mean(1)), per_class, notes),
    )
