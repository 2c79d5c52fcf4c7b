"""One set of whole objects from what was found in overlapping windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldpick.labels import Annotation, Box, bounds
from fieldpick.labels.raster import Cutout, box_iou, rasterise, to_bitmap

_SAME, _SAME_IF_NAMED_APART = 0.3, 0.5  # IoU, on the ground that both windows see
_INSIDE = 0.6  # the share of a cut piece that lies on the object which takes it in
_WHOLE = 0.8  # the share of all its pieces that one must cover to stand for them
_MARGIN = 0.01  # of a window: what ends this near its edge may go on past it


class Sighting(NamedTuple):
    """A window and its objects, all in the mosaic's pixels."""

    seen: Box
    core: Box  # the part for which it is the nearest window
    objects: Sequence[Annotation]


class _Piece(NamedTuple):
    window: int
    row: int


def joined(sightings: Sequence[Sighting], width: int, height: int) -> list[Annotation]:
    """Each object once. One that a single window saw counts only if no other window had a better view of it."""
    boxes = [np.reshape([bounds(*one.parts).edges for one in own.objects], (-1, 4)) for own in sightings]
    groups = {_Piece(at, row): [_Piece(at, row)] for at, own in enumerate(boxes) for row in range(len(own))}

    def cut(piece: _Piece) -> bool:
        seen = np.array(sightings[piece.window].seen.edges)
        near = np.abs(boxes[piece.window][piece.row] - seen) <= max(2, _MARGIN * (seen[2] - seen[0]))
        return bool((near & (seen != (0, 0, width, height))).any())

    for _, first, second, inner in sorted(_matches(sightings, boxes, width, height), reverse=True):
        ours, theirs = groups[first], groups[second]
        if inner is None:
            fits = {one.window for one in ours}.isdisjoint(one.window for one in theirs)
        else:
            fits = len(groups[inner]) == 1 and cut(inner)
        if fits and ours is not theirs:
            ours += theirs
            groups.update(dict.fromkeys(theirs, ours))
    objects = []
    for first, pieces in groups.items():
        members = [sightings[one.window].objects[one.row] for one in pieces] if first == pieces[0] else []
        if len(members) > 1:
            objects.append(_whole(members, list(map(cut, pieces)), width, height))
        elif members and holds(sightings[first.window].core, boxes[first.window][first.row]):
            objects += members
    return objects


def holds(place: Box, boxes: np.ndarray) -> np.ndarray:
    """Whether the centres of (..., 4) boxes lie in it. Places that touch share none."""
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    return ((centres >= place.edges[:2]) & (centres < place.edges[2:])).all(-1)


def _matches(
    sightings: Sequence[Sighting], boxes: Sequence[np.ndarray], width: int, height: int
) -> Iterator[tuple[float, _Piece, _Piece, _Piece | None]]:
    """How well two pieces agree; and if they are no pair, the one that lies inside the other."""
    seen = np.array([one.seen.edges for one in sightings])
    for at, own in enumerate(sightings):
        for other in np.flatnonzero(box_iou(seen[at : at + 1], seen[:at])[0]).tolist():
            ground = *np.maximum(seen[at], seen[other])[:2].tolist(), *np.minimum(seen[at], seen[other])[2:].tolist()
            for row, column in np.argwhere(box_iou(boxes[at], boxes[other])).tolist():
                pair = own.objects[row], sightings[other].objects[column]
                masks = [_on(ground, rasterise(one.parts, width, height)) for one in pair]
                pieces, iou = (_Piece(at, row), _Piece(other, column)), masks[0].iou(masks[1])
                alike, areas = pair[0].label == pair[1].label, [np.count_nonzero(mask.pixels) for mask in masks]
                if iou > (_SAME if alike else _SAME_IF_NAMED_APART):
                    yield 1 + iou + alike, *pieces, None
                if alike and iou / (1 + iou) * sum(areas) > _INSIDE * min(areas):
                    yield iou, *pieces, pieces[int(np.argmin(areas))]


def _on(ground: Sequence[int], mask: Cutout) -> Cutout:
    left, top = np.maximum(ground[:2], mask.edges[:2]).tolist()
    right, bottom = np.minimum(ground[2:], mask.edges[2:]).clip((left, top)).tolist()
    return Cutout(left, top, mask.within(left, top, right, bottom))


def _whole(members: Sequence[Annotation], cut: Sequence[bool], width: int, height: int) -> Annotation:
    """The surest that was seen whole, or else the largest with the outline of them all."""
    parts = tuple(part for one in members for part in one.parts)
    union, areas = (
        rasterise(parts, width, height),
        [rasterise(one.parts, width, height).pixels.sum() for one in members],
    )
    least = _WHOLE * union.pixels.sum()
    if whole := [one for one, area, ends in zip(members, areas, cut, strict=True) if area >= least and not ends]:
        return max(whole, key=lambda one: one.score or 0)
    shape = bounds(*parts) if isinstance(parts[0], Box) else to_bitmap(union)
    return replace(members[int(np.argmax(areas))], parts=(shape,))
