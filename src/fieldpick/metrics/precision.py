"""COCO average precision, matched image by image so that intervals and mistakes come from the same pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fieldpick.labels import CONFIDENT, IGNORE_LABEL, Annotation, ImageLabels, bounds
from fieldpick.labels.raster import box_iou, image_rle, mask_iou

THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_PREDICTIONS = 100  # of a class on an image, as COCO has it


@dataclass(frozen=True, eq=False)
class Matching:
    """One class on one image."""

    objects: np.ndarray  # (G,) indices of the labelled objects to find
    predictions: np.ndarray  # (P,) indices of the predictions, likeliest first
    scores: np.ndarray  # (P,)
    found: np.ndarray  # (thresholds, P) the labelled object that each one hit, or -1
    excused: np.ndarray  # (thresholds, P) bool: it lies on a crowd or an ignored region
    fits: np.ndarray  # (G,) each labelled object's best IoU with a confident prediction


def overlaps_of(
    first: Sequence[Annotation], second: Sequence[Annotation], width: int, height: int, *, boxes: bool
) -> np.ndarray:
    """IoU of their masks or of their boxes. With a region to ignore, it is the share of the first that lies inside."""
    crowd = [one.ignore for one in second]
    if boxes:
        edges = (np.reshape([bounds(*one.parts).edges for one in side], (-1, 4)) for side in (first, second))
        return box_iou(next(edges), next(edges), crowd)
    masks = ([image_rle(one.parts, width, height) for one in side] for side in (first, second))
    return mask_iou(next(masks), next(masks), crowd)


def match_image(truth: ImageLabels, predicted: ImageLabels, *, boxes: bool = False) -> dict[str, Matching]:
    """By class, which prediction answers for which labelled object."""
    matchings = {}
    for name in {one.label for one in (*truth.targets, *predicted.objects)}:
        objects = [row for row, one in enumerate(truth.objects) if one.label == name and not one.ignore]
        crowds = [row for row, one in enumerate(truth.objects) if one.ignore and one.label in (name, IGNORE_LABEL)]
        ranked = sorted((-(one.score or 0), row) for row, one in enumerate(predicted.objects) if one.label == name)
        # An image with more objects than COCO's cut-off could never score fully, so it grows with them.
        ranked = ranked[: _MOST_PREDICTIONS if len(objects) <= _MOST_PREDICTIONS else 2 * len(objects)]
        rows = [row for _, row in ranked]
        sides = [predicted.objects[row] for row in rows], [truth.objects[row] for row in objects + crowds]
        overlaps = overlaps_of(*sides, truth.width, truth.height, boxes=boxes)
        found = _greedy(overlaps[:, : len(objects)])
        excused = (found < 0) & (overlaps[:, len(objects) :].max(1, initial=0) >= THRESHOLDS[:, None])
        scores = np.array([-score for score, _ in ranked])
        fits = overlaps[scores >= CONFIDENT, : len(objects)].max(0, initial=0)
        matchings[name] = Matching(
            np.array(objects, int), np.array(rows, int), scores, np.array([*objects, -1])[found], excused, fits
        )
    return matchings


def _greedy(overlaps: np.ndarray) -> np.ndarray:
    found = np.full((len(THRESHOLDS), len(overlaps)), -1)
    free = np.ones((len(THRESHOLDS), overlaps.shape[1]), bool)
    for row in np.flatnonzero(overlaps.max(1, initial=0) >= THRESHOLDS[0]):
        offered = overlaps[row] * free
        best = offered.shape[1] - 1 - offered[:, ::-1].argmax(1)  # a tie goes to the last, as in pycocotools
        hit = np.flatnonzero(offered.max(1) >= THRESHOLDS)
        found[hit, row], free[hit, best[hit]] = best[hit], False
    return found


class Ranking:
    """One class over all images."""

    def __init__(self, matchings: Sequence[Matching | None]) -> None:
        present = [(image, one) for image, one in enumerate(matchings) if one is not None]
        self.objects = np.array([0 if one is None else len(one.objects) for one in matchings])
        order = np.argsort(-np.concatenate([one.scores for _, one in present]), kind="stable")
        self._images = np.concatenate([np.full(len(one.scores), image) for image, one in present])[order]
        self._hits = np.concatenate([one.found >= 0 for _, one in present], 1)[:, order]
        self._counted = ~np.concatenate([one.excused for _, one in present], 1)[:, order]

    def precision(self, repeats: np.ndarray | None = None) -> np.ndarray:
        """(thresholds,) AP from 0 to 1, with each image counted `repeats` times, which is over 0."""
        return self.curves(repeats).mean(1)

    def curves(self, repeats: np.ndarray | None = None) -> np.ndarray:
        """(thresholds, 101) the precision at each hundredth of recall."""
        slack = 0 if repeats is None else 1e-9  # sums of fractions may fall just short of full recall
        repeats = np.ones(len(self.objects)) if repeats is None else repeats
        total, weights = self.objects @ repeats, repeats[self._images]
        curves = np.empty((len(THRESHOLDS), len(_RECALLS)))
        for row in range(len(THRESHOLDS)):
            at = np.flatnonzero(self._hits[row])
            hits, tries = np.cumsum(weights[at]), np.cumsum(weights * self._counted[row])[at]
            best = np.append(np.maximum.accumulate((hits / tries)[::-1])[::-1], 0)
            curves[row] = best[np.searchsorted(hits / total, _RECALLS - slack)]
        return curves
