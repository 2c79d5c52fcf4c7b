"""Predicting on an orthomosaic: windows that overlap go in, and objects that are whole come out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from fieldpick.images import ImageRef, Window
from fieldpick.images.identity import digest_of
from fieldpick.images.views import stretches, tile_ranges
from fieldpick.labels import Box, ImageLabels, bounds
from fieldpick.labels.joining import Sighting, holds, joined
from fieldpick.labels.moving import cropped, shifted
from fieldpick.labels.raster import box_iou

_OVERLAP = 1 / 8  # of a window's side


class Mosaic:
    def __init__(self, windows: Sequence[ImageRef], side: int, class_map: bool) -> None:
        """`windows` are those with data, and do not overlap. They do for a class map, which has no objects."""
        first, self.windows, self._class_map = windows[0], windows, class_map
        assert isinstance(first.piece, Window)
        self.path, self.size = first.path, (first.piece.mosaic_width, first.piece.mosaic_height)
        self.looks, self._cores = list(windows) * class_map, list[Box]()
        if class_map:
            return
        across, down = (stretches(tile_ranges(extent, side, round(side * _OVERLAP), full=True)) for extent in self.size)
        mapped = np.array([_place(window).edges for window in windows])
        for y, x in product(down, across):
            core = Box(x.kept.start, y.kept.start, x.kept.stop, y.kept.stop)
            if box_iou(np.array([core.edges]), mapped).any():
                piece, digest = replace(first.piece, left=x.seen[0], top=y.seen[0]), digest_of(f"{first.digest}{x}{y}")
                self.looks.append(ImageRef(self.path, digest, len(x.seen), len(y.seen), piece))
                self._cores.append(core)

    def whole(self, found: Iterable[ImageLabels]) -> ImageLabels:
        """From the exact labels of each of its `looks`, those of the mosaic."""
        places = list(map(_place, self.looks))
        moved = [shifted(one, at.left, at.top, *self.size).objects for one, at in zip(found, places, strict=True)]
        if self._class_map:
            return ImageLabels(*self.size, tuple(one for own in moved for one in own), class_map=True)
        return ImageLabels(
            *self.size, tuple(joined(list(map(Sighting, places, self._cores, moved, strict=True)), *self.size))
        )

    def by_window(self, labels: ImageLabels) -> Iterator[tuple[ImageRef, ImageLabels, ImageLabels]]:
        """Each window, what shows in it, and uncut, the objects whose centre it holds."""
        boxes = np.reshape([bounds(*one.parts).edges for one in labels.objects], (-1, 4))
        for window in self.windows:
            place, size = _place(window), (window.width, window.height)
            rows = np.flatnonzero(box_iou(boxes, np.array([place.edges])))
            shown, owned = (
                replace(labels, objects=tuple(labels.objects[row] for row in some))
                for some in (rows, rows[holds(place, boxes[rows])])
            )
            left, top = int(place.left), int(place.top)
            yield window, cropped(shown, left, top, *size), shifted(owned, -left, -top, *size)


def _place(window: ImageRef) -> Box:
    assert isinstance(window.piece, Window)
    left, top = window.piece.left, window.piece.top
    return Box(left, top, left + window.width, top + window.height)
