"""The project's images: where they are, their state, group and split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fieldpick.images import ImageRef, Inspection
from fieldpick.store.database import Database

STATES = ("unlabelled", "out", "labelled", "skipped")


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    image: ImageRef
    fingerprint: int
    state: str
    split: str  # pool, val, test, or gap: too like a held-out image to train on
    split_by: str | None  # user or fieldpick; None until it is settled
    group: int | None


class Images:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root = database, root

    def all(self, *, split: str | None = None, state: str | None = None) -> list[Entry]:
        rows = self._database.run(
            "SELECT id, path, digest, width, height, fingerprint, state, split, split_by, group_id FROM images "
            "WHERE split = coalesce(?, split) AND state = coalesce(?, state) ORDER BY id",
            split,
            state,
        )
        return [Entry(row[0], ImageRef(self._root / row[1], *row[2:5]), *row[5:]) for row in rows]

    def counts(self) -> dict[tuple[str, str], int]:
        """How many images there are, by split and state."""
        rows = self._database.run("SELECT split, state, count(*) FROM images GROUP BY split, state")
        return {(split, state): count for split, state, count in rows}

    def unchanged(self, path: Path, status: os.stat_result) -> Inspection | None:
        """What `add` found in this file, if the file is as it was then."""
        row = self._database.run(
            "SELECT digest, width, height, orientation, fingerprint FROM files JOIN images ON images.id = image_id "
            "WHERE files.path = ? AND size = ? AND modified = ?",
            self._stored(path),
            status.st_size,
            status.st_mtime_ns,
        ).fetchone()
        return row and Inspection(ImageRef(path, *row[:3]), *row[3:])

    def note(self, found: Inspection, status: os.stat_result) -> tuple[int, str]:
        """Record a file. Returns its image's id, and whether that is `new`, `moved` or `known`."""
        image, path = found.image, self._stored(found.image.path)
        row = self._database.run("SELECT id, path FROM images WHERE digest = ?", image.digest).fetchone()
        if row is None:
            outcome, id = (
                "new",
                self._database.value(
                    "INSERT INTO images (digest, path, width, height, fingerprint) VALUES (?, ?, ?, ?, ?) RETURNING id",
                    *(image.digest, path, image.width, image.height, found.fingerprint),
                ),
            )
        elif row[1] == path or self._holds(self._root / row[1], image.digest):
            outcome, id = "known", row[0]
        else:
            outcome, id = "moved", row[0]
            self._database.run("UPDATE images SET path = ? WHERE id = ?", path, id)
        if not self.unchanged(image.path, status):
            values = path, status.st_size, status.st_mtime_ns, found.orientation, id
            self._database.run("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", *values)
        return id, outcome

    def missing(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those whose file is gone, or holds something else now."""
        sizes = dict(
            self._database.run("SELECT id, size FROM images JOIN files ON files.path = images.path AND image_id = id")
        )
        paths = ((entry, entry.image.path) for entry in entries)
        return [entry for entry, path in paths if not path.is_file() or path.stat().st_size != sizes.get(entry.id)]

    def set_split(self, id: int, split: str, by: str) -> None:
        self._database.run("UPDATE images SET split = ?, split_by = ? WHERE id = ?", split, by, id)

    def set_group(self, id: int, group: int) -> None:
        self._database.run("UPDATE images SET group_id = ? WHERE id = ?", group, id)

    def _holds(self, path: Path, digest: str) -> bool:
        found = path.is_file() and self.unchanged(path, path.stat())
        return bool(found and found.image.digest == digest)

    def _stored(self, path: Path) -> str:
        """An image inside the project moves with it."""
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else str(path)
