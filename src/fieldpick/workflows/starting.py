"""Which kind of model a training makes, and which weights it starts from."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fieldpick.errors import InputError, choose
from fieldpick.models import Stored, Trainable
from fieldpick.models.registry import MODELS
from fieldpick.options import Recipe
from fieldpick.workflows.trained import read_model, stored_model
from fieldpick.workflows.workspace import Workspace


class Origin(NamedTuple):
    model: Trainable | None
    recipe: Recipe
    passed: float  # how much of this very job the model has done already
    inherited: list[str]  # the images that it learnt from in other projects


def checked(space: Workspace, name: str | None, recipe: Recipe, start_from: Path | None) -> tuple[str, Stored | None]:
    """The kind to train, and the other project's model. What does not fit is refused here, before any work."""
    task, last, lent = space.settings.task, space.store.rounds.last(), _lent(space, start_from) if start_from else None
    name = name or (lent.kind if lent else last.model if last else "field")
    kind = choose("kind of model", name, MODELS)
    if task not in kind.tasks:
        fitting = " or ".join(other for other, one in MODELS.items() if task in one.tasks)
        raise InputError(f"{name} is for {' and '.join(kind.tasks)}, and this project is {task}. Use {fitting}.")
    if spare := [option for option in recipe.given if option not in kind.takes]:
        raise InputError(f"{name} has no --{spare[0]}. It takes: {', '.join(f'--{one}' for one in kind.takes)}.")
    if lent and lent.kind != name:
        raise InputError(f"{lent.path}: a {lent.kind} model, which {name} cannot start from. Leave --model out.")
    if lent and not _continues(lent, recipe):
        raise InputError(f"{lent.path}: it has its backbone and weights already. Leave those options out.")
    kind.check(recipe)
    return name, lent


def origin(
    space: Workspace, unfinished: Path, job: dict[str, Any], recipe: Recipe, lent: Stored | None, learning: set[str]
) -> Origin:
    with suppress(InputError):
        stopped = stored_model(space, unfinished)
        if stopped.notes["job"] == job:
            return _following(stopped, recipe)._replace(passed=stopped.notes["passed"])
    if lent:
        return _following(lent, recipe)._replace(inherited=sorted(lent.seen))
    with suppress(InputError):
        last = stored_model(space, job["kind"])
        if _continues(last, recipe):
            # Weights that learnt from an image which is held out now would carry it into every later score.
            clean = set(last.notes["learnt"]) <= learning
            return _following(last, recipe) if clean else _following(last, recipe)._replace(model=None, inherited=[])
    return Origin(None, recipe, 0, [])


def _following(stored: Stored, recipe: Recipe) -> Origin:
    recipe = replace(Recipe(**stored.notes.get("recipe", {})), **recipe.given)
    return Origin(stored.model, recipe, 0, stored.notes.get("inherited", []))


def _continues(stored: Stored, recipe: Recipe) -> bool:
    """Another backbone, or other weights for it, make another model."""
    before = stored.model.describe() | stored.notes.get("recipe", {})
    return all(recipe.given.get(name, before.get(name)) == before.get(name) for name in ("backbone", "weights"))


def _lent(space: Workspace, path: Path) -> Stored:
    files = sorted(path.glob("models/[0-9]*.safetensors"), key=lambda file: (len(file.name), file.name))
    if path.is_dir() and not files:
        raise InputError(f"{path}: not a project with a trained model. Name such a project, or a model file.")
    stored, task = read_model(space, files[-1] if files else path), space.settings.task
    if (stored.model.task == "semantic") != (task == "semantic"):
        raise InputError(f"{stored.path}: a model for {stored.model.task}, which a {task} model cannot start from.")
    return stored
