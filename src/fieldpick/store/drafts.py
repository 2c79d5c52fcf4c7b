"""What the labelling page keeps beside labels: drafts, time spent and confirmed objects."""

from fieldpick.labels import ImageLabels
from fieldpick.store.codec import decode, encode
from fieldpick.store.database import Database


class Drafts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, image_id: int) -> ImageLabels | None:
        text = self._database.value("SELECT labels FROM drafts WHERE image_id = ?", image_id)
        return decode(text) if text else None

    def authors(self) -> dict[int, str]:
        """By image. A skipped image keeps its draft, but is not among these."""
        rows = self._database.run(
            "SELECT id, labeller FROM drafts JOIN images ON id = image_id WHERE state NOT IN ('skipped', 'removed')"
        )
        return dict(rows)

    def save(self, image_id: int, labeller: str, labels: ImageLabels) -> None:
        self._database.run("REPLACE INTO drafts VALUES (?, ?, ?)", image_id, labeller, encode(labels))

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
