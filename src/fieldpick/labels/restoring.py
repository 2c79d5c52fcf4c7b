"""Labels that went through a tool for a second look, and come back without the losses of the trip."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fieldpick.labels import Annotation, ImageLabels, bounds
from fieldpick.labels.compare import same_labels
from fieldpick.labels.moving import patches
from fieldpick.labels.raster import box_iou

_SAME_OBJECT = 0.3  # IoU of boxes: whole pixels move a small object's edges a long way


def restored(returned: ImageLabels, sent: ImageLabels, stored: ImageLabels) -> ImageLabels:
    """`stored` with the changes that were made to `sent`, which is what the tool could hold of it.

    What the tool was never given stays: outlines, attributes, regions to ignore, and objects added meanwhile.
    """
    stored = patches(stored) if stored.class_map and not returned.class_map else stored
    origins, waiting = _pairs(sent.objects, stored.objects), dict(enumerate(sent.objects))
    objects, drawn = [], []
    for one in returned.objects:
        unmoved = [row for row, other in waiting.items() if _same_outline(one, other)]
        row = min(unmoved, key=lambda row: waiting[row].label != one.label, default=None)
        if row is not None and row in origins:
            objects.append(_changed(stored.objects[origins[row]], waiting.pop(row), one))
        else:
            drawn.append(one)
    unsent = [one for row, one in enumerate(stored.objects) if row not in origins.values()]
    drawn_too = _pairs(unsent, drawn)
    return replace(
        returned,
        objects=(*objects, *drawn, *(one for row, one in enumerate(unsent) if one.ignore or row not in drawn_too)),
        strokes=returned.strokes or (() if sent.strokes else stored.strokes),
        tags={key: value for key, value in stored.tags.items() if key not in sent.tags} | dict(returned.tags),
    )


def _changed(own: Annotation, sent: Annotation, returned: Annotation) -> Annotation:
    unsent = {key: value for key, value in own.attributes.items() if key not in sent.attributes}
    named = own if (returned.label, returned.ignore) == (sent.label, sent.ignore) else returned
    return replace(own, label=named.label, ignore=named.ignore, attributes={**unsent, **returned.attributes})


def _same_outline(one: Annotation, other: Annotation) -> bool:
    return same_labels(*(ImageLabels(0, 0, (Annotation("", side.parts),)) for side in (one, other)))


def _pairs(first: Sequence[Annotation], second: Sequence[Annotation]) -> dict[int, int]:
    """Rows that are the same object, one to one, the best fits first. Among equal fits, the class decides."""
    boxes = [np.reshape([bounds(*one.parts).edges for one in side], (-1, 4)) for side in (first, second)]
    fits, pairs, taken = box_iou(boxes[0], boxes[1]), dict[int, int](), set[int]()
    near = np.argwhere(fits > _SAME_OBJECT).tolist()
    for row, other in sorted(near, key=lambda at: -fits[*at] - 0.01 * (first[at[0]].label == second[at[1]].label)):
        if row not in pairs and other not in taken:
            pairs[row] = other
            taken.add(other)
    return pairs
