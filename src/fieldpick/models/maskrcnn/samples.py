"""Training samples: varied crops of the labelled images, with their objects in the crop's pixels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import tee

import cv2
import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.rendering import at_size, rendered
from fieldpick.images.views import CELL, View, varied, warp
from fieldpick.labels import Annotation, Bitmap, ImageLabels, bounds
from fieldpick.labels.raster import rasterise, ring
from fieldpick.models import Lesson
from fieldpick.models.maskrcnn.design import Design
from fieldpick.models.maskrcnn.network import MASK

_GREY = 116
_SMALLEST_CROP = 12  # cells
_ROOM = 3  # a crop's side, in sides of a large object
_ON_AN_OBJECT = 0.5  # of the crops; where objects are few, the others are mostly soil
_LEAST_SHOWN = 0.15  # of an object, for it to be a target


@dataclass(frozen=True, eq=False)
class Sample:
    view: View
    pixels: np.ndarray  # (H, W, 3) uint8
    objects: list[Annotation]
    boxes: np.ndarray  # (N, 4) float32 view pixels
    labels: np.ndarray  # (N,) int64, counted from 1

    def mask(self, row: int, box: np.ndarray) -> np.ndarray:
        """(MASK, MASK) from 0 to 1: an object under a box given in view pixels."""
        return _drawn(self.objects[row], self.view, onto_mask(box), (MASK, MASK)) / np.float32(255)


def onto_mask(box: np.ndarray) -> np.ndarray:
    """(3, 3) that takes a box onto a mask's grid."""
    across, down = MASK / np.maximum(box[2:] - box[:2], 1e-3)
    return np.array([[across, 0, -across * box[0]], [0, down, -down * box[1]], [0, 0, 1]], float)


def samples(design: Design, lesson: Lesson, rng: np.random.Generator, *, cropped: bool) -> Iterator[Sample]:
    """Without end. A crop costs less than a whole image, and keeps its scale."""
    side = _crop_side(lesson, design.size) if cropped else None

    @cache
    def hulls(image: ImageRef) -> list[tuple[Annotation, np.ndarray]]:
        labels = lesson.labels[image]
        return [(one, hull) for one in labels.targets if len(hull := _hull(one, labels))]

    def views() -> Iterator[View]:
        while True:
            image = lesson.drawn(1, rng)[0].image
            view = at_size(image, design.size)
            view = _crop(view, side, [hull for _, hull in hulls(image)], rng) if side else view
            yield varied(view, int(rng.integers(2**31)), lesson.turning)

    wanted, again = tee(views())
    for view, pixels in zip(again, rendered(wanted), strict=True):
        shown = [(one, part) for one, hull in hulls(view.image) if len(part := _shown(hull, view))]
        # Of two classes on the same pixels, a proposal is matched to the first.
        shown = [shown[row] for row in rng.permutation(len(shown))]
        _hide_ignored(pixels, view, lesson.labels[view.image], [part for _, part in shown])
        boxes = np.array([[*part.min(0), *part.max(0)] for _, part in shown], np.float32).reshape(-1, 4)
        labels = np.array([design.classes.index(one.label) + 1 for one, _ in shown], np.int64)
        yield Sample(view, pixels, [one for one, _ in shown], boxes, labels)


def _crop_side(lesson: Lesson, size: int) -> int:
    """In cells, so many that large objects are often seen whole."""
    sides = [0.0]
    for image, labels in lesson.labels.items():
        scale, boxes = max(at_size(image, size).scale), (bounds(*one.parts) for one in labels.targets)
        sides += [scale * max(box.right - box.left, box.bottom - box.top) for box in boxes]
    return max(_SMALLEST_CROP, 2 * math.ceil(_ROOM * np.quantile(sides, 0.95) / (2 * CELL)))


def _crop(view: View, side: int, hulls: list[np.ndarray], rng: np.random.Generator) -> View:
    rows, columns = min(view.rows, side), min(view.columns, side)
    extent = np.array(view.window[2:], float)
    half = extent * (columns / view.columns, rows / view.rows) / 2
    if hulls and rng.random() < _ON_AN_OBJECT:
        centre = hulls[rng.integers(len(hulls))].mean(0) + rng.uniform(-0.7, 0.7, 2) * half
    else:
        centre = rng.random(2) * extent
    centre = centre.clip(half, extent - half)
    return replace(view, window=(*(centre - half).tolist(), *(centre + half).tolist()), rows=rows, columns=columns)


def _hull(one: Annotation, labels: ImageLabels) -> np.ndarray:
    """(K, 2) corners around an object's part of the image. They give its exact box at any angle."""
    if any(isinstance(part, Bitmap) for part in one.parts):
        left, top, pixels = rasterise(one.parts, labels.width, labels.height)
        if not pixels.size:
            return np.zeros((0, 2))
        inner = cv2.convexHull(cv2.findNonZero(pixels.astype(np.uint8))).reshape(-1, 1, 2)
        points = inner + np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) + (left, top)
    else:
        points = np.concatenate([ring(part) for part in one.parts if not isinstance(part, Bitmap)])
    return _clipped(cv2.convexHull(points.reshape(-1, 2).astype(np.float32))[:, 0], labels.width, labels.height)


def _shown(hull: np.ndarray, view: View) -> np.ndarray:
    """What the view shows of a hull, in its own pixels; nothing if that is a sliver."""
    matrix = view.matrix
    moved = (hull @ matrix[:2, :2].T + matrix[:2, 2]).astype(np.float32)
    part = _clipped(moved, *view.size)
    enough = len(part) and np.ptp(part, 0).min() >= 1 and cv2.contourArea(part) >= _LEAST_SHOWN * cv2.contourArea(moved)
    return part if enough else part[:0]


def _clipped(hull: np.ndarray, width: int, height: int) -> np.ndarray:
    """Sutherland and Hodgman's clipping, one side of the frame after another."""
    for axis, sign, edge in ((0, 1, 0), (1, 1, 0), (0, -1, width), (1, -1, height)):
        depth = sign * (hull[:, axis] - edge)
        if (depth <= 0).all():
            return hull[:0]
        if (depth < 0).any():
            beyond, step = np.roll(depth, -1), np.roll(hull, -1, 0) - hull
            crosses = depth * beyond < 0
            crossings = hull + step * (depth / np.where(crosses, depth - beyond, 1))[:, None]
            hull = np.stack([hull, crossings], 1)[np.stack([depth >= 0, crosses], 1)]
    return hull


def _hide_ignored(pixels: np.ndarray, view: View, labels: ImageLabels, targets: list[np.ndarray]) -> None:
    """Paint ignored regions grey, around the targets, so that what they hold is not taught as background."""
    if regions := [_drawn(one, view, np.eye(3), view.size) for one in labels.objects if one.ignore]:
        hidden = cv2.dilate(np.max(regions, 0), np.ones((3, 3)))  # resampling blurs them past their edges
        for hull in targets:
            cv2.fillConvexPoly(hidden, (hull - 0.5).round().astype(np.int32), (0,))
        pixels[hidden > 0] = _GREY


def _drawn(one: Annotation, view: View, onward: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An object's mask from 0 to 255, moved into the view and then by `onward`."""
    left, top, pixels = rasterise(one.parts, view.image.width, view.image.height)
    if not pixels.size:
        return np.zeros(size[::-1], np.uint8)
    placed = np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    return warp(pixels * np.uint8(255), onward @ view.matrix @ placed, size, (0,))
