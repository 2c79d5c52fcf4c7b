"""File habits shared by every layer."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePath, PurePosixPath

from fieldpick.urls import Url

PROJECT_FILE = "fieldpick.toml"
DRAWN_ON = ".fieldpick-overlays"  # marks a folder of pictures that must not be taken for the photos
UNREVIEWED = ".fieldpick-unreviewed"  # marks a folder in which a blank label file is nobody's word
_CONTROL = re.compile("[\x00-\x1f]")


def write_whole(path: Path, content: bytes | str, *, shared: bool = False) -> None:
    """Write so that a kill leaves the old file or the new one. If `shared`, others may be writing it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}{os.urandom(4 * shared).hex()}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


def walk(root: Path) -> Iterator[Path]:
    """The files at or below `root` in a fixed order, without hidden ones or other projects' own files."""
    if isinstance(root, Url):
        yield from root.files()
        return
    if not root.is_dir():
        yield root
        return
    seen: set[str] = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen or (DRAWN_ON in names and seen):  # a link that leads back, or our own overlays
            folders.clear()
            continue
        seen.add(real)
        passed_over = {"__MACOSX", *(("batches", "cache", "models", "imports") if PROJECT_FILE in names else ())}
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in passed_over)
        parent = Path(folder)
        yield from (parent / name for name in sorted(names) if name[0] != ".")


class Namer:
    """Numbers paths where needed for each to have a label file of its own, whatever the letter case."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def distinct(self, path: PurePath) -> PurePosixPath:
        name = PurePosixPath(path.as_posix())
        key = str(name.with_suffix("")).casefold()
        while (own := str(name.with_suffix("")).casefold()) in self._repeats:
            self._repeats[key] += 1
            name = name.with_stem(f"{path.stem}-{self._repeats[key]}")
        self._repeats[own] = 1
        return name


def tidy(text: str) -> str:
    """A name as it looks: composed accents, plain single spaces, and no control codes."""
    return " ".join(_CONTROL.sub(" ", unicodedata.normalize("NFC", text)).split())


def read_text(path: Path) -> str:
    """As editors and spreadsheets save it."""
    with path.open("rb", buffering=0) as file:
        content = file.readall()
    if content.isascii() and b"\0" not in content:
        return content.decode()
    from charset_normalizer import from_bytes

    return str(from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or "").lstrip(
        "\ufeff"
    )


def spreadsheet_text(text: str) -> str:
    """For a cell of a CSV file, where a spreadsheet would run what looks like a formula."""
    return "'" * text.startswith(tuple("=+-@\t\r")) + text
