"""File habits shared by every layer."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath, PurePosixPath

PROJECT_FILE = "fieldpick.toml"


def write_whole(path: Path, content: bytes | str) -> None:
    """Write so that a kill leaves the old file or the new one, never half of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


def walk(root: Path) -> Iterator[Path]:
    """The files at or below `root` in a fixed order, without hidden ones or other projects' own files."""
    if not root.is_dir():
        yield root
        return
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(real)
        passed_over = {"__MACOSX", *(("batches", "cache", "models") if PROJECT_FILE in names else ())}
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in passed_over)
        yield from (Path(folder, name) for name in sorted(names) if name[0] != ".")


def distinct_names(paths: Iterable[PurePath]) -> list[PurePosixPath]:
    """The paths, numbered where needed for each to have a label file of its own, whatever the letter case."""
    taken: set[str] = set()
    repeats: dict[str, int] = {}
    names = []
    for path in paths:
        name = PurePosixPath(path.as_posix())
        key = str(name.with_suffix("")).casefold()
        while (own := str(name.with_suffix("")).casefold()) in taken:
            repeats[key] = repeats.get(key, 1) + 1
            name = name.with_stem(f"{path.stem}-{repeats[key]}")
        taken.add(own)
        names.append(name)
    return names
