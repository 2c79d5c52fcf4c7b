"""A second process for slow jobs. It gives way to the page, and ends with it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import loky
import psutil

from fieldpick.errors import InputError
from fieldpick.progress import Progress
from fieldpick.workflows.crew import MAY_GROW
from fieldpick.workflows.workspace import Workspace

_REPORT_EVERY = 0.25
_NO_SPINNING = {"OMP_WAIT_POLICY": "passive"}  # a thread that waits for one without a core would burn its own


class Worker:
    def __init__(self, root: Path) -> None:
        self.doing: tuple[str, float] | None = None  # a title, and the share that is done
        self._root = root
        self._executor: Any = None

    def run[R](self, title: str, job: Callable[..., R], *arguments: object) -> R:
        """`job` gets a workspace and the `arguments`."""
        if self._executor is None:
            self._reports, sender = loky.backend.get_context().Pipe(duplex=False)
            self._executor = loky.ProcessPoolExecutor(
                1, initializer=_settle_in, initargs=(os.getpid(), sender), env=_NO_SPINNING | MAY_GROW
            )
        self.doing, executor = (title, 0.0), self._executor
        try:
            future = executor.submit(_run, self._root, job, *arguments)
            while wait([future], _REPORT_EVERY / 2).not_done or self._reports.poll():
                while self._reports.poll():
                    self.doing = self._reports.recv()
            return future.result()
        except (BrokenExecutor, loky.process_executor.ShutdownExecutorError, EOFError) as error:
            self.stop()
            raise InputError(f"{title} was stopped before it ended. No label is lost.") from error
        finally:
            self.doing = None

    def stop(self) -> None:
        """End the job at hand. The next one starts a new process."""
        executor, self._executor = self._executor, None
        if executor:
            executor.shutdown(kill_workers=True)


class _Reporter(Progress):
    pipe: Any = None

    @contextmanager
    def task(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        last = 0.0

        def reach(done: float) -> None:
            nonlocal last
            if time.monotonic() - last > _REPORT_EVERY:
                last = time.monotonic()
                self.pipe.send((title, min(done / max(total, 1e-9), 1)))

        reach(0)
        yield reach


def _settle_in(parent: int, pipe: Any) -> None:
    def follow() -> None:
        while psutil.pid_exists(parent) and os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    _Reporter.pipe = pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS if sys.platform == "win32" else 19)
    if sys.platform == "linux":  # a click then takes the core at once, not at the end of a time slice
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    threading.Thread(target=follow, daemon=True).start()


def _run[R](root: Path, job: Callable[..., R], *arguments: object) -> R:
    space = Workspace(root, _Reporter())
    with closing(space.store):
        return job(space, *arguments)
