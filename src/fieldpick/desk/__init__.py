"""Labelling one image after another while the model learns. The page is a front end to this."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Self

from fieldpick.arguments import check_choice, check_training
from fieldpick.desk import jobs, pictures
from fieldpick.desk.assistant import Assistant, window_for
from fieldpick.desk.clicking import clicked
from fieldpick.desk.grid import Grid, Tile, Tiles
from fieldpick.desk.handing import Handing
from fieldpick.desk.jobs import Download
from fieldpick.desk.learner import Learner
from fieldpick.desk.masking import Prompt
from fieldpick.desk.overview import Overview, overview
from fieldpick.desk.settling import claimed
from fieldpick.desk.sheets import Sheet, Sheets
from fieldpick.errors import InputError
from fieldpick.files import PROJECT_FILE
from fieldpick.formats.registry import FORMATS
from fieldpick.images import ImageRef
from fieldpick.labels import Annotation, ImageLabels
from fieldpick.labels.editing import Change, Editor
from fieldpick.progress import SILENT
from fieldpick.project import Project
from fieldpick.workflows.classes import declare
from fieldpick.workflows.workspace import UNASKED, Workspace

__all__ = ["Activity", "Desk", "Download", "Overview", "Prompt", "Sheet", "Tile", "Tiles"]


@dataclass(frozen=True)
class Activity:
    name: str
    key: str  # tells this project from any other
    task: str
    classes: list[str]
    unasked: bool  # `set_up` has yet to be called
    labelled: int
    waiting: int  # picked, and on the page
    left: int  # not picked yet
    rounds: int
    doing: str | None  # what the second process is at
    share: float
    problem: str | None  # why its last job failed
    sam: str  # loading, ready or missing
    sam_problem: str | None


class Desk:
    """Its methods may be called from many threads. A project has one open desk at a time."""

    def __init__(self, project: Project, *, minutes: float | None = None) -> None:
        """`minutes` is the time of each training."""
        check_training(minutes, 0)
        self._claim = claimed(project.path)
        self._space, self._lock = Workspace(project.path, SILENT), threading.RLock()
        self._store = self._space.store
        self._sheets, self._handing = Sheets(self._store), Handing(self._space)
        self._assistant = Assistant(self._space)
        self._learner = Learner(project.path, minutes, self._labellers, self._clicks_outline)
        self._grid = Grid(self._store, self._sheets, self._learner)

    def start(self) -> Self:
        """Load SAM, and from now on pick and train in a second process whenever that is due."""
        self._assistant.start()
        self._learner.start()
        return self

    def activity(self, labeller: str | None = None, open: int | None = None) -> Activity:
        """A labeller who calls neither this nor `next` for three minutes gives up the images held."""
        with self._lock:
            store, counts = self._store, self._store.images.counts()
            if labeller is not None:
                self._handing.touch(labeller, open)
            doing, share = self._learner.worker.doing or (None, 0.0)
            return Activity(
                *(self._space.root.name, store.fact("key"), self._space.settings.task, store.labels.classes()),
                unasked=bool(store.fact(UNASKED)) or not store.labels.classes(),
                labelled=sum(count for (_, state), count in counts.items() if state == "labelled"),
                waiting=len(store.batches.queue()),
                left=sum(counts.get((split, "unlabelled"), 0) for split in ("pool", "val")),
                rounds=len(store.rounds.all()),
                doing=doing,
                share=share,
                problem=self._learner.problem,
                sam=self._assistant.state,
                sam_problem=self._assistant.problem,
            )

    def set_up(self, classes: Sequence[str], task: str | None = None) -> None:
        """Add classes. The task can be chosen until a model has been trained."""
        with self._lock, self._store.actions.recorded("add classes"):
            space = self._space
            declare(self._store, classes, {})
            if not self._store.labels.classes():
                raise InputError("Name at least one class, such as crop or weed.")
            if task not in (None, space.settings.task):
                if self._store.rounds.last():
                    raise InputError(f"A model has been trained for {space.settings.task}. Make another project.")
                space.settings = replace(space.settings, task=str(task))
                space.settings.write(space.root / PROJECT_FILE)
            self._store.set_fact(UNASKED, None)

    def next(self, labeller: str = "me", *, or_random: bool = False) -> list[Sheet]:
        """The labeller's image, and up to two that will follow it. Nobody else is handed these meanwhile.

        The list is empty while the picker has none ready, unless one may be drawn at random.
        """
        with self._lock:
            ids = self._handing.next(labeller, or_random=or_random)
            self._assistant.prepare([(image, window_for(image)) for image in map(self._image, ids)])
            return [self._sheets.get(id) for id in ids]

    def open(self, id: int, labeller: str = "me") -> Sheet:
        """Any image of the project, also one that is labelled."""
        with self._lock:
            sheet = self._sheets.get(id)
            self._handing.open(labeller, id)
            self.prepare(id)
            return sheet

    def leave(self, labeller: str = "me") -> None:
        with self._lock:
            self._handing.leave(labeller)

    def save(self, id: int, revision: str, objects: Sequence[Annotation], labeller: str = "me") -> str:
        """Keep a draft, and return the new revision. An old `revision` raises `StaleError`, here and below."""
        with self._lock:
            return self._sheets.save(id, revision, objects, labeller)

    def accept(self, id: int, revision: str, objects: Sequence[Annotation], seconds: float = 0) -> None:
        """Make these the image's labels. With none, it is labelled as empty."""
        with self._lock:
            self._sheets.accept(id, revision, objects, seconds)
        self._learner.nudge()

    def skip(self, id: int, revision: str, seconds: float = 0) -> None:
        """Keep the image from being picked or learnt from. One that is labelled is left as it was."""
        with self._lock:
            self._sheets.skip(id, revision, seconds)
        self._learner.nudge()

    def picture(self, id: int, window: pictures.Edges | None = None, side: int = 2048) -> bytes:
        """An upright JPEG of the image or of a window, with at most `side` pixels along its longer side."""
        if not 1 <= side <= pictures.LARGEST_SIDE:
            raise InputError(f"A picture's side is from 1 to {pictures.LARGEST_SIDE} pixels, not {side}.")
        image = self._image(id)
        return pictures.jpeg(pictures.cut(image, window or (0, 0, image.width, image.height), side))

    def prepare(self, id: int, view: Sequence[float] | None = None) -> None:
        """Have SAM look ahead at what is on screen."""
        image = self._image(id)
        self._assistant.prepare([(image, window_for(image, view))])

    def editor(self, id: int, objects: Sequence[Annotation]) -> Editor:
        """The brush, eraser, merge and split on these objects."""
        image = self._image(id)
        return Editor(ImageLabels(image.width, image.height, tuple(objects)), self._space.settings.task)

    def click(self, id: int, objects: Sequence[Annotation], prompt: Prompt) -> Change:
        """What SAM makes of the prompt. Nothing is saved."""
        with self._lock:
            hints, first = self._sheets.get(id).hints, next(iter(self._store.labels.classes()), None)
        if first is None:
            raise InputError("The project has no class yet. Name one with `set_up`.")
        prompt = replace(prompt, otherwise=prompt.otherwise or first)
        return clicked(self._assistant, self._image(id), self.editor(id, objects), hints, prompt)

    def grid(self, label: str | None = None, *, like: str | None = None, unconfirmed: bool = False) -> Tiles:
        with self._lock:
            return self._grid.tiles(label, like, unconfirmed)

    def suspects(self, *, again: bool = False) -> Tiles:
        with self._lock:
            return self._grid.suspects(again)

    def review(self, keys: Sequence[str], label: str | None = None, *, delete: bool = False) -> None:
        """Confirm the objects of these tiles, give them another class, or delete them."""
        with self._lock:
            self._grid.settle(keys, label, delete)

    def overview(self) -> Overview:
        with self._lock:
            return overview(self._space)

    def pick(self, count: int) -> Future[int]:
        """Have more images wait on the page. This and the next two run in the second process."""
        return self._learner.ask("Picking", jobs.top_up, count)

    def train(self) -> Future[None]:
        return self._learner.train()

    def download(self, kind: str, format: str = "coco") -> Future[Download]:
        """Write `predictions` for all images, the `labels` or the `report` into the project's downloads folder."""
        check_choice("download", kind, *jobs.DOWNLOADS)
        check_choice("format", format, *FORMATS)
        return self._learner.ask(
            "Writing the report" if kind == "report" else f"Writing the {kind} as {format}", jobs.download, kind, format
        )

    def measure(self, **given: Any) -> Future[Download]:
        """The tables of all the project's images, in a zip. It takes the options of `Project.measure`."""
        words = ", ".join(f"{name} {value}" for name, value in given.items() if value)
        return self._learner.ask(f"Measuring ({words})" if words else "Measuring", jobs.measure, given)

    def interrupt(self) -> None:
        """Stop what the second process is at."""
        self._learner.worker.stop()

    def close(self) -> None:
        self._learner.close()
        self._assistant.close()
        with self._lock:
            self._store.close()
        self._claim.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _image(self, id: int) -> ImageRef:
        with self._lock:
            return self._sheets.entry(id).image

    def _clicks_outline(self) -> bool:
        return self._assistant.state == "ready" and self._space.settings.task == "instance"

    def _labellers(self) -> int:
        with self._lock:
            return len(self._handing.labellers)
