"""A model's predictions as label values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import Reader, View, whole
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
    return Guessing.of(space, min_score, polygons)(model, whole_views(space, model, images), space.reader)


@dataclass(frozen=True)
class Guessing:
    """It holds all that it needs of the project, so it can be sent to another machine."""

    task: str
    aliases: Mapping[str, str]  # classes may have been renamed, merged or ignored since the model was trained
    min_score: float
    polygons: bool  # light ones for a person to edit, in place of exact masks

    @classmethod
    def of(cls, space: Workspace, min_score: float, polygons: bool) -> Self:
        return cls(space.settings.task, space.store.labels.aliases(), min_score, polygons)

    def __call__(self, model: Model, views: Sequence[View], reader: Reader) -> Iterator[ImageLabels]:
        if isinstance(model, Segmenter):
            for view, chances in zip(views, model.chances(views, reader), strict=True):
                labels = self._under_todays_names(
                    likeliest(chances, model.classes, view.image.width, view.image.height)
                )
                yield outlined_patches(labels) if self.polygons else labels
            return
        assert isinstance(model, Detector)
        for view, found in zip(views, model.predict(views, reader, min_score=self.min_score), strict=True):
            found = self.merged(model, found)
            yield self.as_labels(model, view.image, found, [NONE] * len(found))

    def merged(self, model: Model, found: Detections) -> Detections:
        """Classes that were merged count as the first of them."""
        names = [self.aliases.get(name, name) for name in model.classes]
        if len(set(names)) == len(names):
            return found
        found, kept = found.regrouped(np.array([names.index(name) for name in names]), len(names))
        return found.where(kept)

    def as_labels(self, model: Model, image: ImageRef, found: Detections, notes: Sequence[Attributes]) -> ImageLabels:
        shapes: list[tuple[Shape, ...]]
        if "boxes" in (self.task, model.task):
            boxes = found.boxes.clip(0, (image.width, image.height) * 2).astype(float).round(2).tolist()
            shapes = [(Box(*box),) * (box[0] < box[2] and box[1] < box[3]) for box in boxes]
        elif self.polygons:
            shapes = [outline(mask) for mask in found.masks or ()]
        else:
            shapes = [(to_bitmap(mask),) * bool(mask.pixels.any()) for mask in found.masks or ()]
        objects = (
            Annotation(model.classes[label], parts, round(float(score), 5), attributes=attributes)
            for label, score, parts, attributes in zip(found.labels, found.scores, shapes, notes, strict=True)
            if parts
        )
        return self._under_todays_names(ImageLabels(image.width, image.height, tuple(objects)))

    def _under_todays_names(self, labels: ImageLabels) -> ImageLabels:
        labels = labels.renamed(self.aliases)
        return replace(
            labels, objects=tuple(one for one in labels.targets if not (labels.class_map and one.label == BACKGROUND))
        )
