"""What each command changed, so that it can be undone. Undoing deletes no label: it only points back."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fieldpick.errors import InputError
from fieldpick.store.database import Database

_COLUMNS = "state, version_id, prediction, split, split_by, block, group_name"
_NEVER_ADDED = "'removed', NULL, NULL, 'pool', NULL, NULL, NULL"


class Actions:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def recorded(self, description: str, only: Iterable[int] | None = None) -> Iterator[None]:
        """One transaction, and one step of `undo` if it changes anything. Naming the `only` images is quicker."""
        run, value = self._database.run, self._database.value
        images = "images" if only is None else f"(SELECT * FROM images WHERE id IN ({','.join(map(str, only))}))"
        with self._database.atomic():
            names, last_version = self._names(), value("SELECT coalesce(max(id), 0) FROM versions")
            run("DROP TABLE IF EXISTS temp.before")
            run(f"CREATE TEMP TABLE before (id INTEGER PRIMARY KEY, {_COLUMNS})")
            run(f"INSERT INTO before SELECT id, {_COLUMNS} FROM {images}")
            yield
            changed = f"SELECT id FROM (SELECT id, {_COLUMNS} FROM {images} EXCEPT SELECT * FROM before)"
            if names == self._names() and value(f"{changed} LIMIT 1") is None:
                return
            id = value(
                "INSERT INTO actions (description, names, after_version, last_version) "
                "VALUES (?, ?, ?, (SELECT coalesce(max(id), 0) FROM versions)) RETURNING id",
                *(description, names, last_version),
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
            id, description, names = rows[0]
            own = "FROM changes WHERE action_id = ?"
            if out := value(f"SELECT count(*) FROM images WHERE state = 'out' AND id IN (SELECT image_id {own})", id):
                raise InputError(
                    f"{out:,} images of `{description}` are out for labelling. Run `fieldpick cancel` first."
                )
            run(
                f"UPDATE images SET ({_COLUMNS}) = (SELECT {_COLUMNS} {own} AND image_id = id) WHERE id IN (SELECT "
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
            for table, before in json.loads(names).items():
                run(f"DELETE FROM {table}")
                for row in before:
                    run(f"INSERT INTO {table} VALUES (?, ?)", *row)
            run("UPDATE actions SET undone = 1 WHERE id = ?", id)
            return description, value(f"SELECT count(*) {own}", id)

    def _names(self) -> str:
        return json.dumps(
            {
                table: self._database.run(f"SELECT * FROM {table} ORDER BY 1").fetchall()
                for table in ("classes", "aliases", "facts")
            }
        )
