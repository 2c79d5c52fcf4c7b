"""Progress on standard error, and results on standard output."""

import json
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import click

from fieldpick.progress import Progress
from fieldpick.project import Project

_LOG_EVERY = 15.0  # seconds between lines, where there is no terminal to draw a bar on


class TerminalProgress(Progress):
    @contextmanager
    def task(self, title: str, total: float) -> Iterator[Callable[[float], None]]:
        if not sys.stderr.isatty():
            yield self._logger(title, total)
            return
        from rich.console import Console
        from rich.progress import Progress as Bars

        with Bars(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4) as bars:
            bar = bars.add_task(title, total=total)
            yield lambda done: bars.update(bar, completed=done)

    def say(self, message: str) -> None:
        print(message, file=sys.stderr)

    def _logger(self, title: str, total: float) -> Callable[[float], None]:
        last = time.monotonic()

        def reach(done: float) -> None:
            nonlocal last
            if time.monotonic() - last > _LOG_EVERY:
                last = time.monotonic()
                self.say(f"{title}: {min(done / total, 1):.0%}")

        return reach


@dataclass
class Call:
    """What holds for every command."""

    as_json: bool
    folder: str | None = None

    @property
    def command(self) -> str:
        """How the user's next command has to begin."""
        return f"fieldpick -C {shlex.quote(self.folder)}" if self.folder else "fieldpick"

    def project(self) -> Project:
        return Project(self.folder or ".", progress=TerminalProgress())

    def show(self, result: Any, lines: Iterable[str]) -> None:
        if self.as_json:
            click.echo(json.dumps(result if isinstance(result, dict) else asdict(result), default=str))
        else:
            click.echo(printable(lines))


def printable(lines: Iterable[str]) -> str:
    """File and class names are the user's text: control codes in them must not reach the terminal."""
    return "\n".join("".join(letter if letter.isprintable() else "?" for letter in line) for line in lines)
