"""The project's images: where they are, their state, group and split."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from fieldpick.errors import InputError
from fieldpick.images import Frame, ImageRef, Inspection, Window
from fieldpick.memory import no_collecting
from fieldpick.store.database import Database
from fieldpick.urls import Status, located, statuses

STATES = ("unlabelled", "out", "labelled", "skipped")


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    image: ImageRef
    fingerprint: int
    state: str
    split: str  # pool, val, test, or gap: too like a held-out image to train on
    split_by: str | None  # user or fieldpick; None until it is settled
    block: int | None  # shared by images that went into a split together
    group: str | None = None  # a plot, place, video or the like
    taken: float | None = None
    latitude: float | None = None
    longitude: float | None = None


class Images:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._root, self._inside = database, root, str(root / "_")[:-1]
        self._made: dict[int, tuple[tuple[Any, ...], Entry]] = {}  # making an entry costs more than reading its row
        self._folder = lru_cache(1024)(partial(located, start=root))

    @no_collecting()
    def all(
        self, *, split: str | None = None, state: str | None = None, ids: Iterable[int] | None = None
    ) -> list[Entry]:
        among = [] if ids is None else [json.dumps(list(ids))]
        rows = self._database.run(
            "SELECT id, path, digest, width, height, piece, fingerprint, state, split, split_by, block, group_name, "
            "taken, latitude, longitude FROM images "
            "WHERE split = coalesce(?, split) AND state = coalesce(?, state) AND state != 'removed' "
            f"{'AND id IN (SELECT value FROM json_each(?))' * len(among)} ORDER BY id",
            *(split, state, *among),
        )
        return list(map(self._entry, rows))

    def drawn(self, count: int) -> list[int]:
        """Unlabelled images of the pool, at random."""
        rows = self._database.run(
            "SELECT id FROM images WHERE split = 'pool' AND state = 'unlabelled' ORDER BY random() LIMIT ?", count
        )
        return [id for (id,) in rows]

    def counts(self) -> dict[tuple[str, str], int]:
        """How many images there are, by split and state."""
        rows = self._database.run(
            "SELECT split, state, count(*) FROM images WHERE state != 'removed' GROUP BY split, state"
        )
        return {(split, state): count for split, state, count in rows}

    def remembered(self, path: Path, status: Status | None, sampling: str | None = None) -> list[Inspection] | None:
        """What `add` found in this file, if the file is as it was then."""
        text = status and self._database.value(
            "SELECT found FROM files WHERE path = ? AND size = ? AND modified = ? AND sampling = coalesce(?, sampling)",
            *(self._stored(path), *status, sampling),
        )
        if not text:
            return None
        return [
            Inspection(ImageRef(path, digest, width, height, _piece(piece)), *rest)
            for digest, width, height, piece, *rest in json.loads(text)
        ]

    def remember(self, status: Status, sampling: str, found: Sequence[Inspection]) -> None:
        rows = [
            [one.image.digest, one.image.width, one.image.height, _fields(one.image), one.orientation, *_traits(one)]
            for one in found
        ]
        values = self._stored(found[0].image.path), *status, sampling, json.dumps(rows)
        self._database.run("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", *values)

    def note(self, found: Inspection, size: int) -> tuple[int, str]:
        """Record an image whose file has this `size`. Returns its id, and whether it is `new`, `moved` or `known`."""
        image, path = found.image, self._stored(found.image.path)
        row = self._database.run("SELECT id, path, state FROM images WHERE digest = ?", image.digest).fetchone()
        if row is None:
            piece = image.piece and json.dumps(_fields(image))
            return self._database.value(
                "INSERT INTO images (digest, path, size, width, height, piece, fingerprint, taken, latitude, "
                "longitude) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                *(image.digest, path, size, image.width, image.height, piece, *_traits(found)),
            ), "new"
        id, home, state = row
        if state == "removed":
            self._database.run("UPDATE images SET path = ?, state = 'unlabelled' WHERE id = ?", path, id)
            return id, "new"
        if home == path or self._holds(located(home, self._root), image):
            return id, "known"
        self._database.run("UPDATE images SET path = ? WHERE id = ?", path, id)
        return id, "moved"

    def missing(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those whose file is gone, or holds something else now."""
        sizes = dict(self._database.run("SELECT id, size FROM images"))
        now = statuses({entry.image.path for entry in entries})
        return [entry for entry in entries if now.get(entry.image.path, (None,))[0] != sizes[entry.id]]

    def set_split(self, id: int, split: str, by: str | None, block: int | None = None) -> None:
        self._database.run("UPDATE images SET split = ?, split_by = ?, block = ? WHERE id = ?", split, by, block, id)

    def set_group(self, id: int, name: str | None) -> None:
        self._database.run("UPDATE images SET group_name = ? WHERE id = ? AND group_name IS NOT ?", name, id, name)

    def _stored(self, path: Path) -> str:
        """An image inside the project moves with it."""
        return path.relative_to(self._root).as_posix() if str(path).startswith(self._inside) else str(path)

    def _holds(self, path: Path, image: ImageRef) -> bool:
        try:
            status = statuses([path]).get(path)
        except InputError:  # a copy must be able to take the place of a bucket that is out of reach
            return False
        return any(one.image.digest == image.digest for one in self.remembered(path, status) or ())

    def _entry(self, row: tuple[Any, ...]) -> Entry:
        before, entry = self._made.get(row[0], ((), None))
        if entry is None or before != row:
            id, path, digest, width, height, piece, *rest = row
            if entry and before[:6] == row[:6]:
                image = entry.image
            else:
                folder, slash, name = path.rpartition("/")
                image = ImageRef(
                    self._folder(folder + slash) / name, digest, width, height, _piece(piece and json.loads(piece))
                )
            self._made[id] = row, (entry := Entry(id, image, *rest))
        return entry


def _traits(found: Inspection) -> tuple[Any, ...]:
    return found.fingerprint, found.taken, found.latitude, found.longitude


def _fields(image: ImageRef) -> dict[str, Any] | None:
    return asdict(image.piece) if image.piece else None


def _piece(fields: dict[str, Any] | None) -> Frame | Window | None:
    if fields is None:
        return None
    if "stamp" in fields:
        return Frame(**fields)
    fields.update(bands=tuple(fields["bands"]), limits=tuple(fields["limits"]))
    return Window(**fields)
