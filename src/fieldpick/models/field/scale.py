"""How closely to look at an image: small objects need many cells, and many cells cost time."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import CELL, GLANCE
from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.raster import rasterise
from fieldpick.models import Example

SPANS = (GLANCE, 32, 46, 64, 90, 128, 180, 256, 384)
# By task, or for the lite model:
# the cells across a small object or a thin part, and the enlargement past which nothing new shows.
_CLOSENESS = {"instance": (1.3, 1.5), "boxes": (2.6, 1.2), "lite": (2.0, 1.0), "semantic": (0.62, 1.1)}
_ALIKE = 1.5  # images within this factor in size are looked at alike


def longer_side(image: ImageRef) -> int:
    return max(image.width, image.height)


def choose_spans(examples: Sequence[Example], before: Mapping[int, int], task: str) -> dict[int, int]:
    """A span for each size of image, from its smaller objects. A span near enough stays, and its cache with it."""
    shares = defaultdict[int, list[float]](list)
    sides = list(before)
    for image, labels in examples:
        side = longer_side(image)
        if not sides or _apart(_nearest(sides, side), side) > _ALIKE:
            sides.append(side)
        sizes = _thicknesses(labels) if task == "semantic" else _sizes(labels)
        shares[_nearest(sides, side)] += [size / side for size in sizes]
    spans = {}
    for side, sizes in shares.items():
        if not sizes:
            continue
        cells, enlargement = _CLOSENESS[task]
        wanted = min(cells / max(float(np.percentile(sizes, 25)), 1e-4), enlargement * side / CELL)
        spans[side] = before[side] if side in before and _apart(before[side], wanted) < 1.4 else _nearest(SPANS, wanted)
    return spans


def _sizes(labels: ImageLabels) -> list[float]:
    boxes = (bounds(*target.parts) for target in labels.targets)
    return [math.sqrt((box.right - box.left) * (box.bottom - box.top)) for box in boxes]


def _thicknesses(labels: ImageLabels) -> list[float]:
    """Twice an area over its outline: the width of a leaf or a pole, however long it is."""
    masks = (rasterise(one.parts, labels.width, labels.height).pixels for one in labels.targets)
    padded = (np.pad(mask, 1) for mask in masks if mask.size)
    return [
        2 * np.count_nonzero(mask) / sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in (0, 1))
        for mask in padded
    ]


def possible_spans(spans: Mapping[int, int], image: ImageRef) -> list[int]:
    """One span for an image of a known size. Another size may show the same scene finer, or more of the field."""
    side = longer_side(image)
    known = _nearest(list(spans), side)
    if _apart(known, side) <= _ALIKE:
        return [spans[known]]
    growth = 2 ** (round(2 * math.log2(side / known)) / 2)  # in steps, so that near sizes share their options
    return sorted({min(max(round(spans[known] * growth**power), 4), SPANS[-1]) for power in (0, 0.5, 1)})


def _apart(first: float, second: float) -> float:
    return max(first / second, second / first)


def _nearest(options: Sequence[int], wanted: float) -> int:
    return min(options, key=lambda option: _apart(option, wanted))
