"""Which classes an image or an object holds, as its likeness to the labelled ones says."""

import numpy as np

from fieldpick.picking.coverage import chunks, likeness

_MOST_EXAMPLES = 2_000
_RIDGE = 0.1
_FOLDS = 10


def regressed(known: np.ndarray, values: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, classes) from 0 up, by kernel ridge regression from the `known` unit vectors' `values`."""
    holds = values > 0
    rarity = (holds / np.maximum(holds.sum(0), 1)).sum(1) + 1 / max(len(holds), 1)
    rows = np.argsort(rng.exponential(size=len(holds)) / rarity)[:_MOST_EXAMPLES]  # those of rare classes stay
    weights = np.linalg.solve(likeness(known[rows], known[rows]) + _RIDGE * np.eye(len(rows)), values[rows])
    return np.concatenate([likeness(one, known[rows]) @ weights for one in chunks(points)]).clip(0)


def left_out(points: np.ndarray, values: np.ndarray, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What `regressed` says of each labelled object, when it has learnt from no object of the same image."""
    said, folds = np.zeros_like(values), rng.permutation(images.max() + 1)[images] % _FOLDS
    for held in (folds == fold for fold in np.unique(folds)):
        said[held] = regressed(points[~held], values[~held], points[held], rng)
    return said
