"""The part of a whole: bare cob on an ear, or lesions on a leaf."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from fieldpick.labels.depth import depths
from fieldpick.labels.raster import Cutout, box_iou, union

_INSIDE = 0.3  # of a part, from which it lies on a whole
_REACH = 0.06  # of a part's size: how far it may lie from the rest of its whole
_SPECK = 0.02  # of the largest patch
_WAIST = 0.035  # of solidity
_STRAY = 1 / 3  # of the usual whole; a smaller part with no whole is no whole itself


class Share(NamedTuple):
    """In pixels. The whole includes the part."""

    part: int = 0
    whole: int = 0
    part_edge: int = 0
    whole_edge: int = 0

    @classmethod
    def of(cls, part: np.ndarray, whole: np.ndarray) -> Share:
        return cls(*(int(measure(one)) for measure in (np.count_nonzero, _edge) for one in (part, whole)))

    def plus(self, other: Share) -> Share:
        return Share(*map(sum, zip(self, other, strict=True)))

    @property
    def ratio(self) -> float | None:
        return self.part / self.whole if self.whole else None

    @property
    def doubt(self) -> float:
        """How far the ratio would move if every outline were off by a pixel."""
        return (self.part_edge + (self.ratio or 0) * self.whole_edge) / max(self.whole, 1)


@dataclass
class Whole:
    body: Cutout | None  # the whole's own mask, or its rest
    parts: list[Cutout] = field(default_factory=list)
    score: float | None = None
    stray: bool = False  # only a small part, which belongs to nothing

    @property
    def mask(self) -> Cutout:
        return union(*([self.body] if self.body else []), *self.parts)

    @property
    def share(self) -> Share:
        mask = self.mask
        return Share.of(union(*self.parts).within(*mask.edges) if self.parts else mask.pixels & False, mask.pixels)


def assembled(bodies: Sequence[Whole], parts: Sequence[Cutout], *, beside: bool) -> list[Whole]:
    """Each part goes to one whole, by mask. With `beside`, a body is the rest of its whole, and parts border on it."""
    masks = [one.body for one in bodies if one.body]
    edges, alone = np.reshape([one.edges for one in masks], (-1, 4)), list[Whole]()
    usual = np.median([np.count_nonzero(one.pixels) for one in masks] or [0])
    for part in parts:
        reach, area = _grown(part) if beside else part, np.count_nonzero(part.pixels)
        near = np.flatnonzero(box_iou(np.array([reach.edges]), edges)[0])
        shared = np.array([np.count_nonzero(masks[row].within(*reach.edges) & reach.pixels) for row in near])
        if beside:
            shared = shared * [
                bool(count) and _completes(part, masks[row]) for row, count in zip(near, shared, strict=True)
            ]
        if shared.max(initial=0) < (1 if beside else _INSIDE * area):
            alone.append(Whole(None, [part], stray=bool(area < _STRAY * usual)))
            continue
        rivals = near[shared >= 0.9 * shared.max()]  # where wholes overlap, the part lies on both
        bodies[rivals[0] if len(rivals) == 1 else max(rivals, key=lambda row: _depth(part, masks[row]))].parts.append(
            part
        )
    return [*bodies, *alone]


def joined_patches(patches: Sequence[Cutout], part: Cutout | None) -> list[Whole]:
    """In a class map, a whole is a connected patch of both classes, unless it is a speck."""
    areas, wholes = [np.count_nonzero(one.pixels) for one in patches], []
    smallest = _SPECK * max(areas, default=0)
    for patch in (one for one, area in zip(patches, areas, strict=True) if area >= smallest):
        own = patch._replace(pixels=patch.pixels & (part.within(*patch.edges) if part else False))
        wholes.append(Whole(patch, [own] * bool(own.pixels.any())))
    return wholes


def which_more(left: float, right: float, tolerance: float) -> str:
    return "equal" if abs(left - right) <= tolerance + 1e-12 else "left" if left > right else "right"


def _edge(pixels: np.ndarray) -> int:
    return sum(int(np.count_nonzero(one[1:] != one[:-1])) for one in (np.pad(pixels, 1), np.pad(pixels, 1).T))


def _grown(part: Cutout) -> Cutout:
    by = max(2, round(_REACH * np.count_nonzero(part.pixels) ** 0.5))
    distances = cv2.distanceTransform((~np.pad(part.pixels, by)).view(np.uint8), cv2.DIST_L2, 3)
    return Cutout(part.left - by, part.top - by, distances <= by)


def _completes(part: Cutout, rest: Cutout) -> bool:
    """A large part makes one shape with its rest. A neighbour that is all part leaves a waist between the two."""
    if np.count_nonzero(part.pixels) < _STRAY * np.count_nonzero(rest.pixels):
        return True
    seam = _grown(part)
    seam = seam._replace(pixels=seam.pixels & _grown(rest).within(*seam.edges))
    return (
        _solidity(union(part, rest, seam), union(part, rest))
        > min(_solidity(one, one) for one in (part, rest)) - _WAIST
    )


def _solidity(mask: Cutout, around: Cutout) -> float:
    """The share of the convex hull of `around` that the mask fills."""
    hull = np.zeros(around.pixels.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(np.ascontiguousarray(around.pixels).view(np.uint8))), 1)
    return float(mask.within(*around.edges)[hull > 0].mean())


def _depth(part: Cutout, whole: Cutout) -> float:
    """How far inside the whole the part lies, on average."""
    return float(depths(whole).within(*part.edges)[part.pixels].mean())
