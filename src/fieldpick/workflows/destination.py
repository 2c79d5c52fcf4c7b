"""A folder or zip that results go into. It may hold someone's labels, so nothing else's files are overwritten."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.files import UNREVIEWED, walk, write_whole
from fieldpick.workflows import archives

_LEDGER = ".fieldpick-written"


class Destination:
    def __init__(self, folder: Path, path: Path, owner: str) -> None:
        """Files go into `folder`; the user gets them at `path`. Only the same `owner` may replace them."""
        self.folder, self.path, self._owner = folder, path, owner
        self._written: set[str] = set()
        ledger = folder / _LEDGER
        self._ours = set(ledger.read_text().split()) if ledger.exists() else set()

    def write(self, name: str, content: bytes | str) -> None:
        path, content = self.folder / name, content.encode() if isinstance(content, str) else content
        digest = self._digest(name, content)
        self._written.add(name)
        if path.exists():
            there = self._digest(name, path.read_bytes())
            if there == digest:
                return
            if there not in self._ours and path.stat().st_size:
                raise _taken(path)
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / _LEDGER).open("a") as ledger:
            ledger.write(f"{digest}\n")
        write_whole(path, content)

    def require_free(self, name: str) -> None:
        """Refuse before the work what `write` would refuse after it."""
        if (
            (path := self.folder / name).exists()
            and path.stat().st_size
            and (path.is_dir() or not self.as_written(path))
        ):
            raise _taken(path)

    def withdraw_the_rest(self, keep: Callable[[Path], bool]) -> None:
        """Remove what the same owner wrote before and has not written now. Edited files stay."""
        for path in list(walk(self.folder)) if self._ours else ():
            if (
                path.relative_to(self.folder).as_posix() not in self._written
                and not keep(path)
                and self.as_written(path)
            ):
                path.unlink()

    def as_written(self, path: Path) -> bool:
        """Whether the owner wrote this file, and nobody has changed it."""
        name = path.relative_to(self.folder).as_posix()
        return bool(self._ours) and self._digest(name, path.read_bytes()) in self._ours

    def _digest(self, name: str, content: bytes) -> str:
        return hashlib.sha256(os.fsencode(self._owner + name) + content).hexdigest()[:24]

    def link(self, name: str, image: Path) -> str:
        """How a label file written as `name` refers to an image that stays where it is."""
        if image.drive != self.folder.drive or self.folder != self.path:
            return image.as_posix()
        return Path(
            os.path.relpath(image.parent.resolve() / image.name, (self.folder / name).parent.resolve())
        ).as_posix()


def _taken(path: Path) -> InputError:
    return InputError(f"{path}: exists, and was edited or came from elsewhere. Name another folder or file.")


@contextmanager
def destination(place: str | Path, owner: str = "") -> Iterator[Destination]:
    path = Path(place).expanduser().absolute()
    if path.is_file():
        raise InputError(f"{path}: this file exists. Name a folder, or a new zip.")
    if not archives.is_zip(path):
        yield Destination(path, path, owner)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        yield Destination(Path(folder), path, owner)
        if not Path(folder, UNREVIEWED).exists():  # there, it tells a model's guesses from corrected ones
            Path(folder, _LEDGER).unlink(missing_ok=True)
        archives.pack(Path(folder), path)
