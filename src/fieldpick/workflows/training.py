"""`train`: one round's model, within the time or the steps given."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.images.views import View, tiles
from fieldpick.models import Order
from fieldpick.models.inheriting import inherit
from fieldpick.models.lesson import plain_lesson
from fieldpick.models.registry import ADAPTED, MODELS, save_model
from fieldpick.models.training import fit
from fieldpick.options import Recipe
from fieldpick.results import Training
from fieldpick.workflows import splits, starting
from fieldpick.workflows.schedule import Clock, Steps
from fieldpick.workflows.workspace import Workspace

_FEWEST_STEPS = 40


@dataclass(frozen=True)
class Course:
    model: str | None = None  # the kind; by default that of `start_from`, or of the last round
    minutes: float | None = None
    seed: int = 0
    recipe: Recipe = field(default_factory=Recipe)
    start_from: Path | None = None
    steps: int | None = None  # in place of minutes, so that the same seed gives the same model
    plain: bool = False  # on the labelled images as they are, without turned and recoloured views
    afresh: bool = False  # without the last round's weights
    now: Callable[[], float] = time.monotonic  # the clock that its time is counted on
    emphasis: Mapping[ImageRef, float] | None = None  # on each image; one that is not named is left out
    rate: float = 1  # times the model's usual learning rate
    into: Path | None = None  # a file for the model, which then is no round yet


def train(space: Workspace, course: Course, started: float) -> Training:
    """`started` is when the user began to wait, by `course.now`."""
    store, notes, task, seed = space.store, list[str](), space.settings.task, course.seed
    if (last := store.rounds.last()) and last.model == ADAPTED and not (course.model or course.start_from):
        from fieldpick.workflows.adapting.rescoring import relearn

        return relearn(space, started, course.now)
    choice = starting.checked(space, course.model, course.recipe, course.start_from)
    name, lent = choice.kind, choice.lent
    _require_objects(space)
    kind, reader, looking = MODELS[name], space.reader, course.now()
    splits.settle_for_training(space, notes)
    encoding = course.now() - looking
    _require_objects(space)
    signature, (entries, labels) = store.labels.signature("pool"), store.labelled("pool")
    # An image that the page has labelled just now may still be held out.
    examples = [(entry.image, labels[entry.id]) for entry in space.present(entries, notes) if entry.split_by]
    job = {"lesson": signature, "kind": name, "minutes": course.minutes, "seed": seed}
    job |= {"adapting": course.rate} if course.emphasis else {}
    job |= course.recipe.given | ({"start_from": str(lent.path)} if lent else {})
    unfinished = space.root / "models" / "unfinished.safetensors"
    images = [image for image, _ in examples if course.emphasis is None or image in course.emphasis]
    learnt = [image.digest for image in images]
    anew = starting.Origin(None, choice.recipe, 0, set())
    origin = anew if course.afresh else starting.origin(space, unfinished, job, choice, notes)
    before, passed = origin.model, origin.passed
    if passed:
        space.progress.say(f"Carrying on from {passed:.0%}, where the last training stopped.")

    torch.manual_seed(seed)
    classes, hardware = store.labels.classes(), reader.encoder.hardware
    model = kind.create(Order(task, classes, examples, reader.depth, hardware, origin.recipe, before))
    if before:
        inherit(model, before, store.labels.aliases())
    views = [view for image in images for view in tiles(image, model.span(image, reader))]
    if kind.encoded:
        looking = course.now()
        reader.prepare(views, "Encoding labelled images")
        encoding += course.now() - looking
    seconds = (course.minutes * 60 if course.minutes else _default_seconds(views, kind.encoded)) * (1 - passed)
    start = max(started + encoding, course.now() - seconds / 2)  # a very short time is not all spent loading
    about = {"encoder": reader.encoder.digest, "learnt": learnt, "job": job}
    about |= {"recipe": origin.recipe.given, "inherited": sorted(origin.seen.difference(learnt))}

    def save(share: float) -> None:
        save_model(unfinished, name, model, {**about, "passed": min(share, 0.99)})

    with space.progress.task("Training", course.steps or seconds) as reach:
        schedule = (
            Steps(course.steps, reach) if course.steps else Clock(course.now, start, seconds, passed, reach, save)
        )
        lesson, rng = plain_lesson(views, dict(examples), task), np.random.default_rng([seed, len(examples)])
        if course.emphasis:
            weights = lesson.weights * [course.emphasis[view.image] for view in views]
            lesson = replace(lesson, weights=weights / weights.sum())
        if kind.encoded and not course.plain:
            lesson = schedule.enrich(lesson, reader)
        try:
            pace = model.pace._replace(rate=model.pace.rate * course.rate)
            steps = fit(model.network, model.losses(lesson, reader, rng), pace, schedule.reached)
        except KeyboardInterrupt:
            schedule.keep()
            raise

    if steps < _FEWEST_STEPS:
        notes.append(
            f"There was time for only {steps} steps, too few to learn much. Give more --minutes, "
            "or close other programs."
        )
    id, objects = len(store.rounds.all()) + 1, sum(len(one.targets) for _, one in examples)
    save_model(file := course.into or space.model_file(id), name, model, about)
    spent = course.now() - started - encoding
    if not course.into:
        store.rounds.add(id, name, str(job["lesson"]), len(examples), objects, spent)
    unfinished.unlink(missing_ok=True)
    return Training(name, file, len(images), objects, steps, round(spent, 1), round(encoding, 1), notes)


def _require_objects(space: Workspace) -> None:
    if not space.store.labels.has_objects("pool"):
        raise InputError(
            "There is no labelled object to learn from yet. Run `fieldpick pick 20`, label the batch and "
            "`fieldpick collect` it, or `fieldpick add` labelled images."
        )


def _default_seconds(views: Sequence[View], encoded: bool) -> float:
    """A round stays short while labels are few: 30 s for a hundred small images. A whole network needs far longer."""
    cells = sum(view.rows * view.columns for view in views)
    return float(np.clip(30 * (cells / 40_000) ** 0.5, 25, 300)) * (1 if encoded else 10)
