"""What a project keeps, in one SQLite file."""

import json
from pathlib import Path
from typing import Any

from fieldpick.labels import ImageLabels
from fieldpick.store.actions import Actions
from fieldpick.store.batches import Batches
from fieldpick.store.database import Database
from fieldpick.store.drafts import Drafts
from fieldpick.store.images import Entry, Images
from fieldpick.store.labels import Labels
from fieldpick.store.rounds import Rounds

STORE_FILE = "project.sqlite"


class Store:
    def __init__(self, root: Path) -> None:
        database = Database(root / STORE_FILE)
        self.atomic, self.close = database.atomic, database.close
        self.images = Images(database, root)
        self.labels = Labels(database)
        self.batches = Batches(database)
        self.rounds = Rounds(database)
        self.actions = Actions(database)
        self.drafts = Drafts(database)
        self._database = database

    def labelled(self, split: str | None = None) -> tuple[list[Entry], dict[int, ImageLabels]]:
        """Images and their labels by id. They agree even while the page adds more."""
        labels = self.labels.current(split)
        return [entry for entry in self.images.all(split=split, state="labelled") if entry.id in labels], labels

    def fact(self, name: str) -> Any:
        return json.loads(self._database.value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: Any) -> None:
        if value != self.fact(name):
            self._database.run("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def has_new_labels(self) -> bool:
        """Whether the pool's labels hold an object, and differ from what the last model learnt from."""
        last = self.rounds.last()
        return self.labels.has_objects("pool") and (not last or last.lesson != self.labels.signature("pool"))
