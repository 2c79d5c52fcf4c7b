"""`evaluate`: a model's scores on held-out labels."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from fieldpick.errors import InputError
from fieldpick.labels import CONFIDENT, ImageLabels
from fieldpick.labels.classmap import class_map, pixel_classes
from fieldpick.metrics.intervals import Summary
from fieldpick.metrics.pixels import confusion, summarise_pixels
from fieldpick.metrics.precision import match_image
from fieldpick.metrics.summary import summarise
from fieldpick.models import Model
from fieldpick.models.recorded import Recorded
from fieldpick.results import METRICS, Evaluation, PixelEvaluation
from fieldpick.store.images import Entry
from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.guessing import predictions
from fieldpick.workflows.opening import Opened
from fieldpick.workflows.workspace import Workspace

_TIMED_IMAGES = 8


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    truth: ImageLabels
    predicted: ImageLabels


def require_labels(space: Workspace, split: str) -> None:
    if not space.store.labels.has_objects(split):
        other = "test" if split == "val" else "val"
        raise InputError(
            f"No {split} image has a labelled object yet. Run `fieldpick pick 20 --split {split}` and label that batch"
            + (f", or use --split {other}." if space.store.labels.has_objects(other) else ".")
        )


def evaluate(space: Workspace, split: str, opened: Opened, *, timed: bool = False) -> Evaluation | PixelEvaluation:
    notes, signature = list(opened.notes), space.store.labels.signature(split)
    entries, truth = _held_out(space, opened, split, notes)
    summary = summarised(space, split, compared(space, opened.model, entries, truth), independent(entries), notes)
    result = replace(summary.evaluation, metric=METRICS[space.settings.task], model=opened.name)
    for trained in space.store.rounds.all():
        if opened.stored and space.model_file(trained.id) == opened.stored.path:
            space.store.rounds.set_score(trained.id, split, signature, asdict(result))
    return replace(result, images_per_second=_speed(space, opened.model, entries)) if timed else result


def summarised(
    space: Workspace, split: str, found: Iterable[Outcome], groups: Sequence[int], notes: list[str]
) -> Summary[Any]:
    task, classes = space.settings.task, space.store.labels.classes()
    if task != "semantic":
        matchings = [match_image(one.truth, one.predicted, boxes=task == "boxes") for one in found]
        return summarise(split, classes, matchings, groups, notes)
    names = pixel_classes(classes)
    matrices = [
        confusion(class_map(one.truth, classes), class_map(one.predicted, classes), len(names)) for one in found
    ]
    return summarise_pixels(split, names, np.array(matrices), groups, notes)


def _speed(space: Workspace, model: Model, entries: list[Entry]) -> float | None:
    """Without the cache, which a robot does not have, and after one image to warm up."""
    if isinstance(model, Recorded):
        return None
    images = [entry.image for entry in entries[:_TIMED_IMAGES]]
    with space.reader.afresh():
        for some in (images[:1], images):
            started = time.perf_counter()
            count = sum(1 for _ in predictions(space, model, some, CONFIDENT, polygons=False))
    return round(count / (time.perf_counter() - started), 2)


def independent(entries: Sequence[Entry]) -> list[int]:
    """A number for each image, shared by those that are not independent evidence."""
    groups = [entry.block or entry.id for entry in entries]
    brought = np.flatnonzero([entry.block is None for entry in entries])
    for group in Likeness(entries).groups(brought):
        for row in group:
            groups[row] = entries[group[0]].id
    return groups


def outcomes(space: Workspace, opened: Opened, split: str, notes: list[str]) -> Iterator[Outcome]:
    return compared(space, opened.model, *_held_out(space, opened, split, notes))


def _held_out(
    space: Workspace, opened: Opened, split: str, notes: list[str]
) -> tuple[list[Entry], dict[int, ImageLabels]]:
    entries, truth = space.store.labelled(split)
    entries, seen = space.present(entries, notes), opened.stored.seen if opened.stored else set()
    unseen = [entry for entry in entries if entry.image.digest not in seen]
    if not any(truth[entry.id].targets for entry in unseen):
        raise InputError(
            f"This model learnt from the {split} images, before they were held out or in another project. "
            f"Label other {split} images, or train a model that has not seen them."
        )
    if len(unseen) < len(entries):
        notes.append(f"{len(entries) - len(unseen):,} {split} images were left out: this model has learnt from them.")
    return unseen, truth


def compared(
    space: Workspace, model: Model, entries: Sequence[Entry], truth: Mapping[int, ImageLabels]
) -> Iterator[Outcome]:
    predicted = predictions(space, model, [entry.image for entry in entries], 0, polygons=False)
    for entry, labels in space.progress.track(zip(entries, predicted, strict=True), "Evaluating", len(entries)):
        yield Outcome(entry, truth[entry.id], labels)
