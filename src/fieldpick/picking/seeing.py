"""`oracle` and `stratified`. They see the hidden labels, so only a simulation can run them."""

import numpy as np

from fieldpick.picking import Evidence, Pick


def balanced(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    """Each pick adds the most to the classes that have the least. Objects of one image count by their root."""
    assert evidence.true_counts is not None and evidence.known_counts is not None
    offers, have = np.sqrt(evidence.true_counts), np.sqrt(evidence.known_counts).sum(0)
    luck, picks = rng.uniform(0.9, 1, evidence.count), []
    for _ in range(min(count, evidence.count)):
        gains = (np.log1p(offers / (1 + have)).sum(1) + 1e-9) * luck
        image = int(gains.argmax())
        picks.append(Pick(image, float(gains[image]), "its hidden labels hold the scarcest classes"))
        have, luck[image] = have + offers[image], 0
    return picks


def stratified(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    """A random draw that keeps each stratum at its share. An image's stratum is its rarest class."""
    assert evidence.true_counts is not None and evidence.known_counts is not None
    holds = np.concatenate([evidence.true_counts, evidence.known_counts]) > 0
    strata = np.where(holds.any(1), (holds / np.maximum(holds.sum(0), 1)).argmax(1), -1)
    turns = np.empty(evidence.count)
    for stratum in np.unique(strata[: evidence.count]):
        rows, size = np.flatnonzero(strata[: evidence.count] == stratum), np.count_nonzero(strata == stratum)
        turns[rows] = (size - len(rows) + rng.permutation(len(rows)) + rng.random()) / size
    return [Pick(int(image), 0.0, "drawn at random from its stratum") for image in np.argsort(turns)[:count]]
