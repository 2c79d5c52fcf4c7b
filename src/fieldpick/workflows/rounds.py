"""`next`: collect, train, evaluate and pick."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from fieldpick.errors import InputError
from fieldpick.options import Recipe
from fieldpick.results import Batch, Evaluation, PixelEvaluation
from fieldpick.workflows.advice import landmarks
from fieldpick.workflows.collecting import collect
from fieldpick.workflows.picking import Request, adopt, pick
from fieldpick.workflows.workspace import WANTED, Workspace


def one_round(
    space: Workspace,
    request: Request,
    minutes: float | None,
    recipe: Recipe,
    accept_unchanged: bool,
    new_classes: Sequence[str],
) -> Batch:
    store, training, notes = space.store, None, list[str]()
    kind, classes, rename = None, store.labels.classes(), request.rename
    # What does not fit is refused before anything is collected.
    if request.model is not None or recipe.given:
        from fieldpick.workflows.guiding import is_kind
        from fieldpick.workflows.starting import checked

        kind = checked(space, str(request.model) if is_kind(request.model) else None, recipe, None).kind
        if not (request.model is None or is_kind(request.model)):
            rename = {}  # it names that model's classes, and must not merge the project's
    brought = None if new_classes else adopt(space, request)
    collected = collect(space, None, accept_unchanged, new_classes, rename)
    if new_classes or rename or classes != store.labels.classes():
        brought = adopt(space, request)
    if not (store.labels.has_objects("pool") or store.rounds.last()):
        if kind and (kind == request.model or recipe.given):
            store.set_fact(WANTED, {"kind": kind, "recipe": recipe.given})
        return replace(pick(space, request, brought), collected=collected)

    # Imported here, so that a first batch drawn at random needs neither torch nor weights.
    started = time.monotonic()
    from fieldpick.workflows.training import Course, train

    last = store.rounds.last()
    another = last and (recipe.given or kind not in (None, last.model))
    if store.has_new_labels() or (another and store.labels.has_objects("pool")):
        training = train(space, Course(kind, minutes, request.seed, recipe), started)
    evaluation = validated(space, notes)
    batch = pick(space, request, brought)
    return replace(batch, collected=collected, training=training, evaluation=evaluation, notes=notes + batch.notes)


def validated(space: Workspace, notes: list[str]) -> Evaluation | PixelEvaluation | None:
    """The latest model's score on val, if it can have one. Nothing that follows depends on it."""
    from fieldpick.workflows.evaluating import evaluate
    from fieldpick.workflows.opening import open_model

    store = space.store
    if not store.labels.has_objects("val"):
        return None
    try:
        evaluation = evaluate(space, "val", open_model(space))
    except InputError as error:
        notes.append(str(error))
        return None
    for one in landmarks(store):  # the forecast needs a few rounds on the same val labels
        if not store.rounds.score(one.id, "val", store.labels.signature("val")):
            with suppress(InputError):
                evaluate(space, "val", open_model(space, space.model_file(one.id)))
    return evaluation
