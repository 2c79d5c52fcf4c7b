"""A folder or zip that results go into. It may hold someone's labels, so nothing else's files are overwritten."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.files import write_whole
from fieldpick.workflows import archives

_LEDGER = ".fieldpick-written"
_SPLITS = ("train", "val", "test", "gap")


class Destination:
    def __init__(self, folder: Path, path: Path) -> None:
        """Files go into `folder`; the user gets them at `path`."""
        self.folder, self.path = folder, path
        self._written: set[str] = set()
        ledger = folder / _LEDGER
        self._ours = set(ledger.read_text().split()) if ledger.exists() else set()

    def write(self, name: str, content: bytes | str) -> None:
        path, content = self.folder / name, content.encode() if isinstance(content, str) else content
        digest = _digest(name, content)
        self._written.add(name)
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

    def withdraw_from_other_splits(self) -> None:
        """An image whose split has changed since an earlier export must not stay in both. Edited files do stay."""
        for name in self._written if self._ours else ():
            parts = name.split("/")
            at = next((at for at, part in enumerate(parts[:-1]) if part in _SPLITS), None)
            for split in (*_SPLITS, "", "ds") if at is not None else ():
                other = "/".join(filter(None, (split if index == at else part for index, part in enumerate(parts))))
                path = self.folder / other
                if other not in self._written and path.is_file() and _digest(other, path.read_bytes()) in self._ours:
                    path.unlink()

    def link(self, name: str, image: Path) -> str:
        """How a label file written as `name` refers to an image that stays where it is."""
        if image.drive != self.folder.drive or self.folder != self.path:
            return image.as_posix()
        return Path(
            os.path.relpath(image.parent.resolve() / image.name, (self.folder / name).parent.resolve())
        ).as_posix()


@contextmanager
def destination(place: str | Path) -> Iterator[Destination]:
    path = Path(place).expanduser().absolute()
    if path.is_file():
        raise InputError(f"{path}: this file exists. Name a folder, or a new zip.")
    if not archives.is_zip(path):
        yield Destination(path, path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        yield Destination(Path(folder), path)
        archives.pack(Path(folder), path)


def _digest(name: str, content: bytes) -> str:
    return hashlib.sha256(os.fsencode(name) + content).hexdigest()[:24]
