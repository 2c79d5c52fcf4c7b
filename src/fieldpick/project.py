"""The Python API. Each command is one call here.

Workflows are imported where they are used: only those that need a model load torch.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from fieldpick.arguments import PathLike, check_choice, check_seed, check_share, check_training, many, sampling
from fieldpick.errors import InputError
from fieldpick.files import PROJECT_FILE
from fieldpick.labels import IGNORE_LABEL, ImageLabels
from fieldpick.options import Recipe, Uncertainty
from fieldpick.progress import SILENT, Progress
from fieldpick.results import (
    Adapted,
    Added,
    Batch,
    Cancelled,
    Collected,
    Evaluation,
    Kept,
    Measured,
    PixelEvaluation,
    Simulation,
    Split,
    Stability,
    Status,
    Training,
    Undone,
    Written,
)
from fieldpick.settings import Settings
from fieldpick.store import STORE_FILE, Store
from fieldpick.workflows.classes import declare, rename_classes
from fieldpick.workflows.history import history, restore
from fieldpick.workflows.status import status
from fieldpick.workflows.workspace import Workspace

_USUAL, _PLAIN = Uncertainty(), Recipe()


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
        declare(store, classes.split(",") if isinstance(classes, str) else classes, {})
        store.close()
        settings.write(root / PROJECT_FILE)  # last, so that a project never exists by half
        return cls(root, progress=progress)

    @property
    def classes(self) -> list[str]:
        return self._space.store.labels.classes()

    def labels(self) -> dict[Path, ImageLabels]:
        """The current labels of every labelled image."""
        entries, labels = self._space.store.labelled()
        return {entry.image.address: labels[entry.id] for entry in entries}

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
        class_key: str | None = None,
        group_by: PathLike | None = None,
        every: float = 1.0,
        window: int | None = None,
        bands: Sequence[int | str] = (),
        new_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        ray: str | None = None,
    ) -> Added:
        """Add images, videos and mosaics, and any labels found with them. The files stay where they are."""
        from fieldpick.formats.registry import FORMATS
        from fieldpick.workflows.adding import Options, add
        from fieldpick.workflows.finding import existing

        check_choice("split", split, "pool", "val", "test")
        check_choice("format", format, *FORMATS)
        check_choice("meaning of empty", empty, "labelled", "unlabelled")
        way, cutting = None if group_by is None else str(group_by), sampling(every, window, bands)
        options = Options(split, labels, format, empty, class_key, way, cutting, many(new_classes), rename or {})
        with self._space.exclusive(), self._space.on(ray):
            return add(self._space, existing(many(paths), urls=True), options)

    def split(self, by: PathLike | None = None, *, val: float = 0.1, test: float = 0.1, seed: int = 0) -> Split:
        """Split all images anew, keeping groups whole and giving each class its share."""
        from fieldpick.workflows.splitting import split

        check_seed(seed)
        with self._space.exclusive():
            return split(self._space, None if by is None else str(by), val, test, seed)

    def edit_classes(
        self, *, rename: Mapping[str, str] | None = None, ignore: Sequence[str] = (), new_classes: Sequence[str] = ()
    ) -> dict[str, int]:
        """Rename, merge, ignore or add classes. Returns the objects of each class."""
        store = self._space.store
        if rename or ignore or new_classes:
            with self._space.exclusive(), store.actions.recorded("classes"):
                declare(store, many(new_classes), {})
                rename_classes(store, {**(rename or {}), **dict.fromkeys(many(ignore), IGNORE_LABEL)})
        return store.labels.object_counts()

    def skip(self, images: PathLike | Sequence[PathLike], *, restore: bool = False) -> int:
        """Keep images, folders or groups from being picked or trained on. Returns how many images that changed."""
        from fieldpick.workflows.selection import skip

        with self._space.exclusive():
            return skip(self._space, many(images), restore)

    def undo(self) -> Undone:
        """Take back the latest `add`, `collect`, `split`, `skip`, change of classes or answer on the page."""
        with self._space.exclusive():
            return Undone(*self._space.store.actions.undo())

    def pick(
        self,
        count: int,
        *,
        strategy: str = "auto",
        to: str = "labelme",
        url: str | None = None,
        labellers: Sequence[str] = (),
        within: PathLike | Sequence[PathLike] = (),
        like: PathLike | Sequence[PathLike] = (),
        split: str | None = None,
        seed: int = 0,
        model: object = None,
        rename: Mapping[str, str] | None = None,
        uncertainty: Uncertainty = _USUAL,
        ray: str | None = None,
    ) -> Batch:
        """Write a batch of the images most worth labelling, pre-labelled once there is a model.

        A `model` from elsewhere is used for this batch, and for later ones until the project's own beats it.
        """
        from fieldpick.workflows.examples import examples
        from fieldpick.workflows.picking import Request, adopt, pick

        check_seed(seed)
        check_choice("split", split, "pool", "val", "test")
        request = Request(
            count, strategy, to, split, seed, url, many(labellers), many(within), uncertainty, model, rename or {}
        )
        request = replace(request, like=examples(self._space, many(like)))
        request.check(self._space)
        with self._space.exclusive(), self._space.on(ray):
            batch = pick(self._space, replace(request, insist=model is not None), adopt(self._space, request))
        if batch.batch is None:
            raise InputError(
                f"No unlabelled {split or 'pool'} image is left to pick. "
                "`fieldpick add` more, or `fieldpick cancel` a batch."
            )
        return batch

    def audit(
        self,
        count: int = 20,
        *,
        to: str = "labelme",
        url: str | None = None,
        labellers: Sequence[str] = (),
        seed: int = 0,
    ) -> Batch:
        """Write a batch of the pool's images whose labels are most likely wrong or incomplete, with those labels."""
        from fieldpick.workflows.picking import Request

        check_seed(seed)
        request = Request(count, to=to, seed=seed, url=url, labellers=many(labellers))
        request.check(self._space)
        from fieldpick.report.audit import write_audit
        from fieldpick.workflows.auditing import audit

        with self._space.exclusive():
            batch, suspects = audit(self._space, request)
        if not (batch.batch and suspects):
            return batch
        write_audit(suspects, page := batch.batch / "audit.html", self.path.name)
        return replace(batch, page=page)

    def collect(
        self,
        path: PathLike | None = None,
        *,
        accept_unchanged: bool = False,
        new_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> Collected:
        """Take in what was changed or ticked in the batches' folders and on their servers, or in a copy at `path`."""
        from fieldpick.workflows.collecting import collect
        from fieldpick.workflows.finding import existing

        with self._space.exclusive():
            return collect(
                self._space, None if path is None else existing([path])[0], accept_unchanged, many(new_classes), rename
            )

    def cancel(self, batch: int | None = None) -> Cancelled:
        """Collect what is finished, and put the rest of one batch, or of all, back."""
        from fieldpick.workflows.collecting import cancel

        with self._space.exclusive():
            return cancel(self._space, batch)

    def train(
        self,
        *,
        model: str | None = None,
        minutes: float | None = None,
        seed: int = 0,
        recipe: Recipe = _PLAIN,
        start_from: PathLike | None = None,
    ) -> Training:
        """Train on every label in the pool, starting from the last model, or from another project's."""
        started = time.monotonic()
        check_training(minutes, seed)
        from fieldpick.workflows.training import Course, train

        course = Course(model, minutes, seed, recipe, Path(start_from).expanduser().resolve() if start_from else None)
        with self._space.exclusive():
            return train(self._space, course, started)

    def evaluate(
        self, split: str = "val", *, model: object = None, rename: Mapping[str, str] | None = None
    ) -> Evaluation | PixelEvaluation:
        """Score and time the latest model, or any other."""
        check_choice("split", split, "val", "test")
        from fieldpick.workflows.evaluating import evaluate, require_labels
        from fieldpick.workflows.opening import open_model

        require_labels(self._space, split)
        return evaluate(self._space, split, open_model(self._space, model, rename), timed=True)

    def next(
        self,
        count: int,
        *,
        strategy: str = "auto",
        to: str = "labelme",
        url: str | None = None,
        labellers: Sequence[str] = (),
        within: PathLike | Sequence[PathLike] = (),
        minutes: float | None = None,
        seed: int = 0,
        accept_unchanged: bool = False,
        new_classes: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        model: object = None,
        recipe: Recipe = _PLAIN,
        uncertainty: Uncertainty = _USUAL,
        ray: str | None = None,
    ) -> Batch:
        """One round: collect, train if there are new labels, evaluate, and pick.

        `model` is the kind to train, or a model from elsewhere to pick and pre-label with meanwhile.
        """
        from fieldpick.workflows.picking import Request
        from fieldpick.workflows.rounds import one_round

        check_training(minutes, seed)
        request = Request(
            count, strategy, to, None, seed, url, many(labellers), many(within), uncertainty, model, rename or {}
        )
        request.check(self._space)
        with self._space.exclusive(), self._space.on(ray):
            return one_round(self._space, request, minutes, recipe, accept_unchanged, many(new_classes))

    def predict(
        self,
        paths: PathLike | Sequence[PathLike],
        out: PathLike,
        *,
        to: str = "labelme",
        min_score: float | None = None,
        overlays: bool = False,
        model: object = None,
        rename: Mapping[str, str] | None = None,
        passes: int = _USUAL.passes,
        every: float = 1.0,
        window: int | None = None,
        bands: Sequence[int | str] = (),
        ray: str | None = None,
    ) -> Written:
        """Write the objects that the model finds in any images, with their certainties. A mosaic also gets GeoJSON."""
        from fieldpick.formats.registry import FORMATS
        from fieldpick.workflows.finding import existing

        check_share("lowest certainty to keep", min_score)
        if passes:
            Uncertainty(passes)
        check_choice("format", to, *FORMATS, "geojson")
        found, cutting = existing(many(paths), urls=True), sampling(every, window, bands)
        from fieldpick.workflows.opening import open_model
        from fieldpick.workflows.predicting import Wish, predict

        with self._space.on(ray):
            opened = open_model(self._space, model, rename)
            wish = Wish(FORMATS.get(to), opened.least(min_score), overlays, passes, cutting)
            return predict(self._space, opened, found, out, wish)

    def measure(
        self,
        paths: PathLike | Sequence[PathLike],
        out: PathLike,
        *,
        per: str = "image",
        part: str | None = None,
        whole: str | None = None,
        rest: str | None = None,
        labels: bool = False,
        model: object = None,
        rename: Mapping[str, str] | None = None,
        min_score: float | None = None,
        scale: str | None = None,
        plots: PathLike | None = None,
        join: PathLike | None = None,
        by: Sequence[str] = (),
        trait: str | None = None,
        sides: bool = False,
        equal: float = 0.05,
        level: float = 0.9,
        doubtful: int = 0,
        to: str = "labelme",
        overlays: bool = False,
        every: float = 1.0,
        window: int | None = None,
        bands: Sequence[int | str] = (),
    ) -> Measured:
        """Write a table of traits to a CSV file, or all three to a folder or zip. No `paths` means all images."""
        from fieldpick.formats.registry import FORMATS
        from fieldpick.report.traits import traits_page
        from fieldpick.workflows.finding import existing
        from fieldpick.workflows.measuring import TABLES, Wish, pair_of
        from fieldpick.workflows.measuring.measuring import measure
        from fieldpick.workflows.measuring.siting import parse_scale

        check_choice("table", per, *TABLES)
        check_choice("labelling tool", to, *FORMATS)
        shares = {"lowest certainty to keep": min_score, "tolerance for equal": equal}
        for name, share in shares.items():
            check_share(name, share)
        wish = Wish(
            per=per,
            pair=pair_of(part, whole, rest),
            labels=labels,
            model=model,
            rename=rename or {},
            min_score=min_score,
            scale=None if scale is None else parse_scale(scale),
            plots=None if plots is None else existing([plots])[0],
            join=None if join is None else existing([join])[0],
            by=many(by),
            trait=trait,
            sides=sides,
            equal=equal,
            level=level,
            doubtful=doubtful,
            to=to,
            overlays=overlays,
            sampling=sampling(every, window, bands),
        )
        found, file = existing(many(paths), urls=True), Path(out).expanduser().absolute()
        with self._space.on(None):
            return measure(self._space, found, file, wish, lambda findings: traits_page(findings, self.path.name))

    def adapt(
        self,
        paths: PathLike | Sequence[PathLike] = (),
        *,
        negatives: PathLike | Sequence[PathLike] = (),
        positives: PathLike | Sequence[PathLike] = (),
        model: object = None,
        rename: Mapping[str, str] | None = None,
        replay: bool = True,
        all_empty: bool = False,
        recall: float | None = None,
        force: bool = False,
        pick: int = 0,
        to: str = "labelme",
        export: PathLike | None = None,
        format: str = "yolo",
        minutes: float | None = None,
        seed: int = 0,
    ) -> Adapted:
        """Move the model to the new field at these paths. It takes over only if it does no worse."""
        from fieldpick.formats.registry import FORMATS
        from fieldpick.workflows.adapting import Wish
        from fieldpick.workflows.finding import existing

        check_training(minutes, seed)
        check_choice("labelling tool", to, *FORMATS)
        check_choice("format", format, *FORMATS)
        new, empty, labelled = (existing(many(one), urls=True) for one in (paths, negatives, positives))
        dest = None if export is None else Path(export)
        wish = Wish(
            new,
            empty,
            labelled,
            model,
            rename or {},
            replay,
            all_empty,
            recall,
            force,
            pick,
            to,
            dest,
            format,
            minutes,
            seed,
        )
        wish.check(self._space.settings.task)
        from fieldpick.report.adaptation import adaptation_page
        from fieldpick.workflows.adapting.adapting import adapt

        with self._space.exclusive(), self._space.on(None):
            return adapt(self._space, wish, lambda findings: adaptation_page(findings, self.path.name))

    def models(self) -> list[Kept]:
        """Every model that the project has had. The last is in use."""
        return history(self._space)

    def restore(self, which: int | PathLike) -> Kept:
        """Put an earlier model, by its number or its file, in use again."""
        with self._space.exclusive():
            return restore(self._space, which)

    def stability(
        self, images: int = 20, *, model: object = None, uncertainty: Uncertainty = _USUAL, seed: int = 0
    ) -> Stability:
        """Check, on a draw of `images`, how many passes with dropout give a stable certainty."""
        check_seed(seed)
        if images < 3:
            raise InputError(f"Cannot rank {images} images. Ask for 3 or more.")
        from fieldpick.workflows.stability import stability

        return stability(self._space, images, model, uncertainty, seed)

    def simulate(
        self,
        strategies: Sequence[str] = ("auto", "random"),
        sizes: Sequence[int] = (20, 40, 80),
        repeats: int = 3,
        *,
        model: str | None = None,
        steps: int | None = None,
        plain: bool = False,
        afresh: bool = False,
        sweep: Mapping[str, Sequence[object]] | None = None,
        seed: int = 0,
        jobs: int | None = None,
        out: PathLike | None = None,
        recipe: Recipe = _PLAIN,
        uncertainty: Uncertainty = _USUAL,
        ray: str | None = None,
    ) -> Simulation:
        """Replay the loop on the labelled pool, and measure how many labels each strategy saves against random."""
        from fieldpick.report.simulation import write_simulation
        from fieldpick.workflows.simulation import plan

        check_seed(seed)
        if jobs is not None and jobs < 1:
            raise InputError(f"Cannot work with {jobs} jobs. Give 1 or more.")
        arms = plan.arms(dict.fromkeys(many(strategies)), sweep or {}, recipe, uncertainty, plain)
        wanted = plan.Plan(arms, sizes, plan.seeds(seed, repeats), model, steps, afresh)
        from fieldpick.workflows.simulation.simulating import simulate

        folder = Path(out).expanduser().resolve() if out else self.path / "simulation"
        with self._space.on(ray):
            result = simulate(self._space, wanted, folder, jobs)
        write_simulation(result, self.path.name)
        return result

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
