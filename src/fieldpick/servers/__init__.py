"""Labelling servers. A client keeps no state: it finds its work on the server by title, so any call can be repeated."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from fieldpick.formats import Record


class Server(Protocol):
    """Made from a URL. Its token comes from the environment. Every failure is an `InputError` without the token."""

    def check(self) -> None:
        """Fail now if the server cannot be reached, or refuses the token."""

    def send(self, title: str, records: Sequence[Record], images: Sequence[Path], classes: Sequence[str]) -> str:
        """Make the project or task, or finish making it, and return the address at which a person labels it.

        `images` are the records' files, in the same order. Nothing is duplicated, and no person's work is replaced.
        """

    def fetch(self, title: str, notes: list[str]) -> list[Record]:
        """The images that people have finished (`reviewed`) or skipped, under the names that they were sent with."""
