"""The Python API. Each command is one call here.

Workflows are imported where they are used: only those that need a model load torch.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from fieldpick.errors import InputError, choose
from fieldpick.files import PROJECT_FILE
from fieldpick.labels import CONFIDENT, ImageLabels
from fieldpick.progress import SILENT, Progress
from fieldpick.results import Added, Batch, Cancelled, Collected, Evaluation, Status, Training, Written
from fieldpick.settings import Settings
from fieldpick.store import STORE_FILE, Store
from fieldpick.workflows.classes import declare
from fieldpick.workflows.status import status
from fieldpick.workflows.workspace import Workspace

PathLike = str | Path
_LONGEST_MINUTES = 7 * 24 * 60


class Project:
    """A folder with a store of labels, its batches, models and cache."""

    def __init__(self, path: PathLike = ".", *, progress: Progress = SILENT) -> None:
        """Open the project at or above `path`."""
        start = Path(path).expanduser().resolve()
        root = next((folder for folder in (start, *start.parents) if (folder / PROJECT_FILE).is_file()), None)
        if root is None or not start.exists():
            raise InputError(
                f"{start}: not a fieldpick project. Name one with -C DIR, or make one with `fieldpick init DIR`."
            )
        if not (root / STORE_FILE).is_file():
            raise InputError(f"{root / STORE_FILE}: missing, and it holds the labels. Restore it from a backup.")
        self.path = root
        self._space = Workspace(root, progress)

    @classmethod
    def init(
        cls,
        path: PathLike,
        task: str = "instance",
        classes: Sequence[str] = (),
        *,
        encoder: PathLike | None = None,
        progress: Progress = SILENT,
    ) -> Self:
        """Make a project. Classes may also come from the first labels."""
        root, settings = Path(path).expanduser().resolve(), Settings(task)
        if (root / PROJECT_FILE).exists():
            raise InputError(
                f"{root}: already a project. Use it with `fieldpick -C {path} status`, or name another folder."
            )
        if root.is_file():
            raise InputError(f"{root}: this is a file. Name a folder for the project.")
        if encoder is not None:
            folder = Path(encoder).expanduser()
            settings = replace(settings, encoder=str(folder.resolve() if folder.is_dir() else encoder))
        root.mkdir(parents=True, exist_ok=True)
        store = Store(root)
        declare(store, _many(classes), {})
        store.close()
        settings.write(root / PROJECT_FILE)  # last, so that a project never exists by half
        return cls(root, progress=progress)

    @property
    def classes(self) -> list[str]:
        return self._space.store.labels.classes()

    def labels(self) -> dict[Path, ImageLabels]:
        """The current labels of every labelled image."""
        labels = self._space.store.labels.current()
        return {entry.image.path: labels[entry.id] for entry in self._space.store.images.all(state="labelled")}

    def status(self) -> Status:
        return status(self._space)

    def add(
        self,
        paths: PathLike | Sequence[PathLike],
        *,
        split: str | None = None,
        labels: bool = True,
        format: str | None = None,
        empty: str | None = None,
        new_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> Added:
        """Add images, and any labels found with them. The files stay where they are."""
        from fieldpick.formats.registry import FORMATS
        from fieldpick.workflows.adding import add
        from fieldpick.workflows.finding import existing

        _check("split", split, "pool", "val", "test")
        _check("format", format, *FORMATS)
        _check("meaning of empty", empty, "labelled", "unlabelled")
        with self._space.exclusive():
            declare(self._space.store, _many(new_classes), rename or {})
            return add(self._space, existing(_many(paths)), split, labels, format, empty)

    def pick(
        self, count: int, *, strategy: str = "auto", to: str = "labelme", split: str | None = None, seed: int = 0
    ) -> Batch:
        """Write a batch of the images most worth labelling, pre-labelled once there is a model."""
        from fieldpick.workflows.picking import check_options, pick

        check_options(count, strategy, to)
        _check_seed(seed)
        _check("split", split, "pool", "val", "test")
        with self._space.exclusive():
            batch = pick(self._space, count, strategy, to, split, seed)
        if batch.batch is None:
            raise InputError(
                f"No unlabelled {split or 'pool'} image is left to pick. "
                "`fieldpick add` more, or `fieldpick cancel` a batch."
            )
        return batch

    def collect(
        self,
        path: PathLike | None = None,
        *,
        accept_unchanged: bool = False,
        new_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> Collected:
        """Take in what was changed or ticked in the batches' folders, or in a copy at `path`."""
        from fieldpick.workflows.collecting import collect
        from fieldpick.workflows.finding import existing

        with self._space.exclusive():
            declare(self._space.store, _many(new_classes), rename or {})
            return collect(self._space, None if path is None else existing([path])[0], accept_unchanged)

    def cancel(self, batch: int | None = None) -> Cancelled:
        """Collect what is finished, and put the rest of one batch, or of all, back."""
        from fieldpick.workflows.collecting import cancel

        with self._space.exclusive():
            return cancel(self._space, batch)

    def train(self, *, model: str = "field", minutes: float | None = None, seed: int = 0) -> Training:
        """Train on every label in the pool, starting from the last model."""
        started = time.monotonic()
        check_training(minutes, seed)
        from fieldpick.workflows.training import train

        with self._space.exclusive():
            return train(self._space, model, minutes, seed, started)

    def evaluate(self, split: str = "val", *, model: PathLike | None = None) -> Evaluation:
        """Score the latest model, or the one in the file `model`."""
        _check("split", split, "val", "test")
        from fieldpick.workflows.evaluating import evaluate

        return evaluate(self._space, split, model)

    def next(
        self,
        count: int,
        *,
        strategy: str = "auto",
        to: str = "labelme",
        minutes: float | None = None,
        seed: int = 0,
        accept_unchanged: bool = False,
        new_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> Batch:
        """One round: collect, train if there are new labels, evaluate, and pick."""
        from fieldpick.workflows.picking import check_options, pick

        check_options(count, strategy, to)
        check_training(minutes, seed)
        labels, training, evaluation = self._space.store.labels, None, None
        with self._space.exclusive():
            collected = self.collect(accept_unchanged=accept_unchanged, new_classes=new_classes, rename=rename)
            if self._space.store.has_new_labels():
                training = self.train(minutes=minutes, seed=seed)
            if self._space.store.rounds.last() and labels.has_objects("val"):
                evaluation = self.evaluate()
            batch = pick(self._space, count, strategy, to, None, seed)
        return replace(batch, collected=collected, training=training, evaluation=evaluation)

    def predict(
        self,
        paths: PathLike | Sequence[PathLike],
        out: PathLike,
        *,
        to: str = "labelme",
        min_score: float = CONFIDENT,
        overlays: bool = False,
        model: PathLike | None = None,
    ) -> Written:
        """Write the objects that the model finds in any images, with their certainties."""
        from fieldpick.workflows.finding import existing

        if not 0 <= min_score <= 1:
            raise InputError(f"The lowest certainty to keep is {min_score}; it must be from 0 to 1.")
        found = existing(_many(paths))
        from fieldpick.workflows.predicting import predict

        return predict(self._space, found, out, to, min_score, overlays, model)

    def export(self, dest: PathLike, to: str = "coco", *, images: bool = True) -> Written:
        """Write the labelled images and their labels. Unlabelled images are never exported."""
        from fieldpick.workflows.exporting import export

        return export(self._space, dest, to, images)

    def report(self, out: PathLike | None = None) -> Path:
        """Write one self-contained HTML file, and return its path."""
        from fieldpick.report import write_report

        return write_report(self._space, Path(out).expanduser().absolute() if out else self.path / "report.html")

    def close(self) -> None:
        self._space.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _many(values: PathLike | Sequence[PathLike]) -> list[str]:
    """One name or path is as good as a list of one."""
    return [str(value) for value in ([values] if isinstance(values, str | Path) else values)]


def _check(kind: str, value: str | None, *options: str) -> None:
    if value is not None:
        choose(kind, value, dict.fromkeys(options))


def check_training(minutes: float | None, seed: int) -> None:
    if minutes is not None and not 0 < minutes <= _LONGEST_MINUTES:
        raise InputError(f"Cannot train for {minutes} minutes. Give more than 0 and at most {_LONGEST_MINUTES:,}.")
    _check_seed(seed)


def _check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed is {seed}; it must be a whole number from 0 up.")
