"""Classes, and every version of every image's labels."""

import hashlib
import json
from collections import Counter

from fieldpick.labels import ImageLabels
from fieldpick.store.codec import decode, encode
from fieldpick.store.database import Database

_CURRENT = (
    "FROM images JOIN versions ON versions.id = version_id WHERE state = 'labelled' AND split = coalesce(?, split)"
)


class Labels:
    def __init__(self, database: Database) -> None:
        self._database = database

    def classes(self) -> list[str]:
        return [name for (name,) in self._database.run("SELECT name FROM classes ORDER BY id")]

    def add_class(self, name: str) -> None:
        self._database.run("DELETE FROM aliases WHERE name = ?", name)
        self._database.run("INSERT OR IGNORE INTO classes (name) VALUES (?)", name)

    def rename_class(self, old: str, new: str) -> None:
        self._database.run("DELETE FROM aliases WHERE name = ?", new)
        self._database.run("UPDATE classes SET name = ? WHERE name = ?", new, old)
        self.add_alias(old, new)

    def aliases(self) -> dict[str, str]:
        """Other spellings that the user has mapped to a class."""
        return dict(self._database.run("SELECT name, class FROM aliases"))

    def add_alias(self, name: str, meaning: str) -> None:
        """Read `name` as `meaning` from now on. If `name` was a class, it is merged into that one."""
        self._database.run("DELETE FROM classes WHERE name = ?", name)
        self._database.run("UPDATE aliases SET class = ? WHERE class = ?", meaning, name)
        self._database.run("REPLACE INTO aliases VALUES (?, ?)", name, meaning)

    def save(self, image_id: int, labels: ImageLabels, source: str) -> None:
        """Make these the image's labels. Earlier versions stay."""
        counts = json.dumps(Counter(one.label for one in labels.targets))
        with self._database.atomic():
            version = self._database.value(
                "INSERT INTO versions (image_id, source, counts, labels) VALUES (?, ?, ?, ?) RETURNING id",
                *(image_id, source, counts, encode(labels)),
            )
            self._database.run("UPDATE images SET state = 'labelled', version_id = ? WHERE id = ?", version, image_id)
            self._database.run("UPDATE items SET open = 0 WHERE image_id = ?", image_id)

    def withdraw(self, image_id: int, source: str) -> None:
        """The file that an image's labels came from no longer speaks of it. Its versions stay."""
        self._database.run("UPDATE images SET state = 'unlabelled', version_id = NULL WHERE id = ?", image_id)
        self.mark_read(source, image_id, "withdrawn")

    def save_prediction(self, image_id: int, labels: ImageLabels) -> None:
        """Another model's guess. It lives apart from labels, and only ever becomes a pre-label."""
        if (text := encode(labels)) != self._prediction(image_id):
            id = self._database.value("INSERT INTO predictions (labels) VALUES (?) RETURNING id", text)
            self._database.run("UPDATE images SET prediction = ? WHERE id = ?", id, image_id)

    def prediction(self, image_id: int) -> ImageLabels | None:
        return decode(text).renamed(self.aliases()) if (text := self._prediction(image_id)) else None

    def predicted(self, after: int = 0) -> dict[int, int]:
        """The id of each image's prediction, where that is over `after`. Later ones have higher ids."""
        return dict(self._database.run("SELECT id, prediction FROM images WHERE prediction > ?", after))

    def _prediction(self, image_id: int) -> str | None:
        return self._database.value(
            "SELECT labels FROM predictions WHERE id = (SELECT prediction FROM images WHERE id = ?)", image_id
        )

    def history(self, image_id: int, without: str | None = None) -> list[ImageLabels]:
        """Oldest first, under the names that they came with. Those undone, or from the source `without`, stay out."""
        rows = self._database.run(
            "SELECT labels FROM versions WHERE image_id = ? AND source IS NOT ? AND NOT EXISTS "
            "(SELECT 1 FROM actions WHERE undone AND versions.id > after_version AND versions.id <= last_version) "
            "ORDER BY id",
            *(image_id, without),
        )
        return [decode(text) for (text,) in rows]

    def current(self, split: str | None = None) -> dict[int, ImageLabels]:
        rows = self._database.run(f"SELECT images.id, labels {_CURRENT}", split)
        aliases = self.aliases()
        return {id: decode(text).renamed(aliases) for id, text in rows}

    def of(self, image_id: int) -> ImageLabels | None:
        text = self._database.value(f"SELECT labels {_CURRENT} AND images.id = ?", None, image_id)
        return decode(text).renamed(self.aliases()) if text else None

    def versions(self) -> dict[int, int]:
        """For each labelled image, a number that rises whenever its labels change."""
        return dict(self._database.run(f"SELECT images.id, version_id {_CURRENT}", None))

    def sources(self) -> dict[int, tuple[str, bool]]:
        """For each labelled image, the file that its labels came from, and whether they hold an object."""
        rows = self._database.run(f"SELECT images.id, source, counts != '{{}}' {_CURRENT}", None)
        return {id: (source, bool(holds)) for id, source, holds in rows}

    def signature(self, split: str) -> str:
        """Changes whenever the split's labels do."""
        rows = self._database.run(f"SELECT version_id {_CURRENT} ORDER BY 1", split).fetchall()
        return hashlib.sha256(repr((rows, sorted(self.aliases().items()))).encode()).hexdigest()[:16]

    def object_counts(self, split: str | None = None) -> dict[str, int]:
        rows = self._database.run(
            f"SELECT key, sum(value) FROM (SELECT counts {_CURRENT}), json_each(counts) GROUP BY key", split
        )
        counts, aliases = dict.fromkeys(self.classes(), 0), self.aliases()
        for name, count in rows:
            if (meaning := aliases.get(name, name)) in counts:
                counts[meaning] += count
        return counts

    def counts(self, split: str) -> dict[int, Counter[str]]:
        """For each labelled image, its objects by class."""
        aliases, found = self.aliases(), {}
        for id, text in self._database.run(f"SELECT images.id, counts {_CURRENT}", split):
            found[id] = Counter(aliases.get(name, name) for name in Counter(json.loads(text)).elements())
        return found

    def has_objects(self, split: str) -> bool:
        return any(self.object_counts(split).values())

    def last_read(self, source: str, image_id: int) -> str | None:
        """The `reading_digest` of what a label file said about the image when it was last taken in."""
        return self._database.value("SELECT digest FROM readings WHERE source = ? AND image_id = ?", source, image_id)

    def mark_read(self, source: str, image_id: int, digest: str) -> None:
        self._database.run("REPLACE INTO readings VALUES (?, ?, ?)", source, image_id, digest)


def reading_digest(labels: ImageLabels) -> str:
    return hashlib.sha256(encode(labels).encode()).hexdigest()[:32]
