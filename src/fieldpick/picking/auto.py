"""`auto`: the classes with the fewest labels first, and what may be a class not yet seen, spread over the pool."""

import numpy as np

from fieldpick.labels import CONFIDENT
from fieldpick.labels.classmap import BACKGROUND
from fieldpick.labels.detections import Detections
from fieldpick.picking import Candidates, Evidence, Pick, coverage
from fieldpick.picking.contents import regressed
from fieldpick.picking.coverage import Cover, directions, novelty, standing

NO_MODEL = "no model yet; "
_OBJECTS_PER_IMAGE = 6
_FAINTEST = 0.15
_COVER_POWER = 0.2
_CURIOSITY = 300  # over the square of the number of labels, and ten
_PIXEL_CURIOSITY = 30  # a class map names every pixel, so a weak region is a poor sign of a new class
_STRANGEST = 12  # the power on an image's rank: only the top tenth or so stand out
_WEAKNESS = 10  # a weak detection against an unfamiliar object or scene, as a sign of a new class


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    found, counts = evidence.candidates, evidence.known_counts
    if found is None:
        return [one._replace(reason=NO_MODEL + one.reason) for one in coverage.pick(evidence, count, rng)]
    assert counts is not None and evidence.known_objects is not None
    cover, centre = Cover(evidence, rng), found.embeddings.mean(0)
    objects, known = directions(found.embeddings, centre), directions(evidence.known_objects, centre)
    best = np.lexsort((-found.scores, found.images))[_starts(found)]
    offers, fresh = _offers(evidence, best, cover, objects, known, rng), novelty(cover.points, cover.known)
    scenes = fresh + 1e-6
    signs = _WEAKNESS * _ranks(-found.scores[best]) + _ranks(novelty(objects[best], known)) + _ranks(scenes)
    strangeness, have, picks = _ranks(signs) ** _STRANGEST, np.sqrt(np.nan_to_num(counts)).sum(0), []
    keenness = _PIXEL_CURIOSITY if BACKGROUND in evidence.classes else _CURIOSITY
    for labelled in range(len(counts), len(counts) + min(count, evidence.count)):
        needs = 1 / (1 + have)
        curiosity = keenness / (10 + labelled) ** 2 * strangeness * (fresh / scenes) ** 2
        choice = cover.take(offers @ needs + curiosity + 1e-9, _COVER_POWER)
        offer, row = offers[choice.image], best[choice.image]
        if curiosity[choice.image] < offer @ needs:
            label = int((offer * needs).argmax())
            seen = f" (certainty {found.scores[row]:.2f})" if found.labels[row] == label else ""
            reason = _for_a_class(evidence.classes[label] + seen, offer[label], counts[:, label])
        else:
            reason = _for_curiosity(evidence.classes[found.labels[row]], found.scores[row])
        picks.append(Pick(choice.image, choice.gain, f"{reason}; {standing(choice)}"))
        have, fresh = have + offer, np.minimum(fresh, (1 - cover.points @ cover.points[choice.image]).clip(0))
    return picks


def _offers(
    evidence: Evidence, best: np.ndarray, cover: Cover, objects: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(N, classes) the root of how many objects each image is likely to hold. `best` is its likeliest candidate."""
    found, counts, labels = evidence.candidates, evidence.known_counts, evidence.known_labels
    assert found is not None and counts is not None and labels is not None
    shares, named, labelled = _shares(found.class_scores), labels >= 0, ~np.isnan(counts).any(1)
    if named.any():
        kinds = np.eye(len(evidence.classes))[labels[named]]
        shares = _shares(shares + _shares(regressed(known[named], kinds, objects, rng)))
    real = np.minimum(found.scores / CONFIDENT, 1)
    real[best] **= 0.5  # a class with few labels is seen only faintly
    chances, starts = shares * real[:, None], _starts(found)
    offers = np.sqrt(np.maximum.reduceat(chances, starts) * np.add.reduceat(chances, starts))
    if labelled.any():
        offers = (2 * offers + regressed(cover.known[labelled], np.sqrt(counts[labelled]), cover.points, rng)) / 3
    return offers * [name != BACKGROUND for name in evidence.classes]


def _for_a_class(name: str, offer: float, counts: np.ndarray) -> str:
    holding, labelled = np.count_nonzero(counts > 0), np.count_nonzero(counts >= 0)
    rare = f", a rare class: labelled in {holding:,} of {labelled:,} images" if 4 * holding < labelled else ""
    return f"{'probably' if offer >= 0.5 else 'perhaps'} {name}{rare}"


def _for_curiosity(name: str, score: float) -> str:
    if score < _FAINTEST or name == BACKGROUND:
        return "the model finds nothing that it knows"
    return f"unfamiliar; the model's best guess is {name} (certainty {score:.2f})"


def _starts(found: Candidates) -> np.ndarray:
    return np.unique(found.images, return_index=True)[1]


def _shares(scores: np.ndarray) -> np.ndarray:
    return scores / np.maximum(scores.sum(1, keepdims=True), 1e-9)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1; equal values share their middle rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") + 1) / 2 / len(values)


def strongest(found: Detections) -> Detections:
    """An image's candidates: its best object, however faint, then the best of each other class, then the likeliest."""
    order = np.argsort(-found.scores, kind="stable")[: max(1, int((found.scores >= _FAINTEST).sum()))]
    later = np.ones(len(order), bool)
    later[np.unique(found.labels[order], return_index=True)[1]] = False
    return found.where(order[np.sort(np.argsort(later, kind="stable")[:_OBJECTS_PER_IMAGE])])
