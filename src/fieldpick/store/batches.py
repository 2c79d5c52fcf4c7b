"""Batches: which images went out, why, and with which pre-labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from fieldpick.labels import ImageLabels
from fieldpick.store.codec import decode, encode
from fieldpick.store.database import Database


@dataclass(frozen=True)
class Item:
    image_id: int
    stem: str  # of its files in the batch's folder
    score: float
    reason: str
    sent: ImageLabels
    open: bool = True  # still waiting for its labels


@dataclass(frozen=True)
class Sending:
    id: int
    created: str
    strategy: str
    format: str
    written: bool  # its folder is complete
    waiting: int


class Batches:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Sending]:
        rows = self._database.run(
            "SELECT id, created, strategy, format, written, sum(open) FROM batches "
            "JOIN items ON batch_id = id GROUP BY id ORDER BY id"
        )
        return [Sending(*row) for row in rows]

    def items(self, batch_id: int) -> list[Item]:
        rows = self._database.run(
            "SELECT image_id, stem, score, reason, sent, open FROM items WHERE batch_id = ? ORDER BY rowid", batch_id
        )
        return [Item(id, stem, score, reason, decode(sent), bool(open)) for id, stem, score, reason, sent, open in rows]

    def create(self, id: int, strategy: str, format: str, items: Sequence[Item]) -> None:
        with self._database.atomic():
            self._database.run("INSERT INTO batches (id, strategy, format) VALUES (?, ?, ?)", id, strategy, format)
            for item in items:
                values = id, item.image_id, item.stem, item.score, item.reason, encode(item.sent)
                self._database.run("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, 1)", *values)
                self._database.run("UPDATE images SET state = 'out' WHERE id = ?", item.image_id)

    def mark_written(self, batch_id: int) -> None:
        self._database.run("UPDATE batches SET written = 1 WHERE id = ?", batch_id)

    def close(self, image_id: int, state: str) -> None:
        """Stop waiting for an image that gets no labels."""
        with self._database.atomic():
            self._database.run("UPDATE items SET open = 0 WHERE image_id = ?", image_id)
            self._database.run("UPDATE images SET state = ? WHERE id = ?", state, image_id)
