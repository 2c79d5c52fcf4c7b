"""Turning the pool into the arrays that a strategy takes, within the cache's budget."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

import numpy as np

from fieldpick.errors import InputError
from fieldpick.images.views import View, some_tiles
from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.detections import Detections
from fieldpick.models import Model, Stochastic
from fieldpick.picking import Candidates, Evidence, auto, maskal
from fieldpick.store.images import Entry
from fieldpick.workflows.workspace import Workspace

T = TypeVar("T")
_TILES_PER_IMAGE = 4
_POOL_SHARE = 0.4  # of the cache; labelled views have the rest


def gather(
    space: Workspace,
    pool: list[Entry],
    needs: str,
    model: Model | None,
    count: int,
    rng: np.random.Generator,
    notes: list[str],
) -> tuple[list[Entry], Evidence]:
    """The images on offer, which are fewer than the pool if it goes through the funnel, and their evidence."""
    known = [entry for entry in space.store.images.all(split="pool") if entry.state in ("labelled", "out")]
    gone = {entry.id for entry in space.store.images.missing(known)}
    known = [entry for entry in known if entry.id not in gone]
    if model is None:
        table = space.reader.embeddings([entry.image for entry in pool + known]) if needs == "candidates" else None
        if table is None:
            return pool, Evidence(len(pool))
        return pool, Evidence(len(pool), embeddings=table[: len(pool)], known_images=table[len(pool) :])
    pool = _funnel(space, pool, known, model, count, rng, notes)
    looks = [_looks(space, model, entry) for entry in pool]
    space.reader.prepare([view for views in looks for view in views], "Encoding the pool")
    if needs == "passes":
        return pool, Evidence(len(pool), model.classes, certainties=_certainties(space, model, looks))
    return pool, Evidence(
        len(pool),
        model.classes,
        candidates=_candidates(space, model, looks),
        known_objects=_known_objects(space, model, known),
        class_scores=_class_scores(space, model.classes),
    )


def _looks(space: Workspace, model: Model, entry: Entry) -> list[View]:
    return some_tiles(entry.image, model.span(entry.image, space.reader), _TILES_PER_IMAGE)


def _funnel(
    space: Workspace,
    pool: list[Entry],
    known: list[Entry],
    model: Model,
    count: int,
    rng: np.random.Generator,
    notes: list[str],
) -> list[Entry]:
    sample = [view for entry in pool[:: len(pool) // 20 + 1] for view in _looks(space, model, entry)]
    cells = sum(view.rows * view.columns for view in sample) / len({view.image for view in sample})
    room = max(int(space.reader.capacity * _POOL_SHARE / cells), 3 * count)
    if len(pool) <= room:
        return pool
    table = space.reader.embeddings([entry.image for entry in pool + known])
    # Each round encodes only so many new images; the rest of the shortlist comes from what is cached.
    fresh, rows = max(500, 25 * count), []
    for row in auto.shortlist(table[: len(pool)], table[len(pool) :], rng)[: 4 * room]:
        cached = space.reader.has(_looks(space, model, pool[row])[0])
        if cached or fresh > 0:
            fresh -= not cached
            rows.append(row)
        if len(rows) == room:
            break
    notes.append(
        f"The pool is larger than the cache, so a shortlist of {len(rows):,} of its {len(pool):,} images was scored."
    )
    return [pool[row] for row in sorted(rows)]


def _by_image(space: Workspace, looks: Sequence[Sequence[View]], results: Iterator[T]) -> Iterator[list[T]]:
    for views in space.progress.track(looks, "Scoring the pool", len(looks)):
        yield [next(results) for _ in views]


def _candidates(space: Workspace, model: Model, looks: Sequence[Sequence[View]]) -> Candidates:
    stream = model.predict([view for views in looks for view in views], space.reader, masks=False)
    kept = [auto.strongest(Detections.joined(found)) for found in _by_image(space, looks, stream)]
    every = Detections.joined(kept)
    assert every.embeddings is not None
    images = np.repeat(np.arange(len(kept)), [len(found) for found in kept])
    return Candidates(images, every.labels, every.scores, every.class_scores, every.embeddings)


def _certainties(space: Workspace, model: Model, looks: Sequence[Sequence[View]]) -> np.ndarray:
    if not isinstance(model, Stochastic):
        raise InputError("This model has no dropout, which the strategy needs. Use --strategy auto.")
    stream = map(
        maskal.certainties, model.passes([view for views in looks for view in views], space.reader, maskal.PASSES)
    )
    by_image = ([value for values in image for value in values] for image in _by_image(space, looks, stream))
    return np.array([np.mean(values) if values else np.nan for values in by_image])


def _known_objects(space: Workspace, model: Model, known: Sequence[Entry]) -> np.ndarray:
    """Embeddings of labelled objects. In an image that is out or empty, what the model sees stands in for them."""
    labels: dict[int, ImageLabels] = space.store.labels.current("pool")
    embeddings = [np.zeros((0, space.reader.depth), np.float32)]
    looks = [(entry, view) for entry in known for view in _looks(space, model, entry)]
    # What the model sees in a labelled image is settled too: a false alarm there needs no second label.
    for found in model.predict([view for _, view in looks], space.reader, masks=False):
        seen = auto.strongest(found).embeddings
        embeddings += [] if seen is None else [seen]
    looks = [(entry, view) for entry, view in looks if entry.id in labels]
    stream = space.reader.read(view for _, view in looks)
    for entry, own in groupby(looks, key=lambda look: look[0]):
        shapes = (bounds(*one.parts) for one in labels[entry.id].targets)
        boxes = np.reshape([(box.left, box.top, box.right, box.bottom) for box in shapes], (-1, 2, 2))
        for _, view in own:
            placed = (boxes - view.window[:2]) * view.scale
            inside = ((placed.mean(1) >= 0) & (placed.mean(1) <= view.size)).all(1)
            embeddings.append(next(stream).pooled(placed[inside].reshape(-1, 4)))
    return np.concatenate(embeddings)


def _class_scores(space: Workspace, classes: Sequence[str]) -> np.ndarray:
    last = space.store.rounds.last()
    scores = ((last and space.store.rounds.score(last.id, "val")) or {}).get("per_class", {})
    return np.array([scores[name]["ap"] / 100 if scores.get(name, {}).get("measured") else np.nan for name in classes])
