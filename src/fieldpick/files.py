"""File habits shared by every layer."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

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


def distinct_stems(paths: Iterable[Path]) -> list[str]:
    """Each path's stem, numbered where needed to share a folder that ignores letter case."""
    taken: set[str] = set()
    repeats: dict[str, int] = {}
    stems = []
    for path in paths:
        stem, key = path.stem, path.stem.casefold()
        while stem.casefold() in taken:
            repeats[key] = repeats.get(key, 1) + 1
            stem = f"{path.stem}-{repeats[key]}"
        taken.add(stem.casefold())
        stems.append(stem)
    return stems
