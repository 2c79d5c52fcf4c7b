"""The loop on a labelled set, with its stored labels in place of a person."""

import time
from collections.abc import Iterator, Sequence

from fieldpick.images import Inspection
from fieldpick.results import Evaluation, PixelEvaluation
from fieldpick.workflows.classes import declare
from fieldpick.workflows.evaluating import evaluate
from fieldpick.workflows.opening import open_model
from fieldpick.workflows.picking import Request, pick
from fieldpick.workflows.training import Course, train
from fieldpick.workflows.workspace import Workspace


def replay(
    source: Workspace, space: Workspace, held_out: str, strategy: str, sizes: Sequence[int], minutes: float, seed: int
) -> Iterator[Evaluation | PixelEvaluation | None]:
    """Grow the empty project `space` to each size, scoring on the source's `held_out` split.

    No label is spent on validation. The score is None while no picked image holds an object.
    """
    store, truth = space.store, source.store.labels.current()
    space.reader = source.reader  # one cache serves every strategy
    declare(store, source.store.labels.classes(), {})
    hidden = {}
    with store.atomic():
        for entry in source.store.images.all(state="labelled"):
            if entry.split in ("pool", held_out):
                id, _ = store.images.note(Inspection(entry.image, 1, entry.fingerprint))
                store.images.set_split(id, "pool" if entry.split == "pool" else "test", "user")
                if entry.split == "pool":
                    hidden[id] = truth[entry.id]
                else:
                    store.labels.save(id, truth[entry.id], "replay")
    for before, size in zip([0, *sizes], sizes, strict=False):
        pick(space, Request(size - before, strategy, split="pool", seed=seed))
        with store.atomic():
            for entry in store.images.all(state="out"):
                store.labels.save(entry.id, hidden[entry.id], "replay")
        if store.has_new_labels():
            train(space, Course("field", minutes, seed), time.monotonic())
        yield evaluate(space, "test", open_model(space)) if store.rounds.last() else None
