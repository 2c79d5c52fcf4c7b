"""Scores of class maps, all from one confusion matrix."""

from collections.abc import Sequence

import numpy as np

from fieldpick.labels.classmap import UNCOUNTED
from fieldpick.metrics.intervals import Summary, interval, resamplings
from fieldpick.results import PixelEvaluation, PixelScore

FEWEST_IMAGES = 3  # with a class on fewer, it is "not measured yet"


def confusion(truth: np.ndarray, predicted: np.ndarray, kinds: int) -> np.ndarray:
    """(kinds, kinds) pixels by true class, then predicted class."""
    counted = truth != UNCOUNTED
    pairs = truth[counted].astype(np.uint16) * np.uint16(kinds) + predicted[counted]
    return np.bincount(pairs, minlength=kinds * kinds).reshape(kinds, kinds)


def overlaps(matrix: np.ndarray) -> np.ndarray:
    """(..., kinds) IoU from 0 to 100."""
    right = matrix.diagonal(0, -2, -1)
    return 100 * right / np.maximum(matrix.sum(-1) + matrix.sum(-2) - right, 1e-12)


def summarise_pixels(
    split: str, names: Sequence[str], matrices: np.ndarray, groups: Sequence[int], notes: list[str]
) -> Summary[PixelEvaluation]:
    """From each image's confusion matrix. Means are over the classes that the labels hold."""
    total, draws = matrices.sum(0), resamplings(groups)
    true, said, right = total.sum(1), total.sum(0), total.diagonal()
    present, images = true > 0, np.count_nonzero(matrices.sum(2), 0)
    iou, again = overlaps(total), overlaps(np.tensordot(draws, matrices, 1))
    precision, recall = 100 * right / np.maximum(said, 1), 100 * right / np.maximum(true, 1)
    listed = [row for row in range(len(names)) if row or true[row] or said[row]]  # some sets have no background
    per_class = dict.fromkeys((names[row] for row in listed), PixelScore(0, 0, False, None, None, None, None))
    for row in np.flatnonzero(present).tolist():
        counts = int(true[row]), int(images[row]), bool(images[row] >= FEWEST_IMAGES)
        scores = float(iou[row]), float(precision[row]), float(recall[row])
        per_class[names[row]] = PixelScore(*counts, *scores, interval(again[:, row]))
    evaluation = PixelEvaluation(
        *(split, len(matrices), float(iou[present].mean()), interval(again[:, present].mean(1))),
        *(float(100 * right.sum() / true.sum()), float(precision[present].mean()), float(recall[present].mean())),
        per_class,
        {names[row]: {names[column]: int(total[row, column]) for column in listed} for row in listed},
        notes,
    )
    return Summary(evaluation, again[:, present].mean(1))
