"""What the labelling page keeps beside labels: drafts, time spent and confirmed objects."""

import hashlib

from fieldpick.labels import ImageLabels
from fieldpick.store.codec import decode, encode
from fieldpick.store.database import Database

_STANDING = "FROM drafts JOIN images ON id = image_id WHERE base IS version_id"


class Drafts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, image_id: int) -> ImageLabels | None:
        text = self._database.value(f"SELECT labels {_STANDING} AND id = ?", image_id)
        return decode(text) if text else None

    def revision(self, image_id: int) -> str:
        """It changes with the image's labels and its draft, and when it is skipped."""
        rows = self._database.run(
            f"SELECT state = 'skipped', version_id, (SELECT labels {_STANDING} AND id = ?) FROM images WHERE id = ?",
            *[image_id] * 2,
        )
        return hashlib.sha256(repr(rows.fetchall()).encode()).hexdigest()[:16]

    def authors(self) -> dict[int, str]:
        """By image. A skipped image keeps its draft, but is not among these."""
        return dict(self._database.run(f"SELECT id, labeller {_STANDING} AND state NOT IN ('skipped', 'removed')"))

    def save(self, image_id: int, labeller: str, labels: ImageLabels) -> None:
        """With no `labeller`, it keeps the one that it has."""
        self._database.run(
            "REPLACE INTO drafts SELECT id, coalesce(nullif(?, ''), labeller, ''), ?, version_id "
            "FROM images LEFT JOIN drafts ON id = image_id WHERE id = ?",
            *(labeller, encode(labels), image_id),
        )

    def drop(self, image_id: int) -> None:
        self._database.run("DELETE FROM drafts WHERE image_id = ?", image_id)

    def spend(self, image_id: int, seconds: float) -> None:
        self._database.run("INSERT INTO efforts VALUES (?, ?)", image_id, seconds)

    def effort(self) -> tuple[int, float]:
        """How many images were worked on, and for how many seconds."""
        return self._database.run("SELECT count(DISTINCT image_id), total(seconds) FROM efforts").fetchall()[0]

    def confirm(self, image_id: int, shape: str) -> None:
        self._database.run("REPLACE INTO confirmations VALUES (?, ?)", image_id, shape)

    def confirmed(self) -> set[tuple[int, str]]:
        return set(self._database.run("SELECT image_id, shape FROM confirmations"))
