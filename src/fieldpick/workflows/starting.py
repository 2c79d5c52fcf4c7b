"""Which kind of model a training makes, and which weights it starts from."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fieldpick.errors import InputError, choose
from fieldpick.models import Kind, Stored, Trainable
from fieldpick.models.registry import MODELS
from fieldpick.options import Recipe
from fieldpick.workflows.trained import read_model
from fieldpick.workflows.workspace import WANTED, Workspace


class Origin(NamedTuple):
    model: Trainable | None
    recipe: Recipe
    passed: float  # how much of this very job the model has done already
    seen: set[str]  # the images that it has learnt from


class Choice(NamedTuple):
    kind: str
    recipe: Recipe
    lent: Stored | None  # the other project's model


def fitting_kind(task: str, name: str) -> Kind:
    kind = choose("kind of model", name, MODELS)
    if task not in kind.tasks:
        *others, last = (other for other, one in MODELS.items() if task in one.tasks)
        fitting = f"{', '.join(others)} or {last}"
        raise InputError(f"{name} is for {' and '.join(kind.tasks)}, and this project is {task}. Use {fitting}.")
    return kind


def check_recipe(name: str, kind: Kind, recipe: Recipe) -> None:
    if spare := [option for option in recipe.given if option not in kind.takes]:
        raise InputError(f"{name} has no --{spare[0]}. It takes: {', '.join(f'--{one}' for one in kind.takes)}.")
    kind.check(recipe)


def checked(space: Workspace, name: str | None, recipe: Recipe, start_from: Path | None) -> Choice:
    """What to train. What does not fit is refused here, before any work."""
    last, lent = space.store.rounds.last(), _lent(space, start_from) if start_from else None
    wanted = (not (last or lent) and space.store.fact(WANTED)) or {"kind": "field", "recipe": {}}
    name = name or (lent.kind if lent else last.model if last and last.model in MODELS else str(wanted["kind"]))
    kind, recipe = (
        fitting_kind(space.settings.task, name),
        Recipe(**(wanted["recipe"] if name == wanted["kind"] else {}) | recipe.given),
    )
    if lent and lent.kind != name:
        raise InputError(f"{lent.path}: a {lent.kind} model, which {name} cannot start from. Leave --model out.")
    if lent and not _continues(lent, recipe):
        raise InputError(f"{lent.path}: it has its backbone and weights already. Leave those options out.")
    check_recipe(name, kind, recipe)
    return Choice(name, recipe, lent)


def origin(space: Workspace, unfinished: Path, job: dict[str, Any], choice: Choice, notes: list[str]) -> Origin:
    recipe, lent = choice.recipe, choice.lent
    with suppress(InputError):
        stopped = read_model(space, unfinished)
        if stopped.notes["job"] == job:
            return _following(stopped, recipe)._replace(passed=stopped.notes["passed"])
    if lent:
        shared = ", ".join(name for name in space.store.labels.classes() if name in lent.model.classes)
        notes.append(f"Started from the {lent.kind} model {lent.path}. Classes in common: {shared or 'none'}.")
        return _following(lent, recipe)
    last = space.store.rounds.last(choice.kind)
    with suppress(InputError):
        before = read_model(space, space.model_file(last.id)) if last else None
        if before and not _continues(before, recipe):
            kept = before.notes.get("recipe", {}) | {
                "weights": None
            }  # the old weights may not exist for a new backbone
            return Origin(None, Recipe(**kept | recipe.given), 0, set())
        held_out = {entry.image.digest for entry in space.store.images.all() if entry.split != "pool"}
        if before and held_out.intersection(before.notes["learnt"]):
            notes.append("Training began anew: the last model had learnt from images that are held out now.")
            return _following(before, recipe)._replace(model=None, seen=set())
        if before:
            return _following(before, recipe)
    return Origin(None, recipe, 0, set())


def _following(stored: Stored, recipe: Recipe) -> Origin:
    recipe = replace(Recipe(**stored.notes.get("recipe", {})), **recipe.given)
    return Origin(stored.model, recipe, 0, stored.seen)


def _continues(stored: Stored, recipe: Recipe) -> bool:
    """Another backbone, or other weights for it, make another model."""
    before = stored.model.describe() | stored.notes.get("recipe", {})
    return all(recipe.given.get(name, before.get(name)) == before.get(name) for name in ("backbone", "weights"))


def _lent(space: Workspace, path: Path) -> Stored:
    stored, task = read_model(space, path), space.settings.task
    if (stored.model.task == "semantic") != (task == "semantic"):
        raise InputError(f"{stored.path}: a model for {stored.model.task}, which a {task} model cannot start from.")
    return stored
