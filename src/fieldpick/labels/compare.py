"""Whether a person changed anything. Tools save again on their own, and round and reorder as they do."""

from collections import defaultdict
from dataclasses import replace

from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Shape, bounds
from fieldpick.labels.moving import patches
from fieldpick.labels.raster import ring

_TOLERANCE = 0.06  # pixels: more than rounding to a tenth, less than any drag


def same_labels(first: ImageLabels, second: ImageLabels) -> bool:
    """The same classes and attributes on the same shapes, in any order. Certainties do not count."""
    if len(first.objects) != len(second.objects):
        return False
    waiting = defaultdict(list)
    for one in second.objects:
        waiting[_kind(one)].append(one)
    for one in first.objects:
        others = waiting[_kind(one)]
        row = next((row for row, other in enumerate(others) if _same_parts(one, other)), None)
        if row is None:
            return False
        del others[row]
    return True


def _kind(one: Annotation) -> tuple[str, bool, int, frozenset[tuple[str, str]]]:
    """Tools add attributes that are off, and keep the rest as text."""
    return (
        one.label,
        one.ignore,
        len(one.parts),
        frozenset((key, str(value).lower()) for key, value in one.attributes.items() if value),
    )


def _same_parts(first: Annotation, second: Annotation) -> bool:
    return all(any(_same_shape(part, other) for other in second.parts) for part in first.parts)


def _same_shape(first: Shape, second: Shape) -> bool:
    if isinstance(first, Bitmap) or isinstance(second, Bitmap):
        return first == second
    one, other = ring(first), ring(second)
    return len(one) == len(other) and all(abs(a - b) <= _TOLERANCE for a, b in zip(one, other, strict=True))


def with_masks(boxed: ImageLabels, masks: ImageLabels) -> ImageLabels:
    """Two accounts of one image as one: a box takes the mask of its class that fits it, and the rest of both stay."""
    free = list((patches(masks) if masks.class_map else masks).objects)
    objects = []
    for one in boxed.objects:
        fits = [(other.label == one.label) * _box_iou(bounds(*one.parts), bounds(*other.parts)) for other in free]
        objects.append(replace(one, parts=free.pop(fits.index(max(fits))).parts) if max(fits, default=0) > 0.5 else one)
    return replace(boxed, width=masks.width, height=masks.height, objects=(*objects, *free))


def _box_iou(one: Box, other: Box) -> float:
    across = min(one.right, other.right) - max(one.left, other.left)
    shared = max(0, across) * max(0, min(one.bottom, other.bottom) - max(one.top, other.top))
    return shared / max(1e-9, sum((box.right - box.left) * (box.bottom - box.top) for box in (one, other)) - shared)
