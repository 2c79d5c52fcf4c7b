"""What each command changed, so that it can be undone. Undoing deletes no label: it only points back."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from fieldpick.errors import InputError
from fieldpick.store.database import Database

type Tables = dict[str, list[Any]]
_PAGE, _PAGE_TABLES = "page", {"drafts": "image_id, labeller, labels, base", "confirmations": "image_id, shape"}
_COLUMNS = "state, version_id, prediction, split, split_by, block, group_name"
_NEVER_ADDED = "'removed', NULL, NULL, 'pool', NULL, NULL, NULL"


class Actions:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def recorded(self, description: str, only: Iterable[int] | None = None) -> Iterator[None]:
        """One transaction, and one step of `undo` if it changes anything.

        A step of the page names its `only` images. It is about their labels and drafts, and nothing else.
        """
        run, value, ids = self._database.run, self._database.value, None if only is None else ",".join(map(str, only))
        images = "images" if ids is None else f"(SELECT * FROM images WHERE id IN ({ids}))"
        with self._database.atomic():
            names, last_version = self._names(ids), value("SELECT coalesce(max(id), 0) FROM versions")
            run("DROP TABLE IF EXISTS temp.before")
            run(f"CREATE TEMP TABLE before (id INTEGER PRIMARY KEY, {_COLUMNS})")
            run(f"INSERT INTO before SELECT id, {_COLUMNS} FROM {images}")
            yield
            changed = f"SELECT id FROM (SELECT id, {_COLUMNS} FROM {images} EXCEPT SELECT * FROM before)"
            if names == (after := self._names(ids)) and value(f"{changed} LIMIT 1") is None:
                return
            kept = names if ids is None else {_PAGE: [names, after]}
            id = value(
                "INSERT INTO actions (description, names, after_version, last_version) "
                "VALUES (?, ?, ?, (SELECT coalesce(max(id), 0) FROM versions)) RETURNING id",
                *(description, json.dumps(kept), last_version),
            )
            run(f"INSERT INTO changes SELECT ?, * FROM before WHERE id IN ({changed})", id)
            run(
                f"INSERT INTO changes SELECT ?, id, {_NEVER_ADDED} FROM {images} "
                "WHERE id NOT IN (SELECT id FROM before)",
                id,
            )

    def undo(self) -> tuple[str, int]:
        """Take back the latest action that still stands. Returns its description and how many images it had changed."""
        run, value = self._database.run, self._database.value
        with self._database.atomic():
            rows = run(
                "SELECT id, description, names FROM actions WHERE NOT undone ORDER BY id DESC LIMIT 1"
            ).fetchall()
            if not rows:
                raise InputError("There is nothing to undo.")
            id, description, kept = rows[0]
            names = json.loads(kept)
            page = names.pop(_PAGE, None)
            columns = "state, version_id" if page else _COLUMNS
            own = "FROM changes WHERE action_id = ?"
            if out := value(f"SELECT count(*) FROM images WHERE state = 'out' AND id IN (SELECT image_id {own})", id):
                raise InputError(
                    f"{out:,} images of `{description}` are out for labelling. Run `fieldpick cancel` first."
                )
            run(
                f"UPDATE images SET ({columns}) = (SELECT {columns} {own} AND image_id = id) WHERE id IN (SELECT "
                f"image_id {own})",
                id,
                id,
            )
            run(f"DELETE FROM readings WHERE image_id IN (SELECT image_id {own})", id)
            run(
                "UPDATE items SET open = 1 WHERE rowid IN "
                f"(SELECT max(rowid) FROM items WHERE image_id IN (SELECT image_id {own} AND state = 'out') GROUP "
                "BY image_id)",
                id,
            )
            for table, before in names.items():
                run(f"DELETE FROM {table}")
                for row in before:
                    run(f"INSERT INTO {table} VALUES (?, ?)", *row)
            run("UPDATE actions SET undone = 1 WHERE id = ?", id)
            changed = {image for (image,) in run(f"SELECT image_id {own}", id)}
            return description, len(changed | self._restore(*page) if page else changed)

    def _restore(self, before: Tables, after: Tables) -> set[int]:
        """Rows that have changed again since then stay. Returns the images."""
        run, images = self._database.run, set()
        for table, columns in _PAGE_TABLES.items():
            old, new = ({*map(tuple, rows[table])} for rows in (before, after))
            marks = ", ".join("?" * len(columns.split()))
            for row in new - old:
                run(f"DELETE FROM {table} WHERE ({columns}) IS ({marks})", *row)
            for row in old - new:
                run(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", *row)
            images |= {row[0] for row in old ^ new}
        return images

    def _names(self, ids: str | None) -> Tables:
        """What a step may change beside the images' own rows."""
        tables, own = (
            (("classes", "aliases", "facts"), "") if ids is None else (_PAGE_TABLES, f"WHERE image_id IN ({ids})")
        )
        return {table: self._database.run(f"SELECT * FROM {table} {own} ORDER BY 1").fetchall() for table in tables}
