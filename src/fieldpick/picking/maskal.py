"""`maskal`, after Blok and others, "Active learning with MaskAL reduces annotation effort for training Mask R-CNN"."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout, box_iou
from fieldpick.picking import Evidence, Pick, chance
from fieldpick.picking.doubt import class_entropy, information, with_background

_JOINS_OVER = 0.5
_VOTES = 0.25
_NOTHING_SEEN = 0.5  # the model may be right, or may have missed everything


class Member(NamedTuple):
    turn: int  # which pass
    box: np.ndarray
    class_scores: np.ndarray
    mask: Cutout | None


class Certainty(NamedTuple):
    semantic: float
    box: float
    mask: float  # 1 where there are no masks
    occurrence: float

    def hybrid(self, weights: Sequence[float]) -> float:
        terms = self.semantic, self.box * self.mask, self.occurrence
        return math.prod(max(term, 0) ** weight for term, weight in zip(terms, weights, strict=True))


def instance_sets(passes: Sequence[Detections]) -> list[list[Member]]:
    """A detection joins the first set in which it overlaps any member by more than half."""
    sets: list[list[Member]] = []
    members = [_member(found, turn, row) for turn, found in enumerate(passes) for row in range(len(found))]
    edges = np.reshape([one.mask.edges if one.mask else one.box for one in members], (-1, 4))
    homes = np.zeros(len(members), int)
    for row, member in enumerate(members):
        overlaps = box_iou(edges[row : row + 1], edges[:row])[0]
        near = np.flatnonzero(overlaps > (0 if member.mask else _JOINS_OVER))  # masks are compared where boxes touch
        joined = (other for other in near[np.argsort(homes[near], kind="stable")] if _alike(member, members[other]))
        homes[row] = next((homes[other] for other in joined), len(sets))
        if homes[row] == len(sets):
            sets.append([])
        sets[homes[row]].append(member)
    return sets


def set_certainty(members: Sequence[Member], passes: int) -> Certainty:
    boxes, masks = np.array([one.box for one in members], float), [one.mask for one in members if one.mask]
    return Certainty(
        float(1 - class_entropy(np.array([one.class_scores for one in members])).mean()),
        float(box_iou(boxes, boxes.mean(0, keepdims=True)).mean()),
        _agreement(masks) if masks else 1.0,
        len({one.turn for one in members}) / passes,
    )


def certainties(passes: Sequence[Detections], weights: Sequence[float] = (1, 1, 1)) -> list[float]:
    """The hybrid certainty of each instance set in one view."""
    return [set_certainty(members, len(passes)).hybrid(weights) for members in instance_sets(passes)]


def certainties_of(found: Detections, passes: Sequence[Detections]) -> np.ndarray:
    """(N, 4) the terms for given objects. Each takes from every pass the detection that fits it best, if one does."""
    sets: list[list[Member]] = [[] for _ in range(len(found))]
    for turn, again in enumerate(passes):
        overlaps = box_iou(found.boxes, again.boxes)
        fits = (overlaps + (found.labels[:, None] == again.labels)) * (overlaps > _JOINS_OVER)
        for row in np.flatnonzero(fits.any(1)):
            sets[row].append(_member(again, turn, fits[row].argmax()))
    return np.array([set_certainty(members, len(passes)) if members else (0,) * 4 for members in sets])


def informations(passes: Sequence[Detections]) -> np.ndarray:
    """BALD of each instance set in one view. A pass that did not see it says that it is background."""
    scores = []
    for members in instance_sets(passes):
        said = np.zeros((len(passes), len(members[0].class_scores)))
        for one in members[::-1]:
            said[one.turn] = one.class_scores
        scores.append(information(with_background(said)))
    return np.array(scores)


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    if evidence.doubts is None:
        return chance.for_want_of_a_model(evidence, count, rng)
    sure, settings, picks = np.nan_to_num(1 - evidence.doubts, nan=_NOTHING_SEEN), evidence.settings, []
    for image in np.lexsort((rng.random(len(sure)), sure))[:count]:
        reason = f"its objects' {settings.combine} certainty over {settings.passes} passes is {sure[image]:.2f}"
        blank = np.isnan(evidence.doubts[image])
        picks.append(Pick(int(image), 1 - float(sure[image]), "the model finds nothing here" if blank else reason))
    return picks


def _member(found: Detections, turn: int, row: int) -> Member:
    return Member(turn, found.boxes[row], found.class_scores[row], found.masks[row] if found.masks else None)


def _alike(one: Member, other: Member) -> bool:
    """Of two whose boxes overlap enough."""
    return not (one.mask and other.mask) or one.mask.iou(other.mask) > _JOINS_OVER


def _agreement(masks: Sequence[Cutout]) -> float:
    """The mean IoU with the pixels that have a quarter of the votes."""
    edges = np.array([mask.edges for mask in masks if mask.pixels.size] or [(0, 0, 0, 0)])
    (left, top), (right, bottom) = edges[:, :2].min(0).tolist(), edges[:, 2:].max(0).tolist()
    votes = np.sum([mask.within(left, top, right, bottom) for mask in masks], 0, np.uint16)
    agreed = Cutout(left, top, np.asarray(votes >= math.ceil(_VOTES * len(masks))))
    return float(np.mean([mask.iou(agreed) for mask in masks]))
