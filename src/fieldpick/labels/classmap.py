"""Labels as one class for each pixel."""

from collections.abc import Sequence

import cv2
import numpy as np

from fieldpick.errors import InputError
from fieldpick.labels import MAX_PIXELS, Annotation, ImageLabels
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap

BACKGROUND = "background"  # what no object covers
UNCOUNTED = 255  # in a class map: neither learnt nor scored


def pixel_classes(classes: Sequence[str]) -> tuple[str, ...]:
    """What a pixel can be, in the order of a class map's numbers."""
    names = tuple(dict.fromkeys([BACKGROUND, *classes]))
    if len(names) > UNCOUNTED:
        raise InputError(f"A class map has room for 254 classes, not {len(names) - 1:,}. Merge or ignore some.")
    return names


def painted(labels: ImageLabels) -> tuple[np.ndarray, int]:
    """Each pixel's object, counted from 1, and how many objects lie partly under a smaller one."""
    if labels.width * labels.height > MAX_PIXELS:
        raise InputError(
            f"A mask of {labels.width} x {labels.height} is over the limit of {MAX_PIXELS // 10**6} megapixels."
        )
    numbers = np.zeros((labels.height, labels.width), np.uint16)
    areas = [np.count_nonzero(rasterise(one.parts, labels.width, labels.height).pixels) for one in labels.objects]
    covered: set[int] = set()
    for row in sorted(range(len(areas)), key=lambda row: -areas[row]):
        left, top, pixels = rasterise(labels.objects[row].parts, labels.width, labels.height)
        under = numbers[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        covered.update(np.flatnonzero(np.bincount(under[pixels])).tolist())
        under[pixels] = row + 1
    return numbers, len(covered - {0})


def class_map(labels: ImageLabels, classes: Sequence[str]) -> np.ndarray:
    """(H, W) uint8 indices into `pixel_classes(classes)`, or UNCOUNTED."""
    names = pixel_classes(classes)
    kinds = [0, *(UNCOUNTED if one.ignore else names.index(one.label) for one in labels.objects)]
    return np.array(kinds, np.uint8)[painted(labels)[0]]


def likeliest(chances: np.ndarray, classes: Sequence[str], width: int, height: int) -> ImageLabels:
    """Each pixel's likeliest class, from (pixel classes, h, w) chances. A score is a class's mean chance."""
    best, winners = np.zeros((height, width), np.float32), np.zeros((height, width), np.uint8)
    for index in np.unique(chances.argmax(0)).tolist():  # one class at a time, so that memory stays near the image's
        own = cv2.resize(chances[index], (width, height), interpolation=cv2.INTER_LINEAR)
        np.putmask(winners, own > best, index)
        np.maximum(best, own, out=best)
    objects = [
        Annotation(name, (to_bitmap(Cutout(0, 0, pixels)),), round(cv2.mean(best, pixels.view(np.uint8))[0], 5))
        for index, name in enumerate(pixel_classes(classes))
        if index and (pixels := winners == index).any()
    ]
    return ImageLabels(width, height, tuple(objects), class_map=True)
