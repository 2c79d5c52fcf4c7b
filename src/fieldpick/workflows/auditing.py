"""`audit`: the images whose labels are most likely wrong, sent out again with those labels."""

from dataclasses import replace
from typing import NamedTuple

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.labels import ImageLabels
from fieldpick.results import Batch
from fieldpick.store.batches import AUDIT, Item
from fieldpick.workflows import sending
from fieldpick.workflows.picking import Request, record
from fieldpick.workflows.suspecting import Doubt, doubts
from fieldpick.workflows.workspace import Workspace

_FEWEST_IMAGES = 9  # with objects


class Suspect(NamedTuple):
    image: ImageRef
    labels: ImageLabels
    doubt: Doubt


def audit(space: Workspace, request: Request) -> tuple[Batch, list[Suspect]]:
    """Held-out labels are left alone: mending them on a model's word would raise that model's score."""
    store, notes = space.store, list[str]()
    if stopped := sending.resumed(space):
        return stopped, []
    if held := sum(entry.split != "pool" for entry in store.images.all(state="labelled")):
        notes.append(f"{held:,} labelled images are held out, and were not checked.")
    labels, entries = (
        store.labels.current("pool"),
        space.present(store.images.all(split="pool", state="labelled"), notes),
    )
    if sum(bool(labels[entry.id].targets) for entry in entries) < _FEWEST_IMAGES:
        raise InputError(
            f"An audit checks labels against each other, so it needs {_FEWEST_IMAGES} pool images with objects. "
            "Label more first."
        )
    found = doubts(space, {entry.image: labels[entry.id] for entry in entries}, request.seed)
    audited = store.batches.audited()
    if repeats := sum(entry.id in audited for entry in entries):
        notes.append(f"{repeats:,} images have been audited or are out for it, and were not sent again.")
    entries = [entry for entry in entries if entry.id not in audited and found[entry.image].score > 0]
    entries = sorted(entries, key=lambda entry: -found[entry.image].score)[: request.count]
    if not entries:
        return Batch(None, [], notes), []
    items = [Item(one.id, one.image.name, *found[one.image][:2], labels[one.id], audit=True) for one in entries]
    record(space, replace(request, strategy=AUDIT), items)
    batch = sending.send(space, store.batches.all()[-1], notes)
    return batch, [Suspect(entry.image, labels[entry.id], found[entry.image]) for entry in entries]
