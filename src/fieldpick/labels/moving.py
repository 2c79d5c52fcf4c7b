"""Labels on another frame of reference: turned, stretched, cropped, or cut into separate objects."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from operator import add, mul

import cv2
import numpy as np

from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, bounds, points
from fieldpick.labels.raster import Cutout, bitmap_pixels, rasterise, ring, to_bitmap

type Coordinates = tuple[float, ...]


def turned_upright(labels: ImageLabels, orientation: int) -> ImageLabels:
    """Labels drawn on a photo's raw pixels, turned as EXIF orientations 5 to 8 turn the photo."""
    width, height = labels.height, labels.width
    flip_x, flip_y = orientation in (6, 7), orientation in (7, 8)

    def move(xy: Coordinates) -> Coordinates:
        return tuple(v for x, y in points(xy) for v in (width - y if flip_x else y, height - x if flip_y else x))

    return _moved(labels, width, height, move, lambda pixels, _: pixels.T[:: 1 - 2 * flip_y, :: 1 - 2 * flip_x])


def stretched(labels: ImageLabels, width: int, height: int) -> ImageLabels:
    """On an image of another size. Labels of no size are in shares of their image's."""
    factors = width / (labels.width or 1), height / (labels.height or 1)

    def resize(pixels: np.ndarray, box: Box) -> np.ndarray:
        size = max(1, round(box.right - box.left)), max(1, round(box.bottom - box.top))
        return cv2.resize(pixels.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0

    return _moved(labels, width, height, lambda xy: tuple(map(mul, xy, cycle(factors))), resize)


def snapped(labels: ImageLabels) -> ImageLabels:
    """With every point on a whole pixel."""
    return _moved(labels, labels.width, labels.height, lambda xy: tuple(map(round, xy)))


def shifted(labels: ImageLabels, across: float, down: float, width: int, height: int) -> ImageLabels:
    """On an image of another size, with nothing cut."""
    return _moved(labels, width, height, lambda xy: tuple(map(add, xy, cycle((across, down)))))


def cropped(labels: ImageLabels, left: int, top: int, width: int, height: int) -> ImageLabels:
    """What lies in a window. An object that its edge cuts becomes a mask, or a smaller box."""
    moved, objects = shifted(labels, -left, -top, width, height), []
    for one in moved.objects:
        box = bounds(*one.parts)
        inside = Box(max(box.left, 0), max(box.top, 0), min(box.right, width), min(box.bottom, height))
        if inside == box:
            objects.append(one)
        elif (mask := rasterise(one.parts, width, height)).pixels.size:
            objects.append(replace(one, parts=(inside if one.parts == (box,) else to_bitmap(mask),)))
    strokes = (one for one in moved.strokes if 0 <= one.xy[0] < width and 0 <= one.xy[1] < height)
    return replace(moved, objects=tuple(objects), strokes=tuple(strokes))


def patches(labels: ImageLabels) -> ImageLabels:
    """A class map with each connected patch as an object of its own."""
    objects = [one for one in labels.objects if one.ignore]
    for one in labels.targets:
        left, top, pixels = rasterise(one.parts, labels.width, labels.height)
        if pixels.size:
            _, numbers, boxes, _ = cv2.connectedComponentsWithStats(pixels.astype(np.uint8))
            for number, (x, y, across, down, _) in enumerate(boxes[1:].tolist(), 1):
                patch = Cutout(left + x, top + y, numbers[y : y + down, x : x + across] == number)
                objects.append(replace(one, parts=(to_bitmap(patch),)))
    return replace(labels, objects=tuple(objects), class_map=False)


def _moved(
    labels: ImageLabels,
    width: int,
    height: int,
    move: Callable[[Coordinates], Coordinates],
    redraw: Callable[[np.ndarray, Box], np.ndarray] | None = None,
) -> ImageLabels:
    def shape(part: Shape) -> Shape:
        if isinstance(part, Polygon):
            return Polygon(move(part.xy))
        box = bounds(Polygon(move(ring(bounds(part)))))
        if isinstance(part, Bitmap) and not redraw:
            return replace(part, left=round(box.left), top=round(box.top))
        if isinstance(part, Bitmap) and redraw:
            pixels = redraw(bitmap_pixels(part), box) if part.width else bitmap_pixels(part)
            return to_bitmap(Cutout(round(box.left), round(box.top), pixels))
        return box

    objects = (
        Annotation(one.label, tuple(map(shape, one.parts)), one.score, one.ignore, one.attributes, one.extra)
        for one in labels.objects
    )
    strokes = (replace(one, xy=move(one.xy)) for one in labels.strokes)
    return replace(labels, width=width, height=height, objects=tuple(objects), strokes=tuple(strokes))
