"""Which labels are probably wrong, by models that have not learnt from the image in question."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from fieldpick.images import ImageRef
from fieldpick.images.views import tiles
from fieldpick.labels import Annotation, Box, ImageLabels, bounds
from fieldpick.labels.classmap import UNCOUNTED, class_map, pixel_classes
from fieldpick.labels.raster import box_iou
from fieldpick.models import Order, Segmenter, Trainable
from fieldpick.models.lesson import plain_lesson
from fieldpick.models.registry import MODELS
from fieldpick.models.training import fit
from fieldpick.picking.contents import left_out
from fieldpick.picking.coverage import directions
from fieldpick.workflows.guessing import predictions, whole_views
from fieldpick.workflows.schedule import Steps
from fieldpick.workflows.sighting import embedded
from fieldpick.workflows.workspace import Workspace

_FOLDS = 3
_STEPS = {"lite": 900, "field": 250}  # for each fold of a thousand images
_FAINTEST = 0.1
_ENCLOSED = 0.7  # the share of a labelled box that lies within a prediction
_HALF_SHARE = 0.01  # of an image: a disagreement this large scores one half


class Doubt(NamedTuple):
    score: float  # 0 to 1
    reason: str
    where: Annotation | None


def doubts(space: Workspace, labels: Mapping[ImageRef, ImageLabels], seed: int) -> dict[ImageRef, Doubt]:
    """Each image's strongest."""
    semantic, rng, images = space.settings.task == "semantic", np.random.default_rng(seed), list(labels)
    # Sorted by their classes and dealt out in turn, so that every fold learns every class.
    images.sort(key=lambda image: (sorted({one.label for one in labels[image].targets}), rng.random()))
    found: dict[ImageRef, list[Doubt]] = {image: [Doubt(0, "", None)] for image in images}
    torch.manual_seed(seed)
    for fold in range(_FOLDS):
        held = images[fold::_FOLDS]
        others = {image: labels[image] for row, image in enumerate(images) if row % _FOLDS != fold}
        model = _trained(space, others, "field" if semantic else "lite", f"Training {fold + 1} of {_FOLDS}", rng)
        space.reader.prepare(whole_views(space, model, held), "Encoding labelled images")
        each = _of_pixels(space, model, held, labels) if semantic else _of_missing(space, model, held, labels)
        for image, own in zip(held, space.progress.track(each, "Checking", len(held)), strict=True):
            found[image] += own
    for image, doubt in () if semantic else _of_classes(space, model, labels, rng):
        found[image].append(doubt)
    return {image: max(own, key=lambda doubt: doubt.score) for image, own in found.items()}


def _trained(
    space: Workspace, labels: Mapping[ImageRef, ImageLabels], kind: str, title: str, rng: np.random.Generator
) -> Trainable:
    reader, task = space.reader, MODELS[kind].tasks[-1]
    order = Order(task, space.store.labels.classes(), list(labels.items()), reader.depth, reader.encoder.hardware)
    model, steps = MODELS[kind].create(order), round(_STEPS[kind] * np.clip(len(labels) / 1000, 0.1, 10) ** 0.5)
    views = [view for image in labels for view in tiles(image, model.span(image, reader))]
    reader.prepare(views, "Encoding labelled images")
    with space.progress.task(title, steps) as reach:
        losses = model.losses(plain_lesson(views, labels, task), reader, rng)
        fit(model.network, losses, model.pace, Steps(steps, reach).reached)
    return model


def _boxes(objects: Sequence[Annotation]) -> np.ndarray:
    return np.reshape([bounds(*one.parts).edges for one in objects], (-1, 4))


def _at(one: Annotation) -> str:
    box = bounds(*one.parts)
    return f"at {(box.left + box.right) / 2:.0f},{(box.top + box.bottom) / 2:.0f}"


def _of_missing(
    space: Workspace, model: Trainable, images: Sequence[ImageRef], labels: Mapping[ImageRef, ImageLabels]
) -> Iterator[list[Doubt]]:
    """Predictions that no labelled object, of any class, accounts for."""
    for image, said in zip(images, predictions(space, model, images, _FAINTEST, polygons=False), strict=True):
        guessed, true = _boxes(said.objects), _boxes(labels[image].objects)
        inside = box_iou(guessed, true, [True] * len(true))
        explained = np.maximum(2 * box_iou(guessed, true), inside**2).max(1, initial=0).clip(max=1)
        around = (box_iou(true, guessed, [True] * len(guessed)) > _ENCLOSED).any(0)
        slips = np.where(around, "missing, or drawn too small,", "missing")
        yield [
            Doubt((one.score or 0) * (1 - share), f"{one.label} may be {slip} {_at(one)}", one)
            for one, share, slip in zip(said.objects, explained.tolist(), slips, strict=True)
        ]


def _of_classes(
    space: Workspace, model: Trainable, labels: Mapping[ImageRef, ImageLabels], rng: np.random.Generator
) -> Iterator[tuple[ImageRef, Doubt]]:
    """Objects that look like those of another class in the other images."""
    classes, views = space.store.labels.classes(), whole_views(space, model, list(labels))
    objects = [(row, one) for row, image in enumerate(labels) for one in labels[image].targets]
    seen = zip(views, space.reader.read(views, colours=False), strict=True)
    table = np.concatenate([embedded(_boxes(labels[view.image].targets), view, features) for view, features in seen])
    kinds = np.eye(len(classes), dtype=np.float32)[[classes.index(one.label) for _, one in objects]]
    said = left_out(directions(table, table.mean(0)), kinds, np.array([row for row, _ in objects]), rng).clip(0, 1)
    for (row, one), own, scores in zip(objects, kinds, said, strict=True):
        rival = int((scores * (1 - own)).argmax())
        reason = f"the {one.label} {_at(one)} looks like {classes[rival]}"
        yield views[row].image, Doubt(max(float(scores[rival] - scores @ own), 0), reason, one)


def _of_pixels(
    space: Workspace, model: Trainable, images: Sequence[ImageRef], labels: Mapping[ImageRef, ImageLabels]
) -> Iterator[list[Doubt]]:
    """Patches that the model is sure are another class. Thin strips along edges do not count."""
    assert isinstance(model, Segmenter)
    names, views = pixel_classes(model.classes), whole_views(space, model, images)
    for image, chances in zip(images, model.chances(views, space.reader, brief=True), strict=True):
        true = cv2.resize(
            class_map(labels[image], model.classes), chances.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        kinds, said = np.where(true == UNCOUNTED, 0, true), chances.argmax(0)
        margins = (chances.max(0) - np.take_along_axis(chances, kinds[None].astype(int), 0)[0]) * (true != UNCOUNTED)
        sure = cv2.morphologyEx((margins > 0.5).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        count, numbers, places, _ = cv2.connectedComponentsWithStats(sure)
        if count == 1:
            yield []
            continue
        held = np.bincount(numbers.ravel(), margins.ravel())[1:] / margins.size
        patch, (left, top, width, height, _) = numbers == held.argmax() + 1, places[held.argmax() + 1]
        edges = np.array([left, top, left + width, top + height]) * np.tile(
            np.divide((image.width, image.height), true.shape[::-1]), 2
        )
        was, seems = (names[np.bincount(side[patch]).argmax()] for side in (kinds, said))
        where = Annotation(seems, (Box(*edges.tolist()),))
        yield [
            Doubt(float(held.max() / (held.max() + _HALF_SHARE)), f"the {was} {_at(where)} looks like {seems}", where)
        ]
