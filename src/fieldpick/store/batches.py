"""Batches: which images went out, why, and with which pre-labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from fieldpick.labels import ImageLabels
from fieldpick.store.codec import decode, encode
from fieldpick.store.database import Database

AUDIT = "audit"  # in place of a strategy: the images are labelled already, and stay so while they are out


@dataclass(frozen=True)
class Item:
    image_id: int
    stem: str  # of its files in the batch's folder
    score: float
    reason: str
    sent: ImageLabels
    labeller: str = ""
    open: bool = True  # still waiting for its labels
    audit: bool = False  # `sent` is its own labels, out for a second look


@dataclass(frozen=True)
class Sending:
    id: int
    created: str
    strategy: str
    format: str
    url: str | None  # of its labelling server
    written: bool  # its folder is complete, and on the server
    waiting: int


class Batches:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Sending]:
        rows = self._database.run(
            "SELECT id, created, strategy, format, url, written, sum(open) FROM batches "
            "JOIN items ON batch_id = id GROUP BY id ORDER BY id"
        )
        return [Sending(*row) for row in rows]

    def items(self, batch_id: int) -> list[Item]:
        rows = self._database.run(
            "SELECT image_id, stem, score, reason, sent, labeller, open, strategy = ? FROM items "
            "JOIN batches ON batch_id = id WHERE batch_id = ? ORDER BY items.rowid",
            *(AUDIT, batch_id),
        )
        return [
            Item(id, stem, score, reason, decode(sent), labeller, bool(open), bool(audit))
            for id, stem, score, reason, sent, labeller, open, audit in rows
        ]

    def create(self, id: int, strategy: str, format: str, url: str | None, items: Sequence[Item]) -> None:
        with self._database.atomic():
            self._database.run(
                "INSERT INTO batches (id, strategy, format, url) VALUES (?, ?, ?, ?)", id, strategy, format, url
            )
            for item in items:
                values = id, item.image_id, item.stem, item.score, item.reason, encode(item.sent), item.labeller
                self._database.run("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, 1)", *values)
                self._database.run(
                    "UPDATE images SET state = 'out' WHERE id = ? AND state != 'labelled'", item.image_id
                )

    def chosen_images(self) -> set[int]:
        """Those that were picked for training, and are labelled or still out."""
        rows = self._database.run(
            "SELECT images.id FROM images JOIN items ON image_id = images.id JOIN batches ON batch_id = batches.id "
            "WHERE split = 'pool' AND state IN ('out', 'labelled') AND strategy != ?",
            AUDIT,
        )
        return {id for (id,) in rows}

    def audited(self) -> set[int]:
        """Those that are out in an audit, or came back from one."""
        rows = self._database.run(
            "SELECT image_id FROM items JOIN batches ON batch_id = id WHERE strategy = ? AND open "
            "UNION SELECT image_id FROM readings WHERE source = ?",
            *(AUDIT, AUDIT),
        )
        return {id for (id,) in rows}

    def mark_audited(self, image_id: int) -> None:
        self._database.run("REPLACE INTO readings VALUES (?, ?, '')", AUDIT, image_id)

    def set_sent(self, batch_id: int, stem: str, labels: ImageLabels) -> None:
        self._database.run("UPDATE items SET sent = ? WHERE batch_id = ? AND stem = ?", encode(labels), batch_id, stem)

    def mark_written(self, batch_id: int) -> None:
        self._database.run("UPDATE batches SET written = 1 WHERE id = ?", batch_id)

    def close(self, image_id: int, state: str | None) -> None:
        """Stop waiting for an image. With no `state`, it is labelled if it ever was, and otherwise unlabelled."""
        with self._database.atomic():
            self._database.run("UPDATE items SET open = 0 WHERE image_id = ?", image_id)
            self._database.run(
                "UPDATE images SET state = coalesce(?, iif(version_id, 'labelled', 'unlabelled')) WHERE id = ?",
                state,
                image_id,
            )
