"""How unsure a model is, of an object or of a pixel."""

import numpy as np

from fieldpick.options import Uncertainty


def entropy(chances: np.ndarray, axis: int) -> np.ndarray:
    """In nats, of chances that add up to 1 along `axis`."""
    return -(chances * np.log(np.maximum(chances, 1e-12))).sum(axis)


def information(passes: np.ndarray) -> np.ndarray:
    """BALD of (passes, classes, ...) chances: the doubt that comes of the passes disagreeing.

    From Houlsby and others, "Bayesian Active Learning for Classification and Preference Learning".
    """
    return np.maximum(entropy(passes.mean(0), 0) - entropy(passes, 1).mean(0), 0)


def class_entropy(class_scores: np.ndarray) -> np.ndarray:
    """(N,) from 0 to 1: entropy over its largest value. With one class scored, the other choice is background."""
    total = class_scores.sum(1)
    against_nothing = entropy(np.stack([total, 1 - total]).clip(0, 1), 0) / np.log(2)
    among_classes = entropy(class_scores / np.maximum(total[:, None], 1e-12), 1) / np.log(max(class_scores.shape[1], 2))
    return np.where(np.count_nonzero(class_scores, 1) > 1, among_classes, against_nothing)


def with_background(class_scores: np.ndarray) -> np.ndarray:
    """(N, classes + 1) chances: what the classes leave is that there is no object."""
    total = class_scores.sum(1, keepdims=True)
    return np.hstack([class_scores, np.maximum(1 - total, 0)]) / np.maximum(total, 1)


def over_pixels(doubts: np.ndarray, settings: Uncertainty) -> float:
    """An image's doubt from its pixels'."""
    count = max(1, round(settings.top_pixels * doubts.size))
    return float(np.partition(doubts.ravel(), -count)[-count:].mean())


def over_objects(doubts: np.ndarray, settings: Uncertainty) -> float:
    """An image's doubt from its objects', or NaN if it has none."""
    if not len(doubts):
        return np.nan
    return float(doubts.mean() if settings.combine == "average" else doubts.max())
