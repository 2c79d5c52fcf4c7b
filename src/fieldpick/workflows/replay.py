"""The loop on a labelled pool, with its stored labels in place of a person."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fieldpick.errors import InputError
from fieldpick.images import ImageRef, Inspection
from fieldpick.labels import ImageLabels
from fieldpick.store.images import Entry
from fieldpick.urls import statuses
from fieldpick.workflows.classes import declare
from fieldpick.workflows.picking import Request, record, select
from fieldpick.workflows.workspace import Workspace


def stock(space: Workspace, entries: Sequence[Entry], split: str, classes: Sequence[str]) -> list[int]:
    """Put another project's images into `space`, without their labels. Returns their ids here."""
    store, ids, files = space.store, [], statuses(entry.image.path for entry in entries)
    with store.atomic():
        declare(store, classes, {})
        for entry in entries:
            found = Inspection(entry.image, 1, entry.fingerprint, entry.taken)
            if entry.image.path not in files:
                raise InputError(f"{entry.image.path}: no such file. Every machine needs it at this path.")
            ids.append(store.images.note(found, files[entry.image.path].size)[0])
            store.images.set_split(ids[-1], split, "user")
    return ids


def label(space: Workspace, request: Request, hidden: Mapping[ImageRef, ImageLabels]) -> None:
    """Pick as `next` does, and only then give those images their labels. None is spent on validation."""
    store, request = space.store, replace(request, split="pool")
    if request.rule.needs == "truth":
        truth = {image: Counter(one.label for one in labels.targets) for image, labels in hidden.items()}
        request = replace(request, truth=truth)
    items, _ = select(space, request, None, [])
    with store.atomic():
        store.batches.mark_written(record(space, request, items))
        for entry in store.images.all(state="out"):
            store.labels.save(entry.id, hidden[entry.image], "replay")
