"""Turning the pool into the arrays that a strategy takes, within the cache's budget."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch

from fieldpick.images import ImageRef
from fieldpick.images.views import View, some_tiles
from fieldpick.labels.classmap import pixel_classes
from fieldpick.labels.detections import Detections
from fieldpick.models import Model
from fieldpick.options import Uncertainty
from fieldpick.picking import Candidates, Evidence, Measure, auto
from fieldpick.store.images import Entry
from fieldpick.workflows.doubting import doubts
from fieldpick.workflows.opening import Opened
from fieldpick.workflows.sighting import labelled, sighted
from fieldpick.workflows.workspace import Workspace

_TILES_PER_IMAGE = 4
_POOL_SHARE = 0.4  # of the cache; labelled views have the rest


def gather(
    space: Workspace,
    pool: list[Entry],
    known: list[Entry],
    needs: Literal["candidates"] | Measure,
    settings: Uncertainty,
    guide: Opened,
    count: int,
    rng: np.random.Generator,
    notes: list[str],
) -> tuple[list[Entry], Evidence]:
    """What a model makes of the pool, or of the part that the funnel lets through."""
    model, encoded = guide.model, guide.encoded
    torch.manual_seed(rng.spawn(1)[0].integers(2**31))  # for dropout
    if needs == "candidates" or encoded:
        pool = _funnel(space, pool, known, model, count, rng, notes)
    looks = [looks_at(space, model, entry.image) for entry in pool]
    if needs == "candidates" or encoded:
        space.reader.prepare([view for views in looks for view in views], "Encoding the pool")
    if needs != "candidates":
        scores = space.progress.track(
            doubts(model, looks, space.reader, needs, settings), "Scoring the pool", len(looks)
        )
        return pool, Evidence(len(pool), doubts=np.fromiter(scores, float), settings=settings)
    classes = pixel_classes(model.classes) if model.task == "semantic" else model.classes
    found, (names, objects) = _candidates(space, guide, looks), _known_objects(space, guide, known)
    labels = np.array([classes.index(name) if name in classes else -1 for name in names], int)
    return pool, Evidence(len(pool), classes, candidates=found, known_objects=objects, known_labels=labels)


def looks_at(space: Workspace, model: Model, image: ImageRef) -> list[View]:
    return some_tiles(image, model.span(image, space.reader), _TILES_PER_IMAGE)


def _funnel(
    space: Workspace,
    pool: list[Entry],
    known: list[Entry],
    model: Model,
    count: int,
    rng: np.random.Generator,
    notes: list[str],
) -> list[Entry]:
    sample = [view for entry in pool[:: len(pool) // 20 + 1] for view in looks_at(space, model, entry.image)]
    cells = sum(view.rows * view.columns for view in sample) / len({view.image for view in sample})
    room = max(int(space.reader.capacity * _POOL_SHARE / cells), 3 * count)
    if len(pool) <= room:
        return pool
    table = space.reader.embeddings([entry.image for entry in pool + known])
    # Each round encodes only so many new images; the rest of the shortlist comes from what is cached.
    fresh, rows = max(500, 25 * count), []
    for row in auto.shortlist(table[: len(pool)], table[len(pool) :], rng)[: 4 * room]:
        cached = space.reader.has(looks_at(space, model, pool[row].image)[0])
        if cached or fresh > 0:
            fresh -= not cached
            rows.append(row)
        if len(rows) == room:
            break
    notes.append(
        f"The pool is larger than the cache, so a shortlist of {len(rows):,} of its {len(pool):,} images was scored."
    )
    return [pool[row] for row in sorted(rows)]


def _sightings(space: Workspace, guide: Opened, views: Sequence[View]) -> Iterator[Detections]:
    """A slow model looks at each view once, however many rounds and interruptions follow."""
    if guide.stamp is None:
        return sighted(guide.model, views, space.reader)

    def compute(missing: list[View]) -> Iterator[dict[str, np.ndarray]]:
        for found in sighted(guide.model, missing, space.reader):
            yield {name: np.ascontiguousarray(array) for name, array in vars(found).items() if array is not None}

    return (Detections(masks=None, **arrays) for arrays in space.reader.kept(views, guide.stamp, compute))


def _candidates(space: Workspace, guide: Opened, looks: Sequence[Sequence[View]]) -> Candidates:
    stream = _sightings(space, guide, [view for views in looks for view in views])
    kept = [
        auto.strongest(Detections.joined([next(stream) for _ in views]))
        for views in space.progress.track(looks, "Scoring the pool", len(looks))
    ]
    every = Detections.joined(kept)
    assert every.embeddings is not None
    images = np.repeat(np.arange(len(kept)), [len(found) for found in kept])
    return Candidates(images, every.labels, every.scores, every.class_scores, every.embeddings)


def _known_objects(space: Workspace, guide: Opened, known: Sequence[Entry]) -> tuple[list[str | None], np.ndarray]:
    """Classes and embeddings of labelled objects. In an image that is out or empty, what the model sees stands in."""
    current, reader = space.store.labels.current("pool"), space.reader
    labels = {entry.image: current[entry.id] for entry in known if entry.id in current}
    views = [view for entry in known for view in looks_at(space, guide.model, entry.image)]
    reader.prepare(views, "Encoding labelled images")
    # What the model sees in a labelled image is settled too: a false alarm there needs no second label.
    seen = [np.asarray(auto.strongest(found).embeddings) for found in _sightings(space, guide, views)]
    true = list(labelled([view for view in views if view.image in labels], labels, reader, space.settings.task))
    names = [*[None] * sum(map(len, seen)), *(name for own, _ in true for name in own)]
    return names, np.concatenate([np.zeros((0, reader.depth), np.float32), *seen, *(rows for _, rows in true)])
