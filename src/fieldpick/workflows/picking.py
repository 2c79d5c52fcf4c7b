"""`pick`: choosing images and writing their batch."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldpick.errors import InputError, choose
from fieldpick.files import distinct_names, write_whole
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images.decode import portable_copy
from fieldpick.labels import CONFIDENT, ImageLabels
from fieldpick.picking import Evidence
from fieldpick.picking.registry import STRATEGIES
from fieldpick.results import Batch, Picked
from fieldpick.store.batches import Item
from fieldpick.store.images import Entry
from fieldpick.workflows import splits
from fieldpick.workflows.workspace import Workspace

_ENOUGH_VAL = 30  # and a tenth of the training images, once that is more


def check_options(count: int, strategy: str, to: str) -> None:
    choose("strategy", strategy, STRATEGIES)
    choose("labelling tool", to, {name: one for name, one in FORMATS.items() if one.for_labelling})
    if count < 1:
        raise InputError(f"Cannot pick {count} images. Ask for 1 or more.")


def pick(space: Workspace, count: int, strategy: str, to: str, split: str | None, seed: int) -> Batch:
    """A batch with no folder means that nothing is left to pick."""
    store, notes = space.store, list[str]()
    batches = store.batches.all()
    if stopped := next((one for one in batches if not one.written and one.waiting), None):
        return _write(space, stopped.id, stopped.format, ["This batch was picked by a command that was stopped."])
    trained = store.rounds.last() is not None
    splits.settle_for_picking(space, notes, look=trained or STRATEGIES[strategy].needs == "candidates")
    rng = np.random.default_rng([seed, len(batches)])
    pool = [] if split in splits.HELD_OUT else space.present(store.images.all(split="pool", state="unlabelled"), notes)
    held = [] if split == "pool" else space.present(store.images.all(split=split or "val", state="unlabelled"), notes)
    held_count = min(len(held), max(_val_wanted(space, count), count - len(pool)))
    items = _from_pool(space, pool, count - held_count, strategy, trained, rng, notes) if pool else []
    for entry in (held[row] for row in rng.permutation(len(held))[:held_count]):
        reason = f"drawn at random for {entry.split}; no pre-labels, so that the score stays unbiased"
        items.append(
            Item(entry.id, entry.image.path.name, 0.0, reason, ImageLabels(entry.image.width, entry.image.height))
        )
    if not items:
        return Batch(None, [], notes)
    if len(items) < count:
        notes.append(f"Only {len(items):,} images were left to pick.")
    if waiting := sum(one.waiting for one in batches):
        notes.append(
            f"{waiting:,} images of earlier batches are still out. Label them any time, or run `fieldpick cancel`."
        )
    names = distinct_names(Path(item.stem) for item in items)
    items = [replace(item, stem=name.stem) for item, name in zip(items, names, strict=True)]
    id = batches[-1].id + 1 if batches else 1
    while space.batch_folder(id).exists():  # from before the store was restored from a backup
        id += 1
    store.batches.create(id, strategy, to, items)
    return _write(space, id, to, notes)


def _val_wanted(space: Workspace, count: int) -> int:
    counts = space.store.images.counts()
    have, training = (counts.get((split, "labelled"), 0) + counts.get((split, "out"), 0) for split in ("val", "pool"))
    return max(0, min(count // 4, max(_ENOUGH_VAL, (training + count) // 10) - have))


def _from_pool(
    space: Workspace,
    pool: list[Entry],
    count: int,
    name: str,
    trained: bool,
    rng: np.random.Generator,
    notes: list[str],
) -> list[Item]:
    strategy, model, evidence = STRATEGIES[name], None, Evidence(len(pool))
    # Imported here, so that a first batch drawn at random needs neither torch nor weights.
    if trained:
        from fieldpick.workflows.trained import open_model, predictions

        model = open_model(space).model
    if strategy.needs != "nothing":
        from fieldpick.workflows.evidence import gather

        pool, evidence = gather(space, pool, strategy.needs, model, count, rng, notes)
    picks = strategy.pick(evidence, count, rng)
    images = [pool[one.image].image for one in picks]
    blank = (ImageLabels(image.width, image.height) for image in images)
    labels = predictions(space, model, images, CONFIDENT, polygons=True) if model else blank
    return [
        Item(pool[one.image].id, image.path.name, one.score, one.reason, sent)
        for one, image, sent in zip(
            picks, images, space.progress.track(labels, "Pre-labelling", len(picks)), strict=True
        )
    ]


def _write(space: Workspace, id: int, to: str, notes: list[str]) -> Batch:
    """The folder appears whole or not at all; the store has the batch first, so a kill loses nothing."""
    folder, items = space.batch_folder(id), space.store.batches.items(id)
    entries = {entry.id: entry for entry in space.store.images.all()}
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        records = []
        for item in space.progress.track(items, "Writing the batch", len(items)):
            content, suffix = portable_copy(entries[item.image_id].image)
            write_whole(partial / f"{item.stem}{suffix}", content)
            records.append(
                Record(f"{item.stem}{suffix}", item.sent, reviewed=False, origin=entries[item.image_id].image.digest)
            )
        for name, text in FORMATS[to].write(records, space.store.labels.classes(), notes):
            write_whole(partial / name, text)
        partial.rename(folder)
    space.store.batches.mark_written(id)
    picked = [
        Picked(
            entry.image.path,
            round(item.score, 5),
            item.reason,
            entry.split,
            folder / f"{item.stem}.json",
            len(item.sent.objects),
        )
        for item, entry in ((item, entries[item.image_id]) for item in items)
    ]
    return Batch(folder, picked, notes)
