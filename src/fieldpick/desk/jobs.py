"""The slow work behind the page. Each job runs in the learner's process, and takes that process's own workspace."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.images.views import GLANCE, whole
from fieldpick.labels import Annotation
from fieldpick.picking.auto import NO_MODEL
from fieldpick.project import Project
from fieldpick.store.batches import PAGE, Item
from fieldpick.workflows import picking
from fieldpick.workflows.rounds import validated
from fieldpick.workflows.sighting import embedded
from fieldpick.workflows.workspace import Workspace

DOWNLOADS = {"predictions": "predictions-{}.zip", "labels": "labels-{}.zip", "report": "report.html"}
FAINTEST = 0.1  # objects under the usual certainty are not shown, but tell the class of one that is clicked


@dataclass(frozen=True)
class Download:
    path: Path
    notes: list[str]  # what was left out, or is amiss


def top_up(space: Workspace, count: int) -> int:
    """Returns how many images joined the queue."""
    request = picking.Request(count)
    with space.exclusive(), space.on(None):
        items, guide = picking.select(space, request, picking.adopt(space, request), [])
        items = picking.prelabelled(space, items, guide, True, FAINTEST)
        # By the time that an image is shown, there may be a model.
        items = [replace(one, reason=one.reason.removeprefix(NO_MODEL)) for one in items]
        with space.store.atomic():  # someone may have drawn one at random meanwhile
            free = space.store.images.all(state="unlabelled", ids=(one.image_id for one in items))
            if items := _mixed(items, {one.id: one.split for one in free}):
                picking.create(space, request.strategy, PAGE, None, items)
    return len(items)


def _mixed(items: Sequence[Item], splits: Mapping[int, str]) -> list[Item]:
    """Those in `splits`, with the held-out ones spread among the rest, so that the first model gets a score."""
    groups = ([one for one in items if splits.get(one.image_id) == split] for split in ("pool", "val"))
    placed = (((row + 0.5) / len(group), one) for group in groups for row, one in enumerate(group))
    return [one for _, one in sorted(placed, key=lambda pair: pair[0])]


def learn(space: Workspace, minutes: float | None) -> None:
    """Train, pre-label the waiting images anew, and score."""
    from fieldpick.workflows.schedule import working_time
    from fieldpick.workflows.training import Course, train

    store, request = space.store, picking.Request(1)
    with space.exclusive():
        train(space, Course(minutes=minutes, now=working_time), working_time())
        guide = picking.guide_for(space, request, picking.adopt(space, request), [])
        entries = space.present([one for one in store.images.all(ids=store.batches.queue()) if one.split_by], [])
        items = [Item(one.id, "", 0, "", picking.blank(space, one)) for one in entries]
        for item in picking.prelabelled(space, items, guide, True, FAINTEST):
            store.batches.renew(item.image_id, item.sent)
        validated(space, [])


def embed(space: Workspace, boxes: Mapping[ImageRef, Mapping[str, Sequence[float]]]) -> dict[str, np.ndarray]:
    """The encoder's features under each named box. An image that cannot be read gives zeros."""
    from fieldpick.workflows.opening import open_model

    reader, found = space.reader, dict[str, np.ndarray]()
    model = open_model(space).model if space.store.rounds.last() else None
    with reader.in_passing():
        for image, own in space.progress.track(boxes.items(), "Comparing objects", len(boxes)):
            try:
                view = whole(image, model.span(image, reader) if model else GLANCE)
                rows = embedded(np.array([*own.values()]), view, next(reader.read([view], colours=False)))
            except InputError:
                rows = np.zeros((len(own), reader.depth))
            found.update(zip(own, rows.astype(np.float16), strict=True))
    return found


def suspect(space: Workspace) -> list[tuple[int, int | None, Annotation, str]]:
    """The audit's doubts, the worst first: an image, its version, an object that is or should be there, and why."""
    from fieldpick.workflows.auditing import suspects

    versions = space.store.labels.versions()
    found = ((entry.id, one.doubt) for entry, one in suspects(space, 0, []).items())
    return [(id, versions.get(id), doubt.where, doubt.reason) for id, doubt in found if doubt.where and doubt.score > 0]


def measure(space: Workspace, given: Mapping[str, Any]) -> Download:
    """Each way of measuring has a file of its own, since two people may ask at once."""
    file = space.root / "downloads" / f"traits-{hashlib.sha256(repr(given).encode()).hexdigest()[:6]}.zip"
    file.unlink(missing_ok=True)
    with Project(space.root, progress=space.progress) as project:
        return Download(file, project.measure([], file, **given).notes)


def download(space: Workspace, kind: str, format: str) -> Download:
    file = space.root / "downloads" / DOWNLOADS[kind].format(format)
    notes = list[str]()
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    with Project(space.root, progress=space.progress) as project:
        if kind == "report":
            project.report(file)
        elif kind == "labels":
            notes += project.export(file, format).notes
        else:
            files = {entry.image.path: None for entry in space.present(space.store.images.all(), notes)}
            written = project.predict(list(files), file, to=format, passes=0)
            notes += written.notes
            if not any(written.objects.values()):
                notes.append(
                    "The model is not sure of any object yet, so the predictions are empty. Label more images."
                )
    return Download(file, notes)
