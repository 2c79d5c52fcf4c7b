"""`maskal`, after Blok and others, "Active learning with MaskAL reduces annotation effort for training Mask R-CNN"."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout
from fieldpick.picking import Evidence, Pick, chance
from fieldpick.picking.doubt import class_entropy

PASSES = 20
_JOINS_OVER = 0.5
_VOTES = 0.25
_NOTHING_SEEN = 0.5  # the model may be right, or may have missed everything


class Member(NamedTuple):
    turn: int  # which pass
    box: np.ndarray
    class_scores: np.ndarray
    mask: Cutout


class Certainty(NamedTuple):
    semantic: float
    box: float
    mask: float
    occurrence: float

    @property
    def hybrid(self) -> float:
        return self.semantic * self.box * self.mask * self.occurrence


def instance_sets(passes: Sequence[Detections]) -> list[list[Member]]:
    """A detection joins the first set in which it overlaps any member by more than half."""
    sets: list[list[Member]] = []
    reaches = np.zeros((0, 4))  # around each set's masks, to pass over those that are far away
    for turn, found in enumerate(passes):
        for box, class_scores, mask in zip(found.boxes, found.class_scores, found.masks or (), strict=True):
            edges = np.array(mask.edges)
            near = np.flatnonzero((edges[:2] < reaches[:, 2:]).all(1) & (edges[2:] > reaches[:, :2]).all(1))
            row = next((row for row in near if any(mask.iou(one.mask) > _JOINS_OVER for one in sets[row])), len(sets))
            if row == len(sets):
                sets.append([])
                reaches = np.vstack([reaches, edges])
            sets[row].append(Member(turn, box, class_scores, mask))
            reaches[row] = *np.minimum(reaches[row, :2], edges[:2]), *np.maximum(reaches[row, 2:], edges[2:])
    return sets


def set_certainty(members: Sequence[Member], passes: int) -> Certainty:
    boxes = np.array([one.box for one in members], float)
    mean = boxes.mean(0)
    shared = (np.minimum(boxes[:, 2:], mean[2:]) - np.maximum(boxes[:, :2], mean[:2])).clip(0).prod(1)
    either = (boxes[:, 2:] - boxes[:, :2]).prod(1) + (mean[2:] - mean[:2]).prod() - shared
    edges = np.array([one.mask.edges for one in members])
    (left, top), (right, bottom) = edges[:, :2].min(0).tolist(), edges[:, 2:].max(0).tolist()
    votes = np.sum([one.mask.within(left, top, right, bottom) for one in members], 0, np.uint16)
    agreed = Cutout(left, top, np.asarray(votes >= _VOTES * len(members)))
    return Certainty(
        float(1 - class_entropy(np.array([one.class_scores for one in members])).mean()),
        float((shared / np.maximum(either, 1e-9)).mean()),
        float(np.mean([one.mask.iou(agreed) for one in members])),
        len({one.turn for one in members}) / passes,
    )


def certainties(passes: Sequence[Detections]) -> list[float]:
    """The hybrid certainty of each instance set in one view."""
    return [set_certainty(members, len(passes)).hybrid for members in instance_sets(passes)]


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    if evidence.certainties is None:  # the paper's first batch is random too
        return [
            one._replace(reason="drawn at random: there is no model yet") for one in chance.pick(evidence, count, rng)
        ]
    sure = np.nan_to_num(evidence.certainties, nan=_NOTHING_SEEN)
    picks = []
    for image in np.lexsort((rng.random(len(sure)), sure))[:count]:
        reason = f"its objects' mean certainty over {PASSES} passes is {sure[image]:.2f}"
        blank = np.isnan(evidence.certainties[image])
        picks.append(Pick(int(image), 1 - float(sure[image]), "the model finds nothing here" if blank else reason))
    return picks
