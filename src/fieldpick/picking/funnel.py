"""Which images of a large pool are worth a model's look, by their short embeddings alone."""

import numpy as np

from fieldpick.labels.classmap import BACKGROUND
from fieldpick.picking import Evidence
from fieldpick.picking.contents import regressed
from fieldpick.picking.coverage import directions, novelty

_SHARPNESS = 4


def shortlist(evidence: Evidence, count: int, rng: np.random.Generator) -> np.ndarray:
    """A draw, new each round: half for the classes with the fewest labels, half for what is unlike all labels."""
    assert evidence.embeddings is not None and evidence.known_images is not None and evidence.known_counts is not None
    every, counts = (evidence.embeddings, evidence.known_images), evidence.known_counts
    # Not centred, or a field that looks the same all over would be noise in which each image is new.
    chances = _shares((0.001 + novelty(*(directions(one, np.zeros(1)) for one in every))) ** _SHARPNESS)
    if (labelled := ~np.isnan(counts).any(1)).any():
        points, known = (directions(one, evidence.embeddings.mean(0)) for one in every)
        held = np.sqrt(counts[labelled]) * [name != BACKGROUND for name in evidence.classes]
        needs = _shares(held.any(0) / (1 + held.sum(0)))
        chances = chances + _shares(regressed(known[labelled], held, points, rng) ** _SHARPNESS) @ needs
    return np.sort(np.argsort(rng.exponential(size=len(chances)) / chances)[:count])


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(0), 1e-30)
