"""Labels that went through a tool for a second look, and come back without the losses of the trip."""

from dataclasses import replace

import numpy as np

from fieldpick.labels import Annotation, ImageLabels, bounds
from fieldpick.labels.compare import same_labels
from fieldpick.labels.raster import box_iou

_SAME_BOX = 0.6  # IoU: whole pixels can move a small object's edges this much


def restored(returned: ImageLabels, sent: ImageLabels, stored: ImageLabels) -> ImageLabels:
    """`sent` is `stored` as the tool could hold it. A shape that no one moved is the stored one again.

    What the tool was never given stays too: regions to ignore, lines, tags and attributes.
    """
    free, objects = [] if stored.class_map else list(stored.objects), []
    for one in returned.objects:
        untouched = [other for other in sent.objects if _same_outline(one, other)]
        twin = next((other for other in untouched if other.label == one.label), next(iter(untouched), None))
        fits = _fits(one, free) + [0.01 * (twin is not None and other.label == twin.label) for other in free]
        if twin and fits.max(initial=0) > _SAME_BOX:
            own = free.pop(int(fits.argmax()))
            unsent = {key: value for key, value in own.attributes.items() if key not in twin.attributes}
            one = replace(
                one, parts=own.parts, attributes={**unsent, **one.attributes}, extra={**own.extra, **one.extra}
            )
        objects.append(one)
    if not any(one.ignore for one in (*sent.objects, *returned.objects)):
        objects += [one for one in stored.objects if one.ignore]
    return replace(
        returned,
        objects=tuple(objects),
        strokes=returned.strokes or (() if sent.strokes else stored.strokes),
        tags={**{key: value for key, value in stored.tags.items() if key not in sent.tags}, **returned.tags},
    )


def _same_outline(one: Annotation, other: Annotation) -> bool:
    return same_labels(*(ImageLabels(0, 0, (Annotation("", side.parts),)) for side in (one, other)))


def _fits(one: Annotation, others: list[Annotation]) -> np.ndarray:
    edges = np.reshape([bounds(*other.parts).edges for other in (one, *others)], (-1, 4))
    return box_iou(edges[:1], edges[1:])[0]
