"""One strategy with one seed, in a small project of its own. The source's store is never opened here."""

import json
import time
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import torch

from fieldpick.files import PROJECT_FILE, write_whole
from fieldpick.images import ImageRef
from fieldpick.labels import ImageLabels
from fieldpick.progress import SILENT
from fieldpick.results import headline
from fieldpick.settings import Settings
from fieldpick.store.images import Entry
from fieldpick.workflows import replay
from fieldpick.workflows.evaluating import compared, summarised
from fieldpick.workflows.opening import open_model
from fieldpick.workflows.picking import Request
from fieldpick.workflows.simulation.plan import Arm
from fieldpick.workflows.training import Course, train
from fieldpick.workflows.workspace import Workspace


@dataclass(frozen=True)
class Field:
    """What every run of a simulation shares."""

    settings: Settings
    cache: Path
    classes: Sequence[str]
    pool: Sequence[Entry]
    held_out: Sequence[Entry]
    groups: Sequence[int]  # of the held-out images
    labels: Mapping[ImageRef, ImageLabels]
    model: str
    steps: int  # of a round
    sizes: Sequence[int]  # those asked for
    afresh: bool


@dataclass(frozen=True)
class Point:
    """A run at one size. With no object labelled yet there is no model, and the score is 0."""

    labels: int
    objects: dict[str, int]  # labelled so far, by class
    score: float = 0
    draws: list[float] | None = None  # the score under each resampling of the held-out images
    per_class: dict[str, float] | None = None
    ap50: float | None = None
    overlap: float | None = None
    precisions: list[float] | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    arm: Arm
    seed: int

    def has(self, size: int) -> bool:
        return self._file(size).exists()

    def point(self, size: int) -> Point:
        return Point(**json.loads(self._file(size).read_bytes()))

    def reach(self, field: Field, sizes: Sequence[int]) -> None:
        """Play the rounds that are not on record. A kill at any point costs one round, and changes no result."""
        # Sums in another order give other bits, so a run has one thread however many cores there are.
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        field.settings.write(self.folder / PROJECT_FILE)
        space = Workspace(self.folder, SILENT, field.cache)
        with space.exclusive(), closing(space.store):
            replay.stock(space, field.pool, "pool", field.classes)  # each time, since the images may have moved
            for size in sizes:
                if not self.has(size):
                    self._play(space, field, size)
                    write_whole(self._file(size), json.dumps(asdict(_scored(space, field))))

    def _play(self, space: Workspace, field: Field, size: int) -> None:
        store, arm = space.store, self.arm
        if wanted := size - store.images.counts().get(("pool", "labelled"), 0):
            request = Request(wanted, arm.strategy, seed=self.seed, uncertainty=arm.uncertainty, own=arm.own)
            replay.label(space, request, field.labels)
        if store.has_new_labels():
            steps = max(1, round((arm.steps or field.steps) * _effort(field.sizes, arm, size)))
            course = Course(field.model, None, self.seed, arm.recipe, steps=steps, plain=arm.plain, afresh=field.afresh)
            train(space, course, time.monotonic())
        for earlier in store.rounds.all()[:-1]:
            space.model_file(earlier.id).unlink(missing_ok=True)

    def _file(self, size: int) -> Path:
        return self.folder / f"{size}.json"


def _effort(sizes: Sequence[int], arm: Arm, size: int) -> float:
    """A round's share of the steps. Smaller batches must not bring more training with them."""
    if size > sizes[-1]:  # too few steps would flatten random's curve as it runs on, and flatter the others
        return (size / sizes[-1]) ** 0.5
    stage = bisect_left(sizes, size)
    return 1 / sum(bisect_left(sizes, other) == stage for other in arm.rounds(sizes))


def _scored(space: Workspace, field: Field) -> Point:
    point = Point(space.store.images.counts()["pool", "labelled"], space.store.labels.object_counts())
    if not space.store.rounds.last():
        return point
    truth = {entry.id: field.labels[entry.image] for entry in field.held_out}
    found = compared(space, open_model(space).model, field.held_out, truth)
    evaluation, draws, precisions, overlap = summarised(space, "test", found, field.groups, [])
    scores = {name: headline(asdict(one)) for name, one in evaluation.per_class.items()}
    return replace(
        point,
        score=evaluation.score,
        draws=draws.round(4).tolist(),
        per_class={name: score for name, score in scores.items() if score is not None},
        ap50=getattr(evaluation, "ap50", None),
        overlap=overlap,
        precisions=None if precisions is None else precisions.round(2).tolist(),
    )
