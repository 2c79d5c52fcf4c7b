"""Adapting a hub detector or SSD: its second stage learns from which of its objects the labels bear out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.labels import NONE
from fieldpick.metrics.precision import match_image
from fieldpick.models.outside.hub import HubDetector
from fieldpick.models.outside.rescored import Design, Rescored
from fieldpick.models.outside.ssd import Ssd
from fieldpick.models.registry import ADAPTED, save_model
from fieldpick.results import Training
from fieldpick.store.images import Entry
from fieldpick.workflows import splits
from fieldpick.workflows.guessing import Guessing, whole_views
from fieldpick.workflows.history import put_in_use
from fieldpick.workflows.opening import Opened, open_model, stamp_of
from fieldpick.workflows.workspace import Workspace

# With no true object of the new field, a supple stage would learn to doubt that field as a whole.
_STIFFNESS, _STIFFNESS_ON_NEGATIVES = 2e-3, 1e-2


def with_second_stage(space: Workspace, opened: Opened) -> Opened:
    """The same model with its answers cached, if it is a detector that can be adapted."""
    outside = opened.model
    if not (isinstance(getattr(outside, "model", None), HubDetector | Ssd) and isinstance(opened.source, str | Path)):
        return opened
    renamed = list(getattr(outside, "renamed", ()))
    design = Design(str(opened.source), renamed, space.reader.depth, stamp_of(Path(opened.source)))
    model = Rescored(design, space.reader.encoder.hardware)
    model.detector = outside
    return replace(opened, model=model)


def rescored(
    space: Workspace, before: Rescored, old: Sequence[Entry], new: Sequence[Entry], file: Path, replay: bool = True
) -> None:
    """Write a model in which the `old` images' objects weigh as much as the `new` ones'."""
    model, rows = Rescored(before.design, space.reader.encoder.hardware), []
    for entries in (old if replay else [], new):
        own = _examples(space, before, entries)
        rows += [(*row, 1 / len(own)) for row in own]
    if rows:
        cues, labels, scores, right, weights = map(np.array, zip(*rows, strict=True))
        stiffness = _STIFFNESS if any(row[3] for row in own) else _STIFFNESS_ON_NEGATIVES
        model.learn(cues, labels, scores, right, weights, stiffness)
    digests: Mapping[str, list[str]] = {
        name: [one.image.digest for one in entries]
        for name, entries in (("learnt", [*(old if replay else []), *new]), ("old", old))
    }
    save_model(file, ADAPTED, model, {"encoder": space.reader.encoder.digest, **digests})


def relearn(space: Workspace, started: float, now: Callable[[], float]) -> Training:
    """What `train` does to such a model: labels that it has not seen count as the new field's."""
    opened, notes = open_model(space), list[str]()
    assert opened.stored and isinstance(opened.model, Rescored)
    splits.settle_for_training(space, notes)
    entries, known = space.present(space.store.labelled("pool")[0], notes), set(opened.stored.notes["old"])
    old, new = (
        [one for one in entries if one.split_by and (one.image.digest in known) == side] for side in (True, False)
    )
    rescored(space, opened.model, old, new, file := space.root / "models" / "relearnt.safetensors")
    kept = put_in_use(space, file, origin="trained")
    file.unlink()
    notes.append("The adapted detector learnt anew. For a model of fieldpick's own, use --model field.")
    objects = sum(space.store.labels.object_counts("pool").values())
    return Training(ADAPTED, kept.path, kept.images, objects, 1, round(now() - started, 1), 0, notes)


def _examples(space: Workspace, model: Rescored, entries: Sequence[Entry]) -> list[tuple[np.ndarray, int, float, bool]]:
    """For each of the detector's objects: its cues, class and certainty, and whether it is right."""
    images: list[ImageRef] = [entry.image for entry in entries]
    stream, guessing, rows = (
        model.proposals(whole_views(space, model, images), space.reader),
        Guessing.of(space, 0, False),
        [],
    )
    for entry, (found, cues) in zip(entries, space.progress.track(stream, "Detecting", len(entries)), strict=True):
        found = found.where(np.arange(len(cues)))
        for label in np.unique(found.labels).tolist():  # a class that is ignored now drops out
            own = np.flatnonzero(found.labels == label)
            guessed = guessing.as_labels(model, entry.image, found.where(own), [NONE] * len(own))
            truth = space.store.labels.of(entry.id)
            for one in (
                match_image(truth, guessed, boxes=True).values() if truth and len(guessed.objects) == len(own) else ()
            ):
                counted = ~one.excused[0]
                rights = zip(own[one.predictions[counted]], one.found[0][counted] >= 0, strict=True)
                rows += [(cues[row], label, found.scores[row], right) for row, right in rights]
    return rows
