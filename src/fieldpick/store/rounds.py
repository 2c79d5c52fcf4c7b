"""Trained models and their scores."""

import json
from dataclasses import dataclass
from typing import Any

from fieldpick.store.database import Database


@dataclass(frozen=True)
class Round:
    id: int
    created: str
    model: str
    lesson: str  # the signature of the labels that it learnt from
    images: int
    objects: int
    seconds: float


class Rounds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Round]:
        rows = self._database.run("SELECT id, created, model, lesson, images, objects, seconds FROM rounds ORDER BY id")
        return [Round(*row) for row in rows]

    def last(self, model: str | None = None) -> Round | None:
        return next((one for one in reversed(self.all()) if model in (None, one.model)), None)

    def add(self, id: int, model: str, lesson: str, images: int, objects: int, seconds: float) -> None:
        self._database.run(
            "INSERT INTO rounds (id, model, lesson, images, objects, seconds) VALUES (?, ?, ?, ?, ?, ?)",
            *(id, model, lesson, images, objects, seconds),
        )

    def score(self, round_id: int, split: str, truth: str | None = None) -> dict[str, Any] | None:
        """The stored result, if it was taken on the labels whose signature is `truth`."""
        text = self._database.value(
            "SELECT result FROM scores WHERE round_id = ? AND split = ? AND truth = coalesce(?, truth)",
            round_id,
            split,
            truth,
        )
        return text and json.loads(text)

    def set_score(self, round_id: int, split: str, truth: str, result: dict[str, Any]) -> None:
        self._database.run("REPLACE INTO scores VALUES (?, ?, ?, ?)", round_id, split, truth, json.dumps(result))
