"""Every run of a plan, side by side on the cores, with random going on until the saving can be read."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import loky
import numpy as np

from fieldpick.errors import InputError
from fieldpick.images.views import whole
from fieldpick.metrics.saving import rising
from fieldpick.models import Order
from fieldpick.models.registry import MODELS
from fieldpick.picking.registry import SIMULATED
from fieldpick.workflows import splits, starting
from fieldpick.workflows.crew import ONE_THREAD
from fieldpick.workflows.evaluating import independent
from fieldpick.workflows.evidence import looks_at
from fieldpick.workflows.picking import check_task
from fieldpick.workflows.simulation import remote
from fieldpick.workflows.simulation.plan import BASELINE, Arm, Plan
from fieldpick.workflows.simulation.run import Field, Point, Run
from fieldpick.workflows.workspace import Workspace

type Points = dict[str, list[list[Point]]]  # by arm, then repeat, then size
_MOST_JOBS = 8  # by default: each holds about a gigabyte
_STEPS = {"field": 300, "lite": 600}  # of a round; a whole network takes more
_WHOLE_NETWORK_STEPS = 1_000


def field_for(space: Workspace, plan: Plan, notes: list[str]) -> Field:
    store, last = space.store, space.store.rounds.last()
    name = plan.model or (last.model if last and last.model in MODELS else "field")
    boxed = space.settings.task == "instance" and name in MODELS and MODELS[name].tasks == ("boxes",)
    task = "boxes" if boxed else space.settings.task
    for arm in plan.arms:
        starting.check_recipe(name, starting.fitting_kind(task, name), arm.recipe)
        check_task(arm.strategy, arm.own or SIMULATED[arm.strategy], task)
    if not store.labels.has_objects("pool"):
        raise InputError("A simulation needs a pool that is labelled already. `fieldpick add` a labelled set.")
    splits.settle_for_training(space, notes)
    split = next((split for split in ("test", "val") if store.labels.has_objects(split)), None)
    if split is None:
        raise InputError("No held-out image has a labelled object. Add some with `fieldpick add PATH --split test`.")
    pool, held_out = (space.present(store.images.all(split=one, state="labelled"), notes) for one in ("pool", split))
    if plan.sizes[-1] > len(pool):
        raise InputError(f"The pool has {len(pool):,} labelled images, fewer than {plan.sizes[-1]:,}. Lower --sizes.")
    if unlabelled := store.images.counts().get(("pool", "unlabelled")):
        notes.append(f"Only labelled images can be replayed, so {unlabelled:,} of the pool were left out.")
    notes += ["There are no test labels, so the scores are on val."] * (split == "val")
    labels = store.labels.current()
    return Field(
        replace(space.settings, task=task, encoder=space.encoder_source),
        *(space.cache, store.labels.classes(), pool, held_out, independent(held_out)),
        {entry.image: labels[entry.id] for entry in (*pool, *held_out)},
        *(name, plan.steps or _STEPS.get(name, _WHOLE_NETWORK_STEPS), plan.sizes, plan.afresh),
    )


def play(space: Workspace, field: Field, plan: Plan, folder: Path, jobs: int | None) -> Points:
    """Runs are named by all that decides them, so a stopped simulation carries on, and a wider one reuses them."""
    shared = _signature(space, field), list(plan.sizes)
    runs = {arm.name: [Run(folder / _name(shared, arm, seed), arm, seed) for seed in plan.seeds] for arm in plan.arms}
    sizes = {arm.name: list(plan.sizes) for arm in plan.arms}
    on_cpu = space.reader.encoder.hardware.device.type == "cpu"
    jobs = jobs or (min(loky.cpu_count(), _MOST_JOBS) if on_cpu else 1)
    work = [(run, arm.rounds(plan.sizes)) for arm in plan.arms[::-1] for run in runs[arm.name]]
    done, total = sum(run.has(size) for run, rounds in work for size in rounds), sum(len(one) for _, one in work)
    space.progress.say(f"{len(work):,} runs, {total:,} rounds" + (f"; {done:,} are done already." if done else "."))
    if done < total and not space.cluster:
        _encode(space, field)
    with loky.ProcessPoolExecutor(min(jobs, len(work)), env=ONE_THREAD) as workers:
        try:
            _finish(space, workers, field, work, "Simulating")
            while True:
                points = {name: [[run.point(size) for size in sizes[name]] for run in runs[name]] for name in runs}
                if sizes[BASELINE][-1] == len(field.pool) or _caught_up(points):
                    return points
                further = 2 * sizes[BASELINE][-1]
                sizes[BASELINE].append(len(field.pool) if 1.25 * further > len(field.pool) else further)
                work = [(run, sizes[BASELINE]) for run in runs[BASELINE]]
                _finish(space, workers, field, work, f"Random, on to {sizes[BASELINE][-1]:,} labels")
        except BaseException:
            workers.shutdown(kill_workers=True)
            raise


def _finish(
    space: Workspace, workers: loky.ProcessPoolExecutor, field: Field, work: Sequence[tuple[Run, list[int]]], title: str
) -> None:
    if space.cluster:
        return remote.finish(space, field, work, title)
    waiting = {workers.submit(run.reach, field, rounds) for run, rounds in work if not run.has(rounds[-1])}
    with space.progress.task(title, sum(len(rounds) for _, rounds in work)) as reach:
        while waiting:
            reach(sum(run.has(size) for run, rounds in work for size in rounds))
            done, waiting = wait(waiting, 1, FIRST_EXCEPTION)
            for future in done:
                future.result()


def _caught_up(points: Mapping[str, list[list[Point]]]) -> bool:
    means = {name: np.mean([[point.score for point in run] for run in runs], 0) for name, runs in points.items()}
    return all(rising(means[BASELINE])[-1] >= curve.max() for name, curve in means.items() if name != BASELINE)


def _encode(space: Workspace, field: Field) -> None:
    """Once and on all cores, at the scale that runs are likely to choose. Each run still chooses its own."""
    reader, kind = space.reader, MODELS[field.model]
    if kind.encoded:
        examples = [(one.image, field.labels[one.image]) for one in field.pool if field.labels[one.image].targets]
        examples = examples[:: len(examples) // 100 + 1]
        model = kind.create(Order(field.settings.task, field.classes, examples, reader.depth, reader.encoder.hardware))
        views = [whole(entry.image, model.span(entry.image, reader)) for entry in field.held_out]
        views += [view for entry in field.pool for view in looks_at(space, model, entry.image)]
        if sum(view.rows * view.columns for view in views) < reader.capacity / 2:
            reader.prepare(views, "Encoding the pool")


def _signature(space: Workspace, field: Field) -> str:
    labels, encoder = space.store.labels, space.reader.encoder
    images = [[entry.image.digest for entry in entries] for entries in (field.pool, field.held_out)]
    contents = [repr(field.labels[entry.image].objects) for entry in (*field.pool, *field.held_out)]
    training = field.settings.task, field.model, field.steps, field.afresh, encoder.digest, encoder.hardware
    code = [file.read_bytes() for file in sorted(Path(__file__).parents[2].rglob("*.py"))]
    funnel = field.settings.cache_gb, field.settings.shortlist
    return _digest(code, version("torch"), funnel, images, contents, labels.classes(), field.groups, training)


def _name(shared: object, arm: Arm, seed: int) -> str:
    return f"{arm.strategy}-{seed}-{_digest(shared, arm.recipe, arm.uncertainty, arm.plain, arm.batch, arm.steps)}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
