"""`entropy`, `bald` and `powerbald`: the images that the model doubts most.

`powerbald` is from Kirsch and others, "Stochastic Batch Acquisition: A Simple Baseline for Deep Active Learning".
"""

import numpy as np

from fieldpick.picking import Evidence, Pick, chance


def highest(evidence: Evidence, count: int, rng: np.random.Generator, *, of: str) -> list[Pick]:
    if evidence.doubts is None:
        return chance.for_want_of_a_model(evidence, count, rng)
    doubts = np.nan_to_num(evidence.doubts)
    return _picks(evidence.doubts, np.lexsort((rng.random(len(doubts)), -doubts))[:count], f"its {of} is")


def drawn_by_power(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    """Sorting by the log of a weight plus Gumbel noise is drawing by that weight without replacement."""
    if evidence.doubts is None:
        return chance.for_want_of_a_model(evidence, count, rng)
    weights = np.log(np.nan_to_num(evidence.doubts) + 1e-12) / evidence.settings.temperature
    order = np.argsort(-weights - rng.gumbel(size=len(weights)))
    return _picks(evidence.doubts, order[:count], "drawn with a chance that grows with its BALD score,")


def _picks(doubts: np.ndarray, images: np.ndarray, words: str) -> list[Pick]:
    return [
        Pick(image, 0.0, "the model finds nothing here")
        if np.isnan(doubts[image])
        else Pick(image, float(doubts[image]), f"{words} {doubts[image]:.3g}")
        for image in images.tolist()
    ]
