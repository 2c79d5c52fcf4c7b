"""Whether a person changed anything. Tools save again on their own, and round and reorder as they do."""

from collections import defaultdict

from fieldpick.labels import Annotation, Bitmap, ImageLabels, Shape
from fieldpick.labels.raster import ring

_TOLERANCE = 0.06  # pixels: more than rounding to a tenth, less than any drag


def same_labels(first: ImageLabels, second: ImageLabels) -> bool:
    """The same classes on the same shapes, in any order. Certainties and tools' own keys do not count."""
    if len(first.objects) != len(second.objects) or first.class_map != second.class_map:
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


def _kind(one: Annotation) -> tuple[str, bool, int]:
    return one.label, one.ignore, len(one.parts)


def _same_parts(first: Annotation, second: Annotation) -> bool:
    return all(any(_same_shape(part, other) for other in second.parts) for part in first.parts)


def _same_shape(first: Shape, second: Shape) -> bool:
    if isinstance(first, Bitmap) or isinstance(second, Bitmap):
        return first == second
    one, other = ring(first), ring(second)
    return len(one) == len(other) and all(abs(a - b) <= _TOLERANCE for a, b in zip(one, other, strict=True))
