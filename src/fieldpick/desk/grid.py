"""Objects from many images side by side, to confirm or reclassify together."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldpick.desk import jobs
from fieldpick.desk.learner import Learner
from fieldpick.desk.sheets import Sheets
from fieldpick.errors import InputError, StaleError
from fieldpick.images import ImageRef
from fieldpick.labels import Annotation, ImageLabels, bounds
from fieldpick.labels.moving import patches
from fieldpick.picking.coverage import directions
from fieldpick.store import Store

_EMBEDDED_AT_ONCE = 200  # images; training and picking wait no longer than that takes


@dataclass(frozen=True)
class Tile:
    key: str  # it stays the same while the object's shape and class do
    image: int
    size: tuple[int, int]  # the image's width and height
    object: Annotation
    labelled: bool  # or else a pre-label or a draft, on an image that waits
    confirmed: bool = False
    reason: str = ""  # why it is a suspect
    present: bool = True  # False where the audit thinks that an object is missing


@dataclass(frozen=True)
class Tiles:
    tiles: list[Tile]
    pending: bool = False  # the order is not complete yet; ask again


class Grid:
    def __init__(self, store: Store, sheets: Sheets, learner: Learner) -> None:
        self._store, self._sheets, self._learner = store, sheets, learner
        self._known: dict[int, tuple[object, list[Tile]]] = {}  # by labelled image, with what they were made from
        self._embeddings: dict[str, np.ndarray] = {}
        self._embedding: Future[Any] | None = None
        self._audit: Future[Any] | None = None

    def tiles(self, label: str | None, like: str | None, unconfirmed: bool) -> Tiles:
        """The newest labels first and then the pre-labels, or by their likeness to the object `like`."""
        every = self._every()
        tiles = [one for one in every if label in (None, one.object.label) and not (unconfirmed and one.confirmed)]
        if like is None:
            return Tiles(tiles)
        if not (example := [one for one in every if _shape(one.key) == _shape(like)]):
            raise StaleError("That object has been changed since. Choose another.")
        pending = self._embed([*example, *tiles])
        if _shape(like) not in self._embeddings:
            return Tiles(example, pending)
        tiles = [one for one in tiles if _shape(one.key) in self._embeddings]
        table = np.array([self._embeddings[_shape(one.key)] for one in (*example[:1], *tiles)], np.float32)
        units = directions(table, table.mean(0))
        return Tiles([tiles[row] for row in np.argsort(-(units[1:] @ units[0]), kind="stable")], pending)

    def suspects(self, again: bool) -> Tiles:
        """What `audit` doubts, without what has been changed or confirmed since."""
        if self._audit is None or again:
            self._audit = self._learner.ask("Auditing", jobs.suspect)
        if not self._audit.done():
            return Tiles([], pending=True)
        now, confirmed, tiles = {_shape(one.key): one for one in self._every()}, self._store.drafts.confirmed(), []
        versions = self._store.labels.versions()
        for id, version, where, reason in self._audit.result():
            tile = now.get(_shape(key := _key(id, where))) or Tile(
                key, id, _size(self._sheets.entry(id).image), where, True, present=False
            )
            standing = tile.object.label == where.label if tile.present else versions.get(id) == version
            if standing and (id, key) not in confirmed:
                tiles.append(replace(tile, reason=reason))
        return Tiles(tiles)

    def settle(self, keys: Sequence[str], label: str | None, delete: bool) -> None:
        """Confirm these objects, as of the class `label` if one is given, or delete them. All or none."""
        by_image, store = defaultdict(set), self._store
        for key in keys:
            if not (number := key.partition("-")[0]).isdecimal():
                raise InputError(f"{key!r} is not the key of an object.")
            by_image[int(number)].add(key)
        doubted = {tile.key for tile in self.suspects(False).tiles if not tile.present} if self._audited else set()
        with store.actions.recorded(f"review {len(keys):,} objects", only=by_image):
            for id, own in by_image.items():
                sheet = self._sheets.get(id)
                keyed = [(_key(id, one), one) for one in sheet.labels.objects]
                if own - doubted - {key for key, _ in keyed}:
                    raise StaleError(f"{sheet.name} was changed elsewhere, so nothing was saved. Look again.")
                objects = [
                    replace(one, label=label or one.label, score=None) if key in own else one
                    for key, one in keyed
                    if not (delete and key in own)
                ]
                if objects != list(sheet.labels.objects):
                    self._sheets.rewrite(sheet, objects)
                relabelled = {key: _key(id, replace(one, label=label)) for key, one in keyed if label}
                for key in () if delete else own:
                    store.drafts.confirm(id, relabelled.get(key, key))

    @property
    def _audited(self) -> bool:
        return bool(self._audit and self._audit.done() and not self._audit.exception())

    def _every(self) -> list[Tile]:
        store, confirmed = self._store, self._store.drafts.confirmed()
        versions, aliases, drafts = store.labels.versions(), store.labels.aliases(), store.drafts.authors()
        tiles = []
        for id in sorted(versions.keys() - drafts.keys(), key=versions.__getitem__, reverse=True):
            if self._known.get(id, (None,))[0] != (versions[id], aliases) and (labels := store.labels.of(id)):
                labels = patches(labels) if labels.class_map else labels
                self._known[id] = (versions[id], aliases), list(_tiles(id, labels, True))
            tiles += self._known[id][1]
        for id in dict.fromkeys([*drafts, *store.batches.queue()]):
            tiles += _tiles(id, self._sheets.get(id).labels, False)
        return [replace(one, confirmed=True) if (one.image, one.key) in confirmed else one for one in tiles]

    def _embed(self, tiles: Sequence[Tile]) -> bool:
        """Take in the embeddings that have come, and ask for more. Returns whether any are still to come."""
        if self._embedding and self._embedding.done():
            finished, self._embedding = self._embedding, None
            self._embeddings |= finished.result()
        missing = defaultdict[int, dict[str, Sequence[float]]](dict)
        for tile in (tile for tile in tiles if _shape(tile.key) not in self._embeddings):
            missing[tile.image][_shape(tile.key)] = bounds(*tile.object.parts).edges
        if missing and not self._embedding:
            entries = self._store.images.all(ids=list(missing)[:_EMBEDDED_AT_ONCE])
            self._embedding = self._learner.ask(
                "Comparing", jobs.embed, {one.image: missing[one.id] for one in entries}
            )
        return bool(missing)


def _tiles(id: int, labels: ImageLabels, labelled: bool) -> Iterator[Tile]:
    return (Tile(_key(id, one), id, _size(labels), one, labelled) for one in labels.targets)


def _size(image: ImageRef | ImageLabels) -> tuple[int, int]:
    return image.width, image.height


def _key(id: int, one: Annotation) -> str:
    """Numbers are read as floats, since a shape may come back from the page with 5.0 for 5."""
    shapes = [getattr(part, "counts", None) or np.array(getattr(part, "xy", ()), float).tobytes() for part in one.parts]
    return f"{id}-{_digest((shapes, *map(float, bounds(*one.parts).edges)))}-{_digest(one.label)}"


def _shape(key: str) -> str:
    return key.rpartition("-")[0]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
