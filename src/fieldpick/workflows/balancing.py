"""Choosing whole blocks for each held-out split, so that every class gets about its share."""

from collections.abc import Mapping

import numpy as np

_TRIES = 30
_IMAGES_WEIGHT = 3  # against 1 for each class
_MOST_OFFERED = 256


def balanced(
    contents: np.ndarray, movable: np.ndarray, shares: Mapping[str, float], rng: np.random.Generator
) -> list[str]:
    """A split for each block. `contents` is (blocks, 1 + classes): its images, then its objects of each class."""
    parts = contents / np.maximum(contents.sum(0), 1)
    weights = np.append(_IMAGES_WEIGHT, contents[:, 1:].any(0))
    # A class that is in too few blocks for every split to have one stays in training.
    movable = movable & ~(contents[:, 1:] > 0)[:, (contents[:, 1:] > 0).sum(0) == 1].any(1)

    def error(held: np.ndarray, share: float) -> np.ndarray:
        return ((held / share - 1) ** 2 + (held == 0)) @ weights

    def attempt() -> tuple[float, list[str]]:
        splits, free, left, total = np.full(len(parts), "pool"), np.flatnonzero(movable).tolist(), len(parts), 0.0
        for split, share in shares.items():
            held = np.zeros(parts.shape[1])
            while free and left > 1:
                # A few blocks at random are on offer, so that it is still a draw and not the most typical.
                places = rng.choice(len(free), min(len(free), 8 if held[0] < 0.9 * share else _MOST_OFFERED), False)
                offered = [free[place] for place in places]
                errors = error(held + parts[offered], share) + 9 * (held[0] + parts[offered, 0] > 1.25 * share)
                if held[0] >= 0.9 * share and errors.min() >= error(held, share):
                    break
                if held[0] and held[0] + parts[offered, 0].min() - share > share - held[0]:
                    break
                best = free.pop(places[errors.argmin()])
                splits[best], left, held = split, left - 1, held + parts[best]
            total += float(error(held, share))
        lacking = ((parts[splits == "pool"].sum(0) == 0) * weights).sum()
        return total + 100 * lacking, splits.tolist()

    return min(attempt() for _ in range(max(1, min(_TRIES, 30_000 // len(parts)))))[1]
