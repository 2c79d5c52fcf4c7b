"""A model's predictions as label values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import View, whole
from fieldpick.labels import NONE, Annotation, Attributes, Box, ImageLabels, Shape
from fieldpick.labels.classmap import BACKGROUND, likeliest
from fieldpick.labels.detections import Detections
from fieldpick.labels.outline import outline, outlined_patches
from fieldpick.labels.raster import to_bitmap
from fieldpick.models import Detector, Model, Segmenter
from fieldpick.workflows.workspace import Workspace


def whole_views(space: Workspace, model: Model, images: Sequence[ImageRef]) -> list[View]:
    return [whole(image, model.span(image, space.reader)) for image in images]


def predictions(
    space: Workspace, model: Model, images: Sequence[ImageRef], min_score: float, *, polygons: bool
) -> Iterator[ImageLabels]:
    """Exact masks, or light polygons for a person to edit."""
    views = whole_views(space, model, images)
    if isinstance(model, Segmenter):
        for image, chances in zip(images, model.chances(views, space.reader), strict=True):
            labels = _under_todays_names(space, likeliest(chances, model.classes, image.width, image.height))
            yield outlined_patches(labels) if polygons else labels
        return
    assert isinstance(model, Detector)
    for image, found in zip(images, model.predict(views, space.reader, min_score=min_score), strict=True):
        found = merged(space, model, found)
        yield as_labels(space, model, image, found, [NONE] * len(found), polygons=polygons)


def merged(space: Workspace, model: Model, found: Detections) -> Detections:
    """Classes that were merged since the model was trained count as the first of them."""
    aliases = space.store.labels.aliases()
    names = [aliases.get(name, name) for name in model.classes]
    if len(set(names)) == len(names):
        return found
    found, kept = found.regrouped(np.array([names.index(name) for name in names]), len(names))
    return found.where(kept)


def as_labels(
    space: Workspace, model: Model, image: ImageRef, found: Detections, notes: Sequence[Attributes], *, polygons: bool
) -> ImageLabels:
    shapes: list[tuple[Shape, ...]]
    if "boxes" in (space.settings.task, model.task):
        boxes = found.boxes.clip(0, (image.width, image.height) * 2).astype(float).round(2).tolist()
        shapes = [(Box(*box),) * (box[0] < box[2] and box[1] < box[3]) for box in boxes]
    else:
        masks = found.masks or ()
        shapes = [outline(mask) if polygons else (to_bitmap(mask),) * bool(mask.pixels.any()) for mask in masks]
    objects = (
        Annotation(model.classes[label], parts, round(float(score), 5), attributes=attributes)
        for label, score, parts, attributes in zip(found.labels, found.scores, shapes, notes, strict=True)
        if parts
    )
    return _under_todays_names(space, ImageLabels(image.width, image.height, tuple(objects)))


def _under_todays_names(space: Workspace, labels: ImageLabels) -> ImageLabels:
    """Classes may have been renamed, merged or ignored since the model was trained."""
    labels = labels.renamed(space.store.labels.aliases())
    return replace(
        labels, objects=tuple(one for one in labels.targets if not (labels.class_map and one.label == BACKGROUND))
    )
