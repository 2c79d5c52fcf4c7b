"""Training batches: crops of cached views, with the objects that fall in them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import CELL, GLANCE, TILE, Features, Reader, View, warp
from fieldpick.labels import Annotation, ImageLabels
from fieldpick.labels.raster import Cutout, rasterise
from fieldpick.models import Lesson
from fieldpick.models.field.feeding import cut

_CELLS_PER_BATCH = 3_200
_MINIATURE = 112
_POINTS = 64
_DIRECTIONS = np.array([np.cos(np.arange(16) * np.pi / 8), np.sin(np.arange(16) * np.pi / 8)])
_AIM = 0.5
IGNORED = -1


@dataclass(frozen=True, eq=False)
class Outlines:
    """An image's objects, in a form that any view can turn and crop cheaply."""

    labels: np.ndarray  # (N,) class index, or IGNORED
    points: np.ndarray  # (N, _POINTS, 2) on each outline, in image pixels
    miniatures: list[np.ndarray]  # uint8 coverage
    placings: list[np.ndarray]  # (3, 3) from miniature to image


@dataclass(frozen=True, eq=False)
class Sample:
    features: Features
    boxes: np.ndarray  # (N, 4) float32 crop pixels
    labels: np.ndarray  # (N,) class index, or IGNORED
    miniatures: list[np.ndarray]
    placings: list[np.ndarray]  # (3, 3) from miniature to crop


def batches(
    lesson: Lesson, classes: Sequence[str], reader: Reader, rng: np.random.Generator, lite: bool
) -> Iterator[list[Sample]]:
    @cache
    def outlines(image: ImageRef) -> Outlines:
        return _outlines(lesson.labels[image], classes)

    appeal = np.append(1 / np.maximum(object_counts(lesson, classes), 1), 0)  # the last is for IGNORED
    side = GLANCE if _fits(lesson, outlines, rng) else TILE
    shape = min(side, max(view.rows for view in lesson.views)), min(side, max(view.columns for view in lesson.views))
    count = max(2, round(_CELLS_PER_BATCH / (1 + lite) / (shape[0] * shape[1])))
    while True:
        views = lesson.drawn(count, rng)
        yield [
            _crop(view, features, outlines(view.image), shape, appeal, rng)
            for view, features in zip(views, reader.read(views, colours=not lite), strict=True)
        ]


def object_counts(lesson: Lesson, classes: Sequence[str]) -> np.ndarray:
    counts = Counter(one.label for labels in lesson.labels.values() for one in labels.targets)
    return np.array([counts[name] for name in classes])


def _fits(lesson: Lesson, outlines: Callable[[ImageRef], Outlines], rng: np.random.Generator) -> bool:
    """Whether nearly every object fits a small crop. Small crops put more images in a batch."""
    views = [lesson.views[row] for row in rng.integers(len(lesson.views), size=40)]
    sides = np.concatenate([np.ptp(outlines(view.image).points, axis=1).max(1) * view.scale[0] for view in views])
    return not len(sides) or np.percentile(sides, 90) < GLANCE * CELL


def _outlines(labels: ImageLabels, classes: Sequence[str]) -> Outlines:
    drawn = [(one, rasterise(one.parts, labels.width, labels.height)) for one in labels.objects]
    drawn = [(one, cutout) for one, cutout in drawn if cutout.pixels.size]
    shrunk = [_miniature(cutout) for _, cutout in drawn]
    return Outlines(
        np.array([_class_of(one, classes) for one, _ in drawn], np.int64),
        np.array([_outline_points(*pair) for pair in shrunk], np.float32).reshape(-1, _POINTS, 2),
        [miniature for miniature, _ in shrunk],
        [placing for _, placing in shrunk],
    )


def _class_of(one: Annotation, classes: Sequence[str]) -> int:
    return IGNORED if one.ignore else classes.index(one.label)


def _miniature(cutout: Cutout) -> tuple[np.ndarray, np.ndarray]:
    height, width = cutout.pixels.shape
    size = min(width, _MINIATURE), min(height, _MINIATURE)
    miniature = cv2.resize(cutout.pixels * np.uint8(255), size, interpolation=cv2.INTER_AREA)
    return miniature, np.array([[width / size[0], 0, cutout.left], [0, height / size[1], cutout.top], [0, 0, 1]])


def _outline_points(miniature: np.ndarray, placing: np.ndarray) -> np.ndarray:
    """The outermost points, which fix the box at any turn, then points spread along the outline."""
    rings, _ = cv2.findContours(miniature, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = np.concatenate(rings)[:, 0] + 0.5 if rings else np.full((1, 2), 0.5)
    outermost = outline[(outline @ _DIRECTIONS).argmax(0)] + _DIRECTIONS.T / 2
    spread = outline[np.linspace(0, len(outline) - 1, _POINTS - len(outermost)).astype(int)]
    return np.concatenate([outermost, spread]) * placing.diagonal()[:2] + placing[:2, 2]


def _crop(
    view: View,
    features: Features,
    outlines: Outlines,
    shape: tuple[int, int],
    appeal: np.ndarray,
    rng: np.random.Generator,
) -> Sample:
    matrix = view.matrix
    points = outlines.points @ matrix[:2, :2].T + matrix[:2, 2]
    wanted, spare = np.array(shape[::-1]), np.maximum((view.columns - shape[1], view.rows - shape[0]), 0)
    centres = points.mean(1)
    chances = appeal[outlines.labels] * ((centres > 0) & (centres < view.size)).all(1)
    if spare.any() and chances.any() and rng.random() < _AIM:
        centre = centres[rng.choice(len(chances), p=chances / chances.sum())] / CELL
        corner = centre - wanted * rng.uniform(0.25, 0.75, 2)
    else:
        corner = spare * rng.uniform(-0.25, 1.25, 2)  # or the edges of a view would seldom be seen
    left, top = corner.round().clip(0, spare).astype(int).tolist()
    size = np.minimum(wanted * CELL, view.size)
    matrix[:2, 2] -= (left * CELL, top * CELL)
    points -= (left * CELL, top * CELL)

    inside = ((points > -1) & (points < size + 1)).all(2, keepdims=True)
    near = np.where(inside, points, np.inf).min(1, initial=np.inf)
    far = np.where(inside, points, -np.inf).max(1, initial=-np.inf)
    low, high = points.min(1), points.max(1)
    near, far = np.where(low < 0, 0, near), np.where(high > size, size, far)
    seen = np.flatnonzero(inside.any((1, 2)) | ((low < 0) & (high > size)).all(1))
    boxes = np.concatenate([near, far], 1)[seen].astype(np.float32)
    sides = boxes[:, 2:] - boxes[:, :2]
    sliver = (sides.prod(1) < 0.25 * np.minimum((high - low)[seen], size).prod(1)) | (sides.min(1) < 1)

    return Sample(
        cut(features, left, top, shape[1], shape[0]),
        boxes,
        np.where(sliver, IGNORED, outlines.labels[seen]),
        [outlines.miniatures[row] for row in seen],
        [matrix @ outlines.placings[row] for row in seen],
    )


def onto(region: np.ndarray, side: int) -> np.ndarray:
    """(3, 3) that stretches a region over a square."""
    left, top, right, bottom = region.tolist()
    across, down = side / (right - left), side / (bottom - top)
    return np.array([[across, 0, -left * across], [0, down, -top * down], [0, 0, 1]])


def true_mask(sample: Sample, index: int, region: np.ndarray, side: int) -> np.ndarray:
    """(side, side) uint8 coverage of a region by one of the sample's objects."""
    return warp(sample.miniatures[index], onto(region, side) @ sample.placings[index], (side, side), (0,))
