"""Batches: which images went out, why, and with which pre-labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from fieldpick.labels import ImageLabels
from fieldpick.store.codec import decode, encode
from fieldpick.store.database import Database

AUDIT = "audit"  # in place of a strategy: the images are labelled already, and stay so while they are out
PAGE = "page"  # in place of a format: the batch has no folder, and is labelled in the browser
_QUEUED = "FROM items JOIN batches ON batch_id = id WHERE open AND format = ?"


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

    def queue(self) -> list[int]:
        """The images that wait on the page, in their order."""
        rows = self._database.run(f"SELECT image_id {_QUEUED} ORDER BY items.rowid", PAGE)
        return [id for (id,) in rows]

    def queued(self, image_id: int) -> tuple[str, ImageLabels] | None:
        """The reason and the pre-labels of an image that waits on the page."""
        rows = self._database.run(f"SELECT reason, sent {_QUEUED} AND image_id = ?", PAGE, image_id).fetchall()
        return (rows[0][0], decode(rows[0][1])) if rows else None

    def renew(self, image_id: int, labels: ImageLabels) -> None:
        """Give it other pre-labels, if it still waits."""
        mine = f"SELECT items.rowid {_QUEUED} AND image_id = ?"
        self._database.run(f"UPDATE items SET sent = ? WHERE rowid IN ({mine})", encode(labels), PAGE, image_id)

    def next_id(self) -> int:
        return self._database.value("SELECT coalesce(max(id), 0) + 1 FROM batches")

    def create(self, id: int, strategy: str, format: str, url: str | None, items: Sequence[Item]) -> None:
        """A batch that has this `id` already is extended."""
        with self._database.atomic():
            self._database.run(
                "INSERT OR IGNORE INTO batches (id, strategy, format, url, written) VALUES (?, ?, ?, ?, ?)",
                *(id, strategy, format, url, format == PAGE),
            )
            for item in items:
                values = id, item.image_id, item.stem, item.score, item.reason, encode(item.sent), item.labeller
                self._database.run("REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?, 1)", *values)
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
