"""`random`: the baseline that every other strategy has to beat."""

import numpy as np

from fieldpick.picking import Evidence, Pick


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    return [Pick(int(image), 0.0, "drawn at random") for image in rng.permutation(evidence.count)[:count]]
