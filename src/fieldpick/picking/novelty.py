"""How unlike every labelled object an object is."""

import numpy as np

from fieldpick.picking.coverage import directions

FEWEST_IMAGES = 5
_USUAL = 99  # the percentile of the labelled objects that sets the bar


class Novelty:
    def __init__(self, known: np.ndarray, images: np.ndarray) -> None:
        """`known` is (L, D) embeddings of labelled objects, and `images` says which image holds each."""
        self._known = directions(known, np.zeros(1))
        likeness = np.where(images[:, None] == images, -1, self._known @ self._known.T)
        self._bar = max(float(np.percentile(1 - likeness.max(1), _USUAL)), 1e-6)

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        """(N,) over 1 where an object is further from all labelled ones than those are from other images' objects."""
        return (1 - (directions(embeddings, np.zeros(1)) @ self._known.T).max(1)).clip(0) / self._bar
