"""`audit`: the images whose labels are most likely wrong, sent out again with those labels."""

from dataclasses import replace
from typing import NamedTuple

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.labels import ImageLabels
from fieldpick.results import Batch
from fieldpick.store.batches import AUDIT, Item
from fieldpick.store.images import Entry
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
    found = suspects(space, request.seed, notes)
    audited = store.batches.audited()
    if repeats := sum(entry.id in audited for entry in found):
        notes.append(f"{repeats:,} images have been audited or are out for it, and were not sent again.")
    chosen = {entry: one for entry, one in found.items() if entry.id not in audited and one.doubt.score > 0}
    entries = list(chosen)[: request.count]
    if not entries:
        return Batch(None, [], notes), []
    items = [Item(one.id, one.image.name, *found[one].doubt[:2], found[one].labels, audit=True) for one in entries]
    batch = sending.send(space, record(space, replace(request, strategy=AUDIT), items), notes)
    return batch, [found[entry] for entry in entries]


def suspects(space: Workspace, seed: int, notes: list[str]) -> dict[Entry, Suspect]:
    """Each labelled image of the pool with its strongest doubt, the worst first."""
    entries, labels = space.store.labelled("pool")
    entries = space.present(entries, notes)
    if sum(bool(labels[entry.id].targets) for entry in entries) < _FEWEST_IMAGES:
        raise InputError(
            f"An audit checks labels against each other, so it needs {_FEWEST_IMAGES} pool images with objects. "
            "Label more first."
        )
    found = doubts(space, {entry.image: labels[entry.id] for entry in entries}, seed)
    entries.sort(key=lambda entry: -found[entry.image].score)
    return {entry: Suspect(entry.image, labels[entry.id], found[entry.image]) for entry in entries}
