"""How far a training has come: by the clock for a person who waits, by steps for a result that repeats."""

import time
from collections.abc import Callable

from fieldpick.images.views import Reader
from fieldpick.models import Lesson
from fieldpick.models.lesson import enriched

_VIEWS_SHARE = 0.25  # of the time, for encoding turned and recoloured views
_VIEWS_PER_STEP, _VARIANTS = 0.5, 4  # about what that time encodes; and at most so many for each plain view
_SAVE_EVERY = 30.0


def working_time() -> float:
    """A clock that slows while other programs have the cores, so that a training which gives way loses no steps."""
    return 0.85 * time.thread_time() + 0.15 * time.monotonic()


class Steps:
    """Nothing here depends on the clock, or on what is cached."""

    def __init__(self, total: int, show: Callable[[float], None]) -> None:
        self._total, self._show = total, show

    def enrich(self, lesson: Lesson, reader: Reader) -> Lesson:
        most = min(round(self._total * _VIEWS_PER_STEP), _VARIANTS * len(lesson.views))
        return enriched(lesson, reader, lambda: False, lambda: None, most)

    def reached(self, steps: int) -> float:
        self._show(steps)
        return steps / self._total

    def keep(self) -> None:
        """Half a training would not repeat, so it starts again."""


class Clock:
    def __init__(
        self,
        now: Callable[[], float],
        start: float,
        seconds: float,
        passed: float,
        show: Callable[[float], None],
        save: Callable[[float], None],
    ) -> None:
        """`passed` is the share that a stopped training had done; `seconds` from `start` are for the rest."""
        self._start, self._seconds, self._passed, self._show, self._save = start, seconds, passed, show, save
        self._now = now
        self._first = self._saved = now()

    def enrich(self, lesson: Lesson, reader: Reader) -> Lesson:
        deadline = self._now() + self._seconds * _VIEWS_SHARE
        lesson = enriched(lesson, reader, lambda: self._now() > deadline, self._tick)
        self._first = self._saved = self._now()
        return lesson

    def reached(self, steps: int) -> float:
        self._tick()
        if self._now() - self._saved > _SAVE_EVERY:
            self.keep()
        return self._share() if steps else self._passed

    def keep(self) -> None:
        self._saved = self._now()
        self._save(self._share())

    def _share(self) -> float:
        length = max(self._start + self._seconds - self._first, 1e-3)
        return self._passed + (1 - self._passed) * (self._now() - self._first) / length

    def _tick(self) -> None:
        self._show(self._now() - self._start)
