"""`auto`: cover the pool's objects, the doubtful and the rare ones first."""

import numpy as np

from fieldpick.labels.classmap import BACKGROUND
from fieldpick.labels.detections import Detections
from fieldpick.picking import Candidates, Evidence, Pick
from fieldpick.picking.coverage import cover, directions
from fieldpick.picking.doubt import class_entropy

_OBJECTS_PER_IMAGE = 6
_FAINTEST = 0.15
_RARITY_DAMPING = 3


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    if evidence.candidates is None:
        return _cold_start(evidence, count, rng)
    found = evidence.candidates
    assert evidence.known_objects is not None
    centre = found.embeddings.mean(0)
    points, known = directions(found.embeddings, centre), directions(evidence.known_objects, centre)
    pool_images = _images_by_class(found)
    picks = []
    for choice in cover(points, found.images, object_weights(found), known, count, rng):
        label, score = found.labels[choice.point], found.scores[choice.point]
        name, share = evidence.classes[label], pool_images[label] / evidence.count
        parts = [f"{'probably' if score >= 0.5 else 'perhaps'} {name} (certainty {score:.2f})"]
        if score < _FAINTEST or name == BACKGROUND:
            parts = ["the model finds nothing that it knows"]
        elif share < 0.5 / len(evidence.classes):
            parts.append(f"a rare class, seen in {pool_images[label]:,} of {evidence.count:,} images")
        rivals = np.argsort(-found.class_scores[choice.point])
        rival = next((other for other in rivals if other != label), None)
        if rival is not None and score >= _FAINTEST and found.class_scores[choice.point, rival] > 0.3 * score:
            parts.append(f"could be {evidence.classes[rival]}")
        picks.append(Pick(choice.image, choice.gain, "; ".join([*parts, _stands_for(choice.stands_for)])))
    return picks


def strongest(found: Detections) -> Detections:
    """An image's candidates: its few likeliest objects, and always its best one, however faint."""
    order = np.argsort(-found.scores, kind="stable")[:_OBJECTS_PER_IMAGE]
    return found.where(order[: max(1, int((found.scores >= _FAINTEST).sum()))])


def object_weights(found: Candidates) -> np.ndarray:
    """Class entropy / objects in its image / (3 + the pool's images predicted to hold its class)."""
    doubt = class_entropy(found.class_scores) + 1e-4  # so that a model that is sure of everything still covers
    return doubt / np.bincount(found.images)[found.images] / (_RARITY_DAMPING + _images_by_class(found)[found.labels])


def _images_by_class(found: Candidates) -> np.ndarray:
    pairs = np.unique(np.stack([found.images, found.labels]), axis=1)
    return np.bincount(pairs[1], minlength=found.class_scores.shape[1])


def _cold_start(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    assert evidence.embeddings is not None and evidence.known_images is not None
    centre = evidence.embeddings.mean(0)
    points, known = directions(evidence.embeddings, centre), directions(evidence.known_images, centre)
    choices = cover(points, np.arange(evidence.count), np.ones(evidence.count), known, count, rng)
    return [Pick(one.image, one.gain, f"no model yet; {_stands_for(one.stands_for)}") for one in choices]


def _stands_for(others: int) -> str:
    if not others:
        return "unlike what is labelled so far"
    return f"stands for {others:,} similar image{'s' * (others > 1)}"


def shortlist(embeddings: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The funnel's order: a draw that favours images unlike the labelled ones, and differs each round."""
    centre = embeddings.mean(0)
    points, known = directions(embeddings, centre), directions(known, centre)
    nearest = [(chunk @ known.T).max(1, initial=-1) for chunk in np.array_split(points, len(points) // 2048 + 1)]
    return np.argsort(rng.exponential(size=len(points)) / (1.001 - np.concatenate(nearest)) ** 2)
