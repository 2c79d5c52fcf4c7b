"""What a strategy is told of the images on offer. Only those that need a model or the encoder load torch."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.labels.classmap import pixel_classes
from fieldpick.options import Uncertainty
from fieldpick.picking import Evidence, Needs
from fieldpick.picking.funnel import shortlist
from fieldpick.store.images import Entry
from fieldpick.workflows.glancing import embeddings
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.workflows.opening import Opened

type Truth = Mapping[ImageRef, Counter[str]]  # objects by class


def offer(
    space: Workspace,
    pool: list[Entry],
    needs: Needs,
    guide: Opened | None,
    settings: Uncertainty,
    truth: Truth | None,
    count: int,
    rng: np.random.Generator,
    notes: list[str],
) -> tuple[list[Entry], Evidence]:
    """The images on offer, which are fewer than the pool if it goes through the funnel, and their evidence."""
    evidence = Evidence(len(pool))
    if needs == "nothing":
        return pool, evidence
    every = (entry for state in ("labelled", "out") for entry in space.store.images.all(split="pool", state=state))
    known = sorted(every, key=lambda entry: entry.id)
    gone = {entry.id for entry in space.store.images.missing(known)}
    known = [entry for entry in known if entry.id not in gone]
    if needs == "order":
        places = _places(pool + known)
        return pool, replace(evidence, places=places[: len(pool)], known_places=places[len(pool) :])
    names = guide.model.classes if guide and needs == "candidates" else space.store.labels.classes()
    classes, labelled = (
        pixel_classes(names) if space.settings.task == "semantic" else names,
        space.store.labels.counts("pool"),
    )
    known_counts = _table([labelled.get(entry.id, Counter()) for entry in known], classes).astype(float)
    known_counts[[entry.id not in labelled for entry in known]] = np.nan
    true_counts = _table([truth[entry.image] for entry in pool], classes) if truth else None
    evidence = replace(evidence, classes=classes, known_counts=known_counts, true_counts=true_counts)
    if needs in ("embeddings", "candidates"):
        evidence = _with_embeddings(space, evidence, pool, known)
    if not guide or needs in ("embeddings", "truth"):
        return pool, evidence
    from fieldpick.workflows.evidence import gather, scored, shortlisted

    if (most := scored(space, pool, guide.model, count, cached=needs == "candidates" or guide.encoded)) < len(pool):
        notes.append(shortlisted(most, len(pool)))
        seen = evidence if needs == "candidates" else _with_embeddings(space, evidence, pool, known)
        pool = [pool[row] for row in shortlist(seen, most, rng)]
        evidence = _with_embeddings(space, evidence, pool, known)
    return pool, gather(space, evidence, pool, known, needs, settings, guide, rng)


def _with_embeddings(space: Workspace, evidence: Evidence, pool: list[Entry], known: list[Entry]) -> Evidence:
    table = embeddings(space, [entry.image for entry in pool + known])
    return replace(evidence, count=len(pool), embeddings=table[: len(pool)], known_images=table[len(pool) :])


def _table(counts: Sequence[Counter[str]], classes: Sequence[str]) -> np.ndarray:
    return np.reshape([[one[name] for name in classes] for one in counts], (len(counts), len(classes)))


def _places(entries: Sequence[Entry]) -> np.ndarray:
    """By the camera's clock where all have one, and then by name, with frame 9 before frame 10."""
    timed = all(entry.taken is not None for entry in entries)

    def key(row: int) -> tuple[float | None, str]:
        path = entries[row].image.path.with_name(entries[row].image.name)
        return entries[row].taken if timed else 0, re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    return np.argsort(sorted(range(len(entries)), key=key))
