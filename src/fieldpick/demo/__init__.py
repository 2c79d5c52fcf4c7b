"""The whole loop against random picking, on a drawn field or on any labelled set."""

import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from fieldpick.arguments import check_training
from fieldpick.demo.field import draw_field
from fieldpick.errors import InputError, choose
from fieldpick.progress import SILENT, Progress
from fieldpick.project import Project
from fieldpick.report import write_report
from fieldpick.results import METRICS, Comparison, Evaluation, PixelEvaluation
from fieldpick.workflows import replay, splits
from fieldpick.workflows.finding import existing
from fieldpick.workflows.picking import Request
from fieldpick.workflows.workspace import Workspace

_MARK = ".fieldpick-demo"
_STRATEGIES = ("auto", "random")


def run_demo(
    out: str | Path = "fieldpick-demo",
    data: str | Path | None = None,
    *,
    task: str = "instance",
    minutes: float | None = None,
    seed: int = 0,
    encoder: str | Path | None = None,
    progress: Progress = SILENT,
) -> Comparison:
    """Three rounds of each strategy, with the same model and the same `minutes` of training a round."""
    check_training(minutes, seed)
    metric = choose("task", task, METRICS)
    folder = Path(out).expanduser().resolve()
    sets = existing([data]) if data else [folder / "field"]
    _clear(folder)
    if not data:
        progress.say("Drawing a field. These are drawings, not photographs; `--data PATH` runs on real images.")
        draw_field(folder / "field" / "pool", 160, 0.05, 2 * seed)
        draw_field(folder / "field" / "test", 40, 0.35, 2 * seed + 1)

    def new_project(name: str) -> Workspace:
        Project.init(folder / name, task, encoder=encoder).close()
        return Workspace(folder / name, progress)

    source = new_project("labels")
    with Project(source.root, progress=progress) as project:
        if not project.add(sets).labelled:
            raise InputError(f"{data}: no labels found. The demo needs a set labelled in a format that `add` reads.")
    splits.settle_for_training(source, [])
    held_out = next((split for split in ("test", "val") if source.store.labels.has_objects(split)), None)
    pool = len(source.store.images.all(split="pool", state="labelled"))
    if held_out is None or pool < 12:
        raise InputError(
            f"{data}: too few labelled images to hold some out and pick from the rest. The demo needs about 30."
        )
    step = min(20 if data else 6, pool // 6)
    sizes = [step, 2 * step, 3 * step]

    spaces = {strategy: new_project(strategy) for strategy in _STRATEGIES}
    keys = ("miou",) if task == "semantic" else ("ap", "ap50")
    curves: dict[str, dict[str, list[float]]] = {"ap": {}, "ap50": {}, "miou": {}}
    for strategy, space in spaces.items():
        scores = _rounds(source, space, held_out, strategy, sizes, minutes or (0.5 if data else 0.25), seed)
        for size, score in zip(sizes, scores, strict=True):
            for key in keys:
                curves[key].setdefault(strategy, []).append(getattr(score, key, 0.0))
            progress.say(f"{strategy}, {size} labels: {metric} {curves[keys[0]][strategy][-1]:.1f}")
    remark = f"A replay on {sets[0].name}, with its own labels in place of a person."
    if not data:
        remark = (
            "This field is drawn, not photographed. It shows how the loop works, and says nothing about real crops."
        )
    path = write_report(spaces["auto"], folder / "report.html", spaces, f"{remark} Each curve is one run.")
    return Comparison(path, not data, sizes, curves["ap"], curves["ap50"], curves["miou"], metric)


def _rounds(
    source: Workspace, space: Workspace, held_out: str, strategy: str, sizes: Sequence[int], minutes: float, seed: int
) -> Iterator[Evaluation | PixelEvaluation | None]:
    """Grow the empty project `space` to each size. The score is None while no picked image holds an object."""
    from fieldpick.workflows.evaluating import evaluate
    from fieldpick.workflows.opening import open_model
    from fieldpick.workflows.training import Course, train

    store, truth, classes = space.store, source.store.labels.current(), source.store.labels.classes()
    space.reader = source.reader  # one cache serves every strategy
    pool, test = (source.store.images.all(split=split, state="labelled") for split in ("pool", held_out))
    replay.stock(space, pool, "pool", classes)
    with store.atomic():
        for id, entry in zip(replay.stock(space, test, "test", classes), test, strict=True):
            store.labels.save(id, truth[entry.id], "replay")
    for before, size in zip([0, *sizes], sizes, strict=False):
        replay.label(space, Request(size - before, strategy, seed=seed), {one.image: truth[one.id] for one in pool})
        if store.has_new_labels():
            train(space, Course("field", minutes, seed), time.monotonic())
        yield evaluate(space, "test", open_model(space)) if store.rounds.last() else None


def _clear(folder: Path) -> None:
    """Remove an earlier demo, but for its cache of features. Any other folder must be empty."""
    if folder.exists() and not (folder / _MARK).exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists, and is not an earlier demo's. Name another folder with --out.")
    for name in ("field", *_STRATEGIES):
        shutil.rmtree(folder / name, ignore_errors=True)
    for file in (folder / "labels").glob("*.*"):
        file.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
