"""Turning the pool into the arrays that a strategy takes, within the cache's budget."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import GLANCE, TILES_PER_LOOK, View, some_tiles
from fieldpick.labels.detections import Detections
from fieldpick.models import Model
from fieldpick.options import Uncertainty
from fieldpick.picking import Candidates, Evidence, Measure, auto
from fieldpick.store.images import Entry
from fieldpick.workflows.doubting import doubts
from fieldpick.workflows.opening import Opened
from fieldpick.workflows.sighting import labelled, sighted
from fieldpick.workflows.spreading import crewed, spread
from fieldpick.workflows.workspace import Workspace

_POOL_SHARE = 0.4  # of the cache; labelled views have the rest
_SHORTLIST_CELLS = 800_000  # 2,000 images with large objects
_OFFERS_PER_PICK, _FEWEST_OFFERS = 10, 2


def gather(
    space: Workspace,
    evidence: Evidence,
    pool: list[Entry],
    known: list[Entry],
    needs: Literal["candidates"] | Measure,
    settings: Uncertainty,
    guide: Opened,
    rng: np.random.Generator,
) -> Evidence:
    """With what a model makes of the pool."""
    reader, seed = space.reader, int(rng.spawn(1)[0].integers(2**31))
    looks = [looks_at(space, guide.model, entry.image) for entry in pool]
    views = [view for own in looks for view in own]
    fits = sum(view.rows * view.columns for view in views) <= reader.capacity * _POOL_SHARE
    if fits and not (space.cluster or crewed(space, views, guide)) and (needs == "candidates" or guide.encoded):
        reader.prepare(views, "Encoding the pool")
    with nullcontext() if fits else reader.in_passing():
        if needs != "candidates":
            scores = spread(space, partial(doubts, measure=needs, settings=settings, seed=seed), looks, guide, list)
            scores = space.progress.track(scores, "Scoring the pool", len(looks))
            return replace(evidence, doubts=np.fromiter(scores, float), settings=settings)
        found = _candidates(space, guide, looks)
    classes, (names, objects) = list(evidence.classes), _known_objects(space, guide, known)
    labels = np.array([classes.index(name) if name in classes else -1 for name in names], int)
    return replace(evidence, candidates=found, known_objects=objects, known_labels=labels)


def looks_at(space: Workspace, model: Model | None, image: ImageRef) -> list[View]:
    return some_tiles(image, model.span(image, space.reader) if model else GLANCE, TILES_PER_LOOK)


def scored(space: Workspace, pool: Sequence[Entry], model: Model | None, count: int, *, cached: bool = True) -> int:
    """How many images a round looks at closely. By default, all whose features can be `cached` for the next."""
    if isinstance(wanted := space.settings.shortlist, int):
        return max(wanted, _FEWEST_OFFERS * count)
    if wanted == "all" or not cached:
        return len(pool)
    sample = [looks_at(space, model, entry.image) for entry in pool[:: len(pool) // 20 + 1]]
    cells = sum(view.rows * view.columns for own in sample for view in own) / len(sample)
    room = int(space.reader.capacity * _POOL_SHARE / cells)
    if len(pool) <= room:
        return len(pool)
    return max(min(room, int(_SHORTLIST_CELLS / cells)), _OFFERS_PER_PICK * count)


def shortlisted(count: int, pool: int) -> str:
    return f"A shortlist of {count:,} of the pool's {pool:,} images was scored; see `shortlist` in fieldpick.toml."


def _sightings(space: Workspace, guide: Opened, views: Sequence[View]) -> Iterator[Detections]:
    """A slow model looks at each view once, however many rounds and interruptions follow."""
    if guide.stamp is None:
        return spread(space, sighted, views, guide)

    def compute(missing: list[View]) -> Generator[dict[str, np.ndarray]]:
        for found in spread(space, sighted, missing, guide):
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
