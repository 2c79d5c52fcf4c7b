"""`train`: one round's model, within the time given."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from fieldpick.errors import InputError, choose
from fieldpick.images.views import tiles
from fieldpick.models import Example, Stored, Trainable
from fieldpick.models.lesson import plan_lesson
from fieldpick.models.registry import MODELS, save_model
from fieldpick.models.training import fit
from fieldpick.results import Training
from fieldpick.workflows import splits
from fieldpick.workflows.trained import open_model
from fieldpick.workflows.workspace import Workspace

_VIEWS_SHARE = 0.25  # of the time, for encoding turned and recoloured views
_SAVE_EVERY = 30.0
_FEWEST_STEPS = 40


def train(space: Workspace, name: str, minutes: float | None, seed: int, started: float) -> Training:
    """`started` is when the user began to wait, by `time.monotonic`."""
    kind, store, notes = choose("model", name, MODELS), space.store, list[str]()
    if space.settings.task != "instance":
        raise InputError(
            f"There is no model for the task {space.settings.task} yet. Its labels can be added, picked, "
            "collected and exported."
        )
    _require_objects(space)
    reader, looking = space.reader, time.monotonic()
    splits.settle_for_training(space, notes)
    encoding = time.monotonic() - looking
    _require_objects(space)
    labels = store.labels.current("pool")
    examples = [
        (entry.image, labels[entry.id])
        for entry in space.present(store.images.all(split="pool", state="labelled"), notes)
    ]
    job = {"lesson": store.labels.signature("pool"), "kind": name, "minutes": minutes, "seed": seed}
    unfinished = space.root / "models" / "unfinished.safetensors"
    before, passed = _starting_point(space, unfinished, job, examples)
    if passed:
        space.progress.say(f"Carrying on from {passed:.0%}, where the last training stopped.")

    torch.manual_seed(seed)
    model = kind.create(
        store.labels.classes(), examples, reader.depth, reader.encoder.hardware, before and before.model
    )
    assert isinstance(model, Trainable)
    views = [view for image, _ in examples for view in tiles(image, model.span(image, reader))]
    encoding += reader.prepare(views, "Encoding labelled images")
    seconds = minutes * 60 if minutes else _default_seconds(sum(view.rows * view.columns for view in views))
    seconds *= 1 - passed
    start = max(started + encoding, time.monotonic() - seconds / 2)  # a very short time is not all spent loading
    about = {"encoder": reader.encoder.digest, "learnt": [image.digest for image, _ in examples], "job": job}

    with space.progress.task("Training", seconds) as reach:
        lesson = plan_lesson(
            views, dict(examples), reader, seconds * _VIEWS_SHARE, lambda: reach(time.monotonic() - start)
        )
        first = saved = time.monotonic()

        def share() -> float:
            return passed + (1 - passed) * (time.monotonic() - first) / max(start + seconds - first, 1e-3)

        def save() -> None:
            nonlocal saved
            saved = time.monotonic()
            save_model(unfinished, name, model, {**about, "passed": min(share(), 0.99)})

        def reached(steps: int) -> float:
            reach(time.monotonic() - start)
            if time.monotonic() - saved > _SAVE_EVERY:
                save()
            return share() if steps else passed

        try:
            steps = fit(
                model.network, model.losses(lesson, reader, np.random.default_rng([seed, len(examples)])), reached
            )
        except KeyboardInterrupt:
            save()
            raise

    if steps < _FEWEST_STEPS:
        notes.append(
            f"There was time for only {steps} steps, too few to learn much. Give more --minutes, "
            "or close other programs."
        )
    id, objects = len(store.rounds.all()) + 1, sum(len(one.targets) for _, one in examples)
    save_model(space.model_file(id), name, model, about)
    spent = time.monotonic() - started - encoding
    store.rounds.add(id, name, str(job["lesson"]), len(examples), objects, spent)
    unfinished.unlink(missing_ok=True)
    return Training(
        name, space.model_file(id), len(examples), objects, steps, round(spent, 1), round(encoding, 1), notes
    )


def _require_objects(space: Workspace) -> None:
    if not space.store.labels.has_objects("pool"):
        raise InputError(
            "There is no labelled object to learn from yet. Run `fieldpick pick 20`, label the batch and "
            "`fieldpick collect` it, or `fieldpick add` labelled images."
        )


def _default_seconds(cells: int) -> float:
    """A round stays short while labels are few: 30 s for a hundred small images."""
    return float(np.clip(30 * (cells / 40_000) ** 0.5, 25, 300))


def _starting_point(
    space: Workspace, unfinished: Path, job: dict, examples: Sequence[Example]
) -> tuple[Stored | None, float]:
    """The weights to start from, and how much of this very job they have done already."""
    with suppress(InputError):
        stopped = open_model(space, unfinished)
        if stopped.notes["job"] == job:
            return stopped, stopped.notes["passed"]
    with suppress(InputError):
        last = open_model(space, job["kind"])
        # Weights that learnt from an image which is held out now would carry it into every later score.
        if set(last.notes["learnt"]) <= {image.digest for image, _ in examples}:
            return last, 0.0
    return None, 0.0
