"""`collect` and `cancel`: taking a batch back."""

import shlex
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError
from fieldpick.files import walk
from fieldpick.formats import Record
from fieldpick.formats.registry import LABEL_SUFFIXES
from fieldpick.labels import ImageLabels
from fieldpick.labels.compare import same_labels
from fieldpick.results import Cancelled, Collected
from fieldpick.store.batches import Item
from fieldpick.workflows.intake import Arrival, Intake
from fieldpick.workflows.workspace import Workspace

_SKIPPED = "skipped"


def collect(space: Workspace, path: Path | None, accept_unchanged: bool) -> Collected:
    """Read every batch's folder, old ones too, so that a later correction is never missed."""
    store, intake = space.store, Intake(space, f"collect {shlex.quote(str(path))}" if path else "collect")
    entries = {entry.id: entry for entry in store.images.all()}
    sent = {space.batch_folder(batch.id): store.batches.items(batch.id) for batch in store.batches.all()}
    latest = next((folder for folder, items in reversed(sent.items()) if any(item.open for item in items)), None)
    arrivals, skips, matched, blanks, sources = [], [], 0, 0, store.labels.sources()
    for folder, items in ({path: list(chain(*sent.values()))} if path else sent).items():
        by_key = defaultdict(list)
        for item in items:
            by_key[entries[item.image_id].image.digest].append(item)
            by_key[item.stem.casefold()].append(item)
        for file in (file for file in walk(folder) if file.suffix.lower() in LABEL_SUFFIXES):
            reading, source = intake.read(file), intake.source(file)
            for record in reading.records if reading else ():
                sendings = _sendings(intake, file, record, by_key)
                if not sendings or not reading:
                    continue
                matched, id = matched + 1, sendings[0].image_id
                labels = intake.fitted(file, record.labels, entries[id].image)
                before = store.labels.last_read(source, id)
                if record.skipped:  # it overrules this file's own earlier labels, and no one else's
                    skips += [(file, id)] if before != _SKIPPED and sources.get(id, (source,))[0] == source else []
                    continue
                if labels is None:
                    continue
                # An older batch may never have been opened, so the user has to name it to accept it.
                accepted = accept_unchanged and (path or folder == latest) and any(item.open for item in sendings)
                unclear = reading.only_lists(record) or (labels.strokes and not labels.objects)
                changed = before not in (None, _SKIPPED) or not any(same_labels(labels, item.sent) for item in sendings)
                if record.reviewed or accepted or (changed and not unclear):
                    arrivals.append(Arrival(file, id, _as_labels(labels)))
                    blanks += bool(accepted and not (record.reviewed or changed or labels.objects))
    if blanks:
        intake.notes.append(f"{blanks:,} blank images count as empty. If one is not, label it and collect again.")
    if strays := sorted(set(space.root.glob("batches/[0-9]*")) - sent.keys()):
        intake.notes.append(f"{strays[0]} is not a batch of this store. Take its labels with `fieldpick add` on it.")
    if path and not matched and not intake.problems:
        raise InputError(f"{path}: no labels here belong to a batch. For other labelled images, use `fieldpick add`.")
    with store.atomic():
        for file, id in skips:
            store.batches.close(id, "skipped")
            store.labels.mark_read(intake.source(file), id, _SKIPPED)
        labelled = intake.save(arrivals, open_to_new=False)
    waiting = sum(batch.waiting for batch in store.batches.all())
    intake.finish(f"{labelled:,} images were collected; {waiting:,} are still out.")
    return Collected(labelled, waiting, len(skips), intake.notes)


def cancel(space: Workspace, batch: int | None) -> Cancelled:
    """Give up on the unfinished images of one batch, or of all. Their files stay, and still count if edited."""
    store = space.store
    batches = [one.id for one in store.batches.all() if batch in (None, one.id)]
    if batch is not None and not batches:
        raise InputError(f"There is no batch {batch}. `fieldpick status` lists the open ones.")
    labelled = collect(space, None, accept_unchanged=False).labelled
    waiting = [item for id in batches for item in store.batches.items(id) if item.open]
    with store.atomic():
        for item in waiting:
            store.batches.close(item.image_id, "unlabelled")
    return Cancelled(len(waiting), labelled)


def _sendings(intake: Intake, file: Path, record: Record, by_key: dict[str, list[Item]]) -> list[Item]:
    """Each time that the record's image went out. Our own key settles it; a name has to be clear."""
    if record.origin in by_key:
        return by_key[record.origin]
    named = (
        []
        if record.origin
        else by_key.get(PurePosixPath(record.image).stem.casefold()) or by_key.get(file.stem.casefold(), [])
    )
    if len({item.image_id for item in named}) > 1:
        intake.problems.append(
            f"{file}: images called {record.image} are in several batches. Put this file in its batch's folder."
        )
        return []
    if not named:
        intake.notes.append(
            f"{file}: {record.image} is in no batch and was passed over. To bring it in, use `fieldpick add`."
        )
    return named


def _as_labels(labels: ImageLabels) -> ImageLabels:
    """Once a person has passed them, a model's certainties no longer apply."""
    return replace(labels, objects=tuple(replace(one, score=None) for one in labels.objects))
