"""A lesson's class maps, as any view sees them."""

from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import View, warp
from fieldpick.labels.classmap import UNCOUNTED, class_map, pixel_classes
from fieldpick.models import Lesson

_KEPT_BYTES = 512 << 20
_COUNTED_IMAGES = 100
_LONGEST = 2048  # pixels of a kept map, unless the view sees the image finer
_AIM = 0.5


class Truth:
    def __init__(self, lesson: Lesson, classes: Sequence[str]) -> None:
        self._labels, self._classes, images = lesson.labels, classes, list(lesson.labels)
        self._scales = {view.image: min(1, view.scale[0]) for view in lesson.views}
        sizes = [image.width * image.height * self._scale(image) ** 2 for image in images]
        self._packed = cache(self._reduced)
        self._map = lru_cache(max(2, int(_KEPT_BYTES / np.mean(sizes))))(self._unpacked)
        counted = images[:: len(images) // _COUNTED_IMAGES + 1]
        counts = sum(np.bincount(self._map(image)[::2, ::2].ravel(), minlength=256) for image in counted)
        pixels = np.asarray(counts)[: len(pixel_classes(classes))] + 1
        self.shares = pixels / pixels.sum()  # of each class among the pixels

    def under(self, view: View, left: int, top: int, width: int, height: int) -> np.ndarray:
        """(height, width) class of each pixel in a rectangle of the view."""
        kept, matrix = self._map(view.image), view.matrix
        matrix[:2, 2] -= left, top
        onto_image = np.diag([view.image.width / kept.shape[1], view.image.height / kept.shape[0], 1])
        return warp(kept, matrix @ onto_image, (width, height), (UNCOUNTED,), nearest=True)

    def corner(self, view: View, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Where to put a crop of `size` in the view: half the time over a pixel, with rare classes' pixels ahead."""
        spare = np.maximum(view.size - size, 0)
        if spare.any() and rng.random() < _AIM:
            points = rng.random((512, 2)) * view.size
            kept, image = self._map(view.image), view.image
            x, y = np.linalg.solve(view.matrix, np.vstack([points.T, np.ones(len(points))]))[:2]
            inside = (x >= 0) & (x < image.width) & (y >= 0) & (y < image.height)
            rows, columns = y[inside] * kept.shape[0] // image.height, x[inside] * kept.shape[1] // image.width
            kinds = kept[rows.astype(int), columns.astype(int)]
            appeal = np.append(1 / self.shares, 0)[np.minimum(kinds, len(self.shares))]
            if appeal.any():
                centre = points[inside][rng.choice(len(appeal), p=appeal / appeal.sum())]
                return (centre - size * rng.uniform(0.25, 0.75, 2)).clip(0, spare)
        return (spare * rng.uniform(-0.25, 1.25, 2)).clip(0, spare)  # or the edges of a view would seldom be seen

    def _scale(self, image: ImageRef) -> float:
        return max(self._scales.get(image, 0), min(1, _LONGEST / max(image.width, image.height)))

    def _unpacked(self, image: ImageRef) -> np.ndarray:
        return np.asarray(cv2.imdecode(self._packed(image), cv2.IMREAD_GRAYSCALE))

    def _reduced(self, image: ImageRef) -> np.ndarray:
        """As a PNG, so that labels are rasterised once however many there are."""
        size = [max(1, round(side * self._scale(image))) for side in (image.width, image.height)]
        reduced = cv2.resize(class_map(self._labels[image], self._classes), size, interpolation=cv2.INTER_NEAREST_EXACT)
        return cv2.imencode(".png", reduced)[1]
