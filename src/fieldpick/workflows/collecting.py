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
    arrivals, skips, matched = [], [], 0
    for folder, items in ({path: list(chain(*sent.values()))} if path else sent).items():
        by_key = defaultdict(list)
        for item in items:
            by_key[entries[item.image_id].image.digest].append(item)
            by_key[item.stem.casefold()].append(item)
        for file in (file for file in walk(folder) if file.suffix.lower() in LABEL_SUFFIXES):
            reading = intake.read(file)
            for record in reading.records if reading else ():
                sendings = _sendings(intake, file, record, by_key)
                if not sendings:
                    continue
                matched += 1
                id = sendings[0].image_id
                labels = intake.fitted(file, record.labels, entries[id].image)
                before = store.labels.last_read(intake.source(file), id)
                if record.skipped:
                    skips += [(file, id)] if before != _SKIPPED else []
                elif labels is None:
                    continue
                elif (
                    record.reviewed
                    or before not in (None, _SKIPPED)
                    or not any(same_labels(labels, item.sent) for item in sendings)
                    or (accept_unchanged and any(item.open for item in sendings))
                ):
                    arrivals.append(Arrival(file, id, _as_labels(labels)))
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
