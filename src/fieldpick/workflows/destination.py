"""A folder that results go into. It may hold someone's labels, so nothing else's files are overwritten."""

import hashlib
import os
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.files import write_whole

_LEDGER = ".fieldpick-written"


class Destination:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if self.folder.is_file():
            raise InputError(f"{self.folder}: this is a file. Name a folder to write into.")
        self.written: set[str] = set()
        ledger = self.folder / _LEDGER
        self._ours = set(ledger.read_text().split()) if ledger.exists() else set()

    def write(self, name: str, content: bytes | str) -> None:
        path, content = self.folder / name, content.encode() if isinstance(content, str) else content
        digest = _digest(name, content)
        self.written.add(name)
        if path.exists():
            there = _digest(name, path.read_bytes())
            if there == digest:
                return
            if there not in self._ours:
                raise InputError(
                    f"{path}: exists, and has work in it that fieldpick did not write. Name another folder."
                )
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / _LEDGER).open("a") as ledger:
            ledger.write(f"{digest}\n")
        write_whole(path, content)

    def withdraw(self, name: str) -> None:
        """Remove a file that an earlier run wrote and this one did not, unless someone has edited it."""
        path = self.folder / name
        if name not in self.written and path.is_file() and _digest(name, path.read_bytes()) in self._ours:
            path.unlink()

    def link(self, name: str, image: Path) -> str:
        """How a label file written as `name` refers to an image that stays where it is."""
        if image.drive != self.folder.drive:
            return image.as_posix()
        return Path(
            os.path.relpath(image.parent.resolve() / image.name, (self.folder / name).parent.resolve())
        ).as_posix()


def _digest(name: str, content: bytes) -> str:
    return hashlib.sha256(os.fsencode(name) + content).hexdigest()[:24]
