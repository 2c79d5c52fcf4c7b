"""The one rasteriser (pycocotools), working on each object's own rectangle rather than the whole image."""

import math
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from fieldpick.errors import InputError
from fieldpick.labels import MAX_PIXELS, Bitmap, Box, Polygon, Shape, bounds

type Rle = dict[str, Any]  # {"size": [height, width], "counts": bytes}, as pycocotools takes it


class Cutout(NamedTuple):
    """A rectangle of a mask; everything outside it is off."""

    left: int
    top: int
    pixels: np.ndarray  # (height, width) bool

    @property
    def edges(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.pixels.shape[1], self.top + self.pixels.shape[0]

    def iou(self, other: Cutout) -> float:
        shared = np.count_nonzero(other.within(*self.edges) & self.pixels)
        either = np.count_nonzero(self.pixels) + np.count_nonzero(other.pixels) - shared
        return int(shared) / max(1, int(either))

    def trimmed(self) -> Cutout:
        rows, columns = np.flatnonzero(self.pixels.any(1)), np.flatnonzero(self.pixels.any(0))
        if not len(rows):
            return Cutout(self.left, self.top, np.zeros((0, 0), bool))
        inner = self.pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return Cutout(self.left + int(columns[0]), self.top + int(rows[0]), inner)

    def runs(self, width: int, height: int) -> list[int]:
        """Run lengths down the columns of a whole image, in time and memory that follow the cutout's size."""
        left, top = max(self.left, 0), max(self.top, 0)
        right, bottom = min(self.edges[2], width), min(self.edges[3], height)
        if right <= left or bottom <= top:
            return [width * height]
        columns = np.zeros((right - left, bottom - top + 2), bool)
        columns[:, 1:-1] = self.within(left, top, right, bottom).T
        column, row = np.divmod(np.flatnonzero(columns[:, 1:] != columns[:, :-1]), bottom - top + 1)
        return run_lengths((column + left) * height + row + top, width * height)

    def within(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        """The mask's pixels in another rectangle."""
        canvas = np.zeros((bottom - top, right - left, *self.pixels.shape[2:]), self.pixels.dtype)
        x0, y0 = max(left, self.left), max(top, self.top)
        x1, y1 = min(right, self.left + self.pixels.shape[1]), min(bottom, self.top + self.pixels.shape[0])
        if x1 > x0 and y1 > y0:
            shared = self.pixels[y0 - self.top : y1 - self.top, x0 - self.left : x1 - self.left]
            canvas[y0 - top : y1 - top, x0 - left : x1 - left] = shared
        return canvas


def union(*masks: Cutout) -> Cutout:
    edges = np.array([one.edges for one in masks])
    (left, top), (right, bottom) = edges[:, :2].min(0).tolist(), edges[:, 2:].max(0).tolist()
    pixels = np.zeros((bottom - top, right - left), bool)
    for x, y, own in masks:
        pixels[y - top : y - top + len(own), x - left : x - left + own.shape[1]] |= own
    return Cutout(left, top, pixels)


def to_bitmap(cutout: Cutout) -> Bitmap:
    left, top, pixels = cutout.trimmed()
    height, width = pixels.shape
    counts = to_rle(Cutout(0, 0, pixels), width, height)["counts"]
    return Bitmap(left, top, width, height, counts.decode())


def to_rle(cutout: Cutout, width: int, height: int) -> Rle:
    """COCO RLE over the whole image."""
    return coco_mask.frPyObjects({"size": [height, width], "counts": cutout.runs(width, height)}, height, width)


def run_lengths(edges: np.ndarray, total: int) -> list[int]:
    """From the places, in rising order, at which a mask turns on and off."""
    # A run that ends at the foot of one column and starts at the head of the next is one run.
    joined = np.flatnonzero(edges[1:] == edges[:-1])
    edges = np.delete(edges, np.concatenate([joined, joined + 1])) if len(joined) else edges
    return np.diff(np.concatenate([[0], edges[edges < total], [total]])).tolist()


def bitmap_pixels(bitmap: Bitmap) -> np.ndarray:
    if not bitmap.width:
        return np.zeros((0, 0), bool)
    return _decode({"size": [bitmap.height, bitmap.width], "counts": bitmap.counts})


def ring(shape: Box | Polygon) -> tuple[float, ...]:
    if isinstance(shape, Polygon):
        return shape.xy
    return shape.left, shape.top, shape.right, shape.top, shape.right, shape.bottom, shape.left, shape.bottom


def rasterise(parts: tuple[Shape, ...], width: int, height: int) -> Cutout:
    """The union of `parts`, clipped to the image and trimmed."""
    box = bounds(*parts)
    left, top = max(math.floor(box.left), 0), max(math.floor(box.top), 0)
    right, bottom = min(math.ceil(box.right), width), min(math.ceil(box.bottom), height)
    if right <= left or bottom <= top:
        return Cutout(0, 0, np.zeros((0, 0), bool))
    if (right - left) * (bottom - top) > MAX_PIXELS:
        raise InputError(
            f"An object spans {right - left} x {bottom - top} pixels, "
            f"over the limit of {MAX_PIXELS // 10**6} megapixels."
        )
    pixels = np.zeros((bottom - top, right - left), bool)
    for part in parts:
        if not isinstance(part, Bitmap):
            # Snap to pycocotools' own fifth-of-a-pixel grid first, so that moving the origin changes nothing.
            xy = np.trunc(np.reshape(ring(part), (-1, 2)) * 5 + 0.5) - (5 * left, 5 * top)
            xy = np.where(xy < 0, xy - 1, xy) / 5
            pixels |= _decode(coco_mask.frPyObjects([xy.ravel().tolist()], *pixels.shape)[0])
        elif part.width and part.height:
            pixels |= Cutout(part.left, part.top, bitmap_pixels(part)).within(left, top, right, bottom)
    return Cutout(left, top, pixels).trimmed()


def image_rle(parts: tuple[Shape, ...], width: int, height: int) -> Rle:
    """The union of `parts` as COCO RLE over the whole image."""
    rings = [list(ring(part)) for part in parts if not isinstance(part, Bitmap)]
    if len(rings) == len(parts) and width * height <= MAX_PIXELS:
        return coco_mask.merge(coco_mask.frPyObjects(rings, height, width))
    return to_rle(rasterise(parts, width, height), width, height)


def mask_iou(first: list[Rle], second: list[Rle], crowd: list[bool] | None = None) -> np.ndarray:
    """(len(first), len(second)) IoU. Against a crowd it is the share of the first mask that lies inside."""
    if not first or not second:
        return np.zeros((len(first), len(second)))
    return coco_mask.iou(first, second, crowd or [False] * len(second))


def box_iou(first: np.ndarray, second: np.ndarray, crowd: list[bool] | None = None) -> np.ndarray:
    """The same for (N, 4) and (M, 4) boxes given by their edges."""
    sized = [np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float) for boxes in (first, second)]
    if not len(first) or not len(second):
        return np.zeros((len(first), len(second)))
    return coco_mask.iou(*sized, crowd or [False] * len(second))


def _decode(rle: Rle) -> np.ndarray:
    return coco_mask.decode([rle])[..., 0].view(bool)
