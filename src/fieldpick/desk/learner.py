"""What the worker does next: keep images waiting, train when there is enough to learn, and what was asked for."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from fieldpick.desk import coaching, jobs
from fieldpick.desk.worker import Worker
from fieldpick.errors import BusyError, FieldpickError
from fieldpick.progress import SILENT
from fieldpick.store import Store
from fieldpick.workflows.workspace import UNASKED, Workspace

_BATCH, _LOW = 12, 8  # images for each labeller
_FEWEST_NEW, _GROWTH = 6, 0.15  # labelled images, and their share of those before, that are worth a training
_COACHING = "Learning your outlines"
_RETRY = 30.0  # seconds after a job that failed, or found nothing


class Learner:
    def __init__(
        self, root: Path, minutes: float | None, labellers: Callable[[], int], clicks_outline: Callable[[], bool]
    ) -> None:
        self.worker = Worker(root)
        self.problem: str | None = None  # why the last job failed
        self._root, self._minutes, self._labellers, self._clicks_outline = root, minutes, labellers, clicks_outline
        self._asked: dict[str, tuple[Future[Any], Callable[[], Any]]] = {}
        self._waiting: list[str] = []
        self._not_before: dict[str, float] = {}
        self._by_itself = self._closed = False
        self._last = ""  # the title of the last job that nobody asked for
        self._wake, self._lock = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def start(self) -> None:
        """From now on, pick and train unasked."""
        self._by_itself = True
        self.nudge()

    def nudge(self) -> None:
        self._wake.set()

    def ask(self, title: str, job: Callable[..., Any], *arguments: object) -> Future[Any]:
        """Run a job after the one at hand. While one of this title is under way, that one stands for it."""
        with self._lock:
            if title not in self._asked or self._asked[title][0].done():
                self._asked[title] = Future(), partial(self.worker.run, title, job, *arguments)
                self._waiting.append(title)
            self.nudge()
            return self._asked[title][0]

    def train(self) -> Future[None]:
        return self.ask("Training", jobs.learn, self._minutes)

    def close(self) -> None:
        self._closed = True
        self.nudge()
        while self._thread.is_alive():
            self.worker.stop()
            self._thread.join(0.1)

    def _work(self) -> None:
        space = Workspace(self._root, SILENT)
        with closing(space.store):
            while not self._closed:
                self._wake.clear()
                if self._waiting:
                    future, job = self._asked[title := self._waiting.pop(0)]
                    try:
                        future.set_result(job())
                        self.problem = None
                    except Exception as error:
                        future.set_exception(error)
                        if title == "Training":  # the page waits for the others, and shows their faults in place
                            self.problem = str(error)
                elif not (self._by_itself and self._unasked(space)):
                    self._wake.wait(1)
        for title in self._waiting:
            self._asked[title][0].cancel()

    def _unasked(self, space: Workspace) -> bool:
        """Returns whether there was anything to do."""
        title = ""
        try:
            title, *job = self._due(space) or [""]
            self._last = title
            if title:
                if self.worker.run(title, *job) == 0:  # the picker found nothing
                    self._not_before[title] = time.monotonic() + _RETRY
                self.problem = None
        except Exception as error:  # labelling goes on, whatever became of the model
            if not isinstance(error, FieldpickError | OSError):
                logging.getLogger(__name__).exception("%s failed", title)
            self.problem = str(error)
            self._not_before[title] = time.monotonic() + (2 if isinstance(error, BusyError) else _RETRY)
        return bool(title)

    def _due(self, space: Workspace) -> tuple[Any, ...] | None:
        """A title, its job and that job's arguments."""
        store, people = space.store, max(1, self._labellers())
        counts, queue = store.images.counts(), len(store.batches.queue())
        left = sum(counts.get((split, "unlabelled"), 0) for split in ("pool", "val"))
        train = self._may("Training") and _worth_training(store, counts, finished=not left and not queue)
        # The queue has to last through a training, but quick labellers must not put that off for ever.
        if left and queue < _LOW * people and self._may("Picking") and not (train and self._last == "Picking"):
            return "Picking", jobs.top_up, _BATCH * people
        if train:
            return "Training", jobs.learn, self._minutes
        if self._clicks_outline() and self._may(_COACHING) and coaching.due(space):
            return _COACHING, coaching.coach
        return None

    def _may(self, title: str) -> bool:
        return time.monotonic() >= self._not_before.get(title, 0)


def _worth_training(store: Store, counts: dict[tuple[str, str], int], finished: bool) -> bool:
    last = store.rounds.last()
    before = last.images if last else 0
    grown = counts.get(("pool", "labelled"), 0) - before >= max(_FEWEST_NEW, _GROWTH * before)
    return (grown or finished) and not store.fact(UNASKED) and store.has_new_labels()
