"""Greedy coverage: choose the images whose contents stand for the most of what is not covered yet."""

import heapq
from typing import NamedTuple

import numpy as np

_MOST_TARGETS = 4096
_CHUNK = 2048


class Choice(NamedTuple):
    image: int
    gain: float  # its share of all the weight that was uncovered at the start
    point: int  # the point of this image that did the most
    stands_for: int  # about how many images hold a point that is now nearest to it


def directions(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    moved = embeddings.astype(np.float32) - centre.astype(np.float32)
    return moved / np.maximum(np.linalg.norm(moved, axis=1, keepdims=True), 1e-9)


def cover(
    points: np.ndarray, images: np.ndarray, weights: np.ndarray, known: np.ndarray, count: int, rng: np.random.Generator
) -> list[Choice]:
    """Raise the weighted sum, over `points`, of their best likeness to a known or chosen one.

    `points` and `known` are unit vectors; `images` says, in rising order, which image holds each point.
    """
    # In a large pool a weighted sample stands for all points, so that the cost grows only with the pool.
    chances = (
        np.minimum(1, weights / weights.sum() * _MOST_TARGETS) if len(points) > _MOST_TARGETS else np.ones(len(points))
    )
    sampled = np.flatnonzero(rng.random(len(points)) < chances)
    targets, worth = points[sampled].T.copy(), (weights / chances)[sampled].astype(np.float32)

    def likeness(vectors: np.ndarray) -> np.ndarray:
        return np.exp(2 * (vectors @ targets - 1))

    covered = np.zeros(len(sampled), np.float32)
    for start in range(0, len(known), _CHUNK):
        covered = np.maximum(covered, likeness(known[start : start + _CHUNK]).max(0))
    uncovered = max(float((1 - covered) @ worth), 1e-12)
    owners, starts = np.unique(images, return_index=True)
    stops = [*starts[1:], len(points)]

    def gain(row: int) -> float:
        return float((likeness(points[starts[row] : stops[row]]).max(0) - covered).clip(0) @ worth)

    # An image's gain is at most the sum of its points' gains, and only ever falls: few need a second look.
    alone = [
        (likeness(points[start : start + _CHUNK]) - covered).clip(0) @ worth for start in range(0, len(points), _CHUNK)
    ]
    limits = np.add.reduceat(np.concatenate(alone), starts)
    queue = [
        (-float(limit), tie, row) for row, (limit, tie) in enumerate(zip(limits, rng.random(len(limits)), strict=True))
    ]
    heapq.heapify(queue)
    choices: list[Choice] = []
    while queue and len(choices) < count:
        _, tie, row = heapq.heappop(queue)
        gained = gain(row)
        if queue and gained < -queue[0][0]:
            heapq.heappush(queue, (-gained, tie, row))
            continue
        alike = likeness(points[starts[row] : stops[row]])
        best = int(((alike - covered).clip(0) @ worth).argmax())
        nearer = sampled[(alike[best] > covered) & (alike[best] > np.exp(-1))]
        stands_for = len(set(images[nearer]) - {owners[row]}) * (1 / chances[nearer]).mean() if len(nearer) else 0
        covered = np.maximum(covered, alike.max(0))
        choices.append(
            Choice(
                int(owners[row]), gained / uncovered, int(starts[row] + best), round(min(stands_for, len(owners) - 1))
            )
        )
    return choices
