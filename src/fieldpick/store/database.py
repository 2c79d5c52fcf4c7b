"""The SQLite file: opening, migrating and transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fieldpick.errors import InputError
from fieldpick.store.migrations import MIGRATIONS


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._connection = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._connection.execute("PRAGMA foreign_keys = ON")
            version = self.value("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: cannot be opened ({error}). Restore it from a backup.") from error
        if version > len(MIGRATIONS):
            raise InputError(f"{path}: written by a newer fieldpick. Upgrade fieldpick to open it.")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT;")

    def run(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values).fetchall()
        return rows[0][0] if rows else None

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """All or nothing. Inside another, it is part of that one."""
        if self._connection.in_transaction:
            yield
            return
        with self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._connection.close()
