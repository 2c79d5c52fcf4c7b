"""`next`: collect, train, evaluate and pick."""

import time
from collections.abc import Sequence
from dataclasses import replace

from fieldpick.options import Recipe
from fieldpick.results import Batch
from fieldpick.workflows.collecting import collect
from fieldpick.workflows.picking import Request, adopt, pick
from fieldpick.workflows.workspace import Workspace


def one_round(
    space: Workspace,
    request: Request,
    minutes: float | None,
    recipe: Recipe,
    accept_unchanged: bool,
    new_classes: Sequence[str],
) -> Batch:
    store, training, evaluation = space.store, None, None
    kind, brought, classes = None, None, store.labels.classes()
    if request.model is not None or recipe.given:  # what does not fit is refused before anything is collected
        kind, brought = _kind(space, request.model, recipe), None if new_classes else adopt(space, request)
    collected = collect(space, None, accept_unchanged, new_classes, request.rename)
    if new_classes or classes != store.labels.classes():
        brought = adopt(space, request)
    if not (store.labels.has_objects("pool") or store.rounds.last()):
        return replace(pick(space, request, brought), collected=collected)

    # Imported here, so that a first batch drawn at random needs neither torch nor weights.
    started = time.monotonic()
    from fieldpick.workflows.evaluating import evaluate
    from fieldpick.workflows.opening import open_model
    from fieldpick.workflows.training import Course, train

    last = store.rounds.last()
    another = last and (recipe.given or kind not in (None, last.model))
    if store.has_new_labels() or (another and store.labels.has_objects("pool")):
        training = train(space, Course(kind, minutes, request.seed, recipe), started)
    if store.labels.has_objects("val"):
        evaluation = evaluate(space, "val", open_model(space))
    return replace(pick(space, request, brought), collected=collected, training=training, evaluation=evaluation)


def _kind(space: Workspace, model: object, recipe: Recipe) -> str:
    from fieldpick.models.registry import MODELS
    from fieldpick.workflows.starting import checked

    return checked(space, model if isinstance(model, str) and model in MODELS else None, recipe, None)[0]
