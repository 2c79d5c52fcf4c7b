"""Objects and regions with the frozen encoder's embeddings: those that a model sees, and those that are labelled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, groupby

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import Features, Reader, View, warp
from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.classmap import class_map, pixel_classes
from fieldpick.labels.detections import Detections
from fieldpick.models import Detector, Model, Segmenter
from fieldpick.picking import auto
from fieldpick.picking.regions import regions

_PIXELS_PER_POINT = 4  # of the grid that labelled regions are found on


def sighted(model: Model, views: Sequence[View], reader: Reader) -> Iterator[Detections]:
    """Each view's candidates. There is always one: where the model finds nothing, the whole view stands in."""
    if isinstance(model, Segmenter):
        for view, chances in zip(views, model.chances(views, reader, brief=True), strict=True):
            yield regions(chances, next(reader.read([view], colours=False)).grid)
        return
    assert isinstance(model, Detector)
    for view, found in zip(views, model.predict(views, reader, brief=True), strict=True):
        if not len(found):
            unsure = np.full((1, len(model.classes)), 0.01, np.float32)
            found = Detections(np.array([view.window], np.float32), np.zeros(1, np.int64), unsure[:, 0], unsure)
        found = auto.strongest(found)
        yield replace(found, embeddings=embedded(found.boxes, view, next(reader.read([view], colours=False))))


def embedded(boxes: np.ndarray, view: View, features: Features) -> np.ndarray:
    """(N, D) for boxes in image pixels."""
    return features.pooled(((boxes.reshape(-1, 2, 2) - view.window[:2]) * view.scale).reshape(-1, 4))


def labelled(
    views: Sequence[View], labels: Mapping[ImageRef, ImageLabels], reader: Reader, task: str
) -> Iterator[tuple[list[str], np.ndarray]]:
    """For each view, the classes and (L, D) embeddings of its labelled objects. An image's views follow each other."""
    stream = reader.read(views, colours=False)
    for image, own in groupby(views, key=lambda view: view.image):
        if task == "semantic":
            classes = sorted({one.label for one in labels[image].targets})
            truth, kinds = class_map(labels[image], classes), np.arange(len(pixel_classes(classes)))[:, None, None]
            for view in own:
                shrink = np.diag([1 / _PIXELS_PER_POINT] * 2 + [1])
                size = [side // _PIXELS_PER_POINT for side in view.size]
                sure = warp(truth, shrink @ view.matrix, size, None, nearest=True) == kinds
                found = regions(sure.astype(np.float32), next(stream).grid)
                yield [pixel_classes(classes)[kind] for kind in found.labels], np.asarray(found.embeddings)
            continue
        boxes = np.reshape([bounds(*one.parts).edges for one in labels[image].targets], (-1, 4))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        for view in own:
            inside = ((centres >= view.window[:2]) & (centres <= view.window[2:])).all(1)
            names = [one.label for one in compress(labels[image].targets, inside)]
            yield names, embedded(boxes[inside], view, next(stream))
