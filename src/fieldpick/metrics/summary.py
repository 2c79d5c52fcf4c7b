"""AP over classes, with intervals."""

from collections.abc import Mapping, Sequence

import numpy as np

from fieldpick.metrics.intervals import Summary, interval, resamplings
from fieldpick.metrics.precision import Matching, Ranking
from fieldpick.results import ClassScore, Evaluation

FEWEST_OBJECTS = 5  # below this a class is "not measured yet"


def summarise(
    split: str,
    classes: Sequence[str],
    matchings: Sequence[Mapping[str, Matching]],
    groups: Sequence[int],
    notes: list[str],
) -> Summary[Evaluation]:
    counts = {name: sum(len(image[name].objects) for image in matchings if name in image) for name in classes}
    rankings = {name: Ranking([image.get(name) for image in matchings]) for name in classes if counts[name]}
    scores = 100 * np.array([ranking.precision() for ranking in rankings.values()])
    again = 100 * np.array([[one.precision(draw) for one in rankings.values()] for draw in resamplings(groups)])

    per_class = dict.fromkeys(classes, ClassScore(0, False, None, None, None))
    for row, name in enumerate(rankings):
        ap, ap50 = float(scores[row].mean()), float(scores[row, 0])
        per_class[name] = ClassScore(
            counts[name], counts[name] >= FEWEST_OBJECTS, ap, ap50, interval(again[:, row].mean(1))
        )
    evaluation = Evaluation(
        *(split, len(matchings), sum(counts.values()), float(scores.mean()), float(scores[:, 0].mean())),
        *(interval(again.mean((1, 2))), interval(again[..., 0].mean(1)), per_class, notes),
    )
    precisions = np.mean([ranking.curves()[0] for ranking in rankings.values()], 0)
    overlap = np.concatenate([one.fits for image in matchings for one in image.values()]).mean()
    return Summary(evaluation, again.mean((1, 2)), 100 * precisions, 100 * float(overlap))
