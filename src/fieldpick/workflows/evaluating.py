"""`evaluate`: a model's scores on held-out labels."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.labels import ImageLabels
from fieldpick.metrics.precision import Matching, match_image
from fieldpick.metrics.summary import summarise
from fieldpick.models import Stored
from fieldpick.results import Evaluation
from fieldpick.store.images import Entry
from fieldpick.workflows.trained import open_model, predictions
from fieldpick.workflows.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    truth: ImageLabels
    predicted: ImageLabels
    matchings: dict[str, Matching]


def can_evaluate(space: Workspace, split: str) -> bool:
    return any(space.store.labels.object_counts(split).values())


def evaluate(space: Workspace, split: str, model: str | Path | None = None) -> Evaluation:
    if not can_evaluate(space, split):
        other = "test" if split == "val" else "val"
        raise InputError(
            f"No {split} image has a labelled object yet. Run `fieldpick pick 20 --split {split}` and label that batch"
            + (f", or use --split {other}." if can_evaluate(space, other) else ".")
        )
    stored, notes = open_model(space, model), list[str]()
    groups, matchings = [], []
    for outcome in outcomes(space, stored, split, notes):
        groups.append(outcome.entry.group or outcome.entry.id)
        matchings.append(outcome.matchings)
    result = summarise(split, space.store.labels.classes(), matchings, groups, notes)
    for one in space.store.rounds.all():
        if space.model_file(one.id) == stored.path:
            space.store.rounds.set_score(one.id, split, space.store.labels.signature(split), asdict(result))
    return result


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
