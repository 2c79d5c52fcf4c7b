"""`random`: the baseline that every other strategy has to beat."""

import numpy as np

from fieldpick.picking import Evidence, Pick


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    return [Pick(int(image), 0.0, "drawn at random") for image in rng.permutation(evidence.count)[:count]]


def for_want_of_a_model(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    """The papers' first batches are random too."""
    return [one._replace(reason="drawn at random: there is no model yet") for one in pick(evidence, count, rng)]
