"""`evaluate`: a model's scores on held-out labels."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from fieldpick.errors import InputError
from fieldpick.labels import ImageLabels
from fieldpick.metrics.precision import Matching, match_image
from fieldpick.metrics.summary import summarise
from fieldpick.models import Stored
from fieldpick.results import Evaluation
from fieldpick.store.images import Entry
from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.trained import open_model, predictions
from fieldpick.workflows.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    truth: ImageLabels
    predicted: ImageLabels
    matchings: dict[str, Matching]


def evaluate(space: Workspace, split: str, model: str | Path | None = None) -> Evaluation:
    if not space.store.labels.has_objects(split):
        other = "test" if split == "val" else "val"
        raise InputError(
            f"No {split} image has a labelled object yet. Run `fieldpick pick 20 --split {split}` and label that batch"
            + (f", or use --split {other}." if space.store.labels.has_objects(other) else ".")
        )
    stored, notes = open_model(space, model), list[str]()
    entries, matchings = [], []
    for outcome in outcomes(space, stored, split, notes):
        entries.append(outcome.entry)
        matchings.append(outcome.matchings)
    result = summarise(split, space.store.labels.classes(), matchings, _groups(entries), notes)
    for one in space.store.rounds.all():
        if space.model_file(one.id) == stored.path:
            space.store.rounds.set_score(one.id, split, space.store.labels.signature(split), asdict(result))
    return result


def _groups(entries: list[Entry]) -> list[int]:
    """A number for each image, shared by those that are not independent evidence."""
    groups = [entry.block or entry.id for entry in entries]
    brought = np.flatnonzero([entry.block is None for entry in entries])
    for group in Likeness(entries).groups(brought):
        for row in group:
            groups[row] = entries[group[0]].id
    return groups


def outcomes(space: Workspace, stored: Stored, split: str, notes: list[str]) -> Iterator[Outcome]:
    entries, learnt = (
        space.present(space.store.images.all(split=split, state="labelled"), notes),
        set(stored.notes["learnt"]),
    )
    unseen = [entry for entry in entries if entry.image.digest not in learnt]
    truth = space.store.labels.current(split)
    if not any(truth[entry.id].targets for entry in unseen):
        raise InputError(f"This model learnt from the {split} images before they were held out. Run `fieldpick train`.")
    if len(unseen) < len(entries):
        notes.append(
            f"{len(entries) - len(unseen):,} {split} images were left out: this model learnt from them. "
            "Train again to count them."
        )
    predicted = predictions(space, stored.model, [entry.image for entry in unseen], 0, polygons=False)
    for entry, labels in space.progress.track(zip(unseen, predicted, strict=True), "Evaluating", len(unseen)):
        yield Outcome(entry, truth[entry.id], labels, match_image(truth[entry.id], labels))
