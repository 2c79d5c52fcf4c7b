"""Greedy coverage: choose the images that stand for the most of what is not covered yet."""

from typing import NamedTuple

import numpy as np

from fieldpick.picking import Evidence, Pick

_MOST_TARGETS = 2048
_CHUNK = 2048
_REFRESH = 16
_WIDTH, _CROWD = 2, 12  # how fast likeness fades with the angle: for covering, and for counting close neighbours


class Choice(NamedTuple):
    image: int
    gain: float  # its share of all that was uncovered at the start
    stands_for: int  # about how many other images are now nearest to it


def directions(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    moved = np.subtract(embeddings, centre, dtype=np.float32)
    moved /= np.maximum(np.einsum("nd,nd->n", moved, moved) ** 0.5, 1e-9)[:, None]
    return moved


def likeness(first: np.ndarray, second: np.ndarray, sharpness: float = _WIDTH) -> np.ndarray:
    """From 0 to 1, between each of the `first` unit vectors and each of the `second`."""
    values = (first * sharpness) @ second.T
    values -= sharpness
    return np.exp(values, out=values)


def novelty(points: np.ndarray, known: np.ndarray) -> np.ndarray:
    """From 0 to 2: how far each unit vector is from the nearest known one."""
    return np.concatenate([1 - (one @ known.T).max(1, initial=-1) for one in chunks(points)]).clip(0)


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _CHUNK + 1)


def kinds(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The centres of up to `count` clusters of unit vectors, by k-means on a sample."""
    sample = points[rng.permutation(len(points))[: max(_MOST_TARGETS, 50 * count)]]
    centres = sample[:count]
    for _ in range(10):
        members = np.arange(len(centres))[:, None] == (sample @ centres.T).argmax(1)
        centres = directions(members.astype(np.float32) @ sample, np.zeros(1))
    return centres


class Cover:
    """The weighted sum, over the images on offer, of their best likeness to a known or chosen one.

    An image weighs less the more close neighbours it has, so a small cluster counts about as much as a large one.
    """

    def __init__(self, evidence: Evidence, rng: np.random.Generator, wanted: int | None = None) -> None:
        """If only `wanted` images are to be taken for their gain alone, a large pool's sample is choice enough."""
        assert evidence.embeddings is not None and evidence.known_images is not None
        centre = evidence.embeddings.mean(0)
        self.points, self.known = directions(evidence.embeddings, centre), directions(evidence.known_images, centre)
        # In a large pool, weighted samples stand for all images, so that the cost grows only with the pool.
        sample = rng.permutation(evidence.count)[:_MOST_TARGETS]
        crowd, ones = self.points[sample], np.ones(len(sample), np.float32)
        crowds = np.concatenate([likeness(one, crowd, _CROWD) @ ones for one in chunks(self.points)])
        crowds[sample] -= 1
        weights = 1 / (1 + crowds.clip(0) * evidence.count / len(sample))
        chances = np.minimum(1, weights / weights.sum() * _MOST_TARGETS + (evidence.count <= _MOST_TARGETS))
        self._rows = np.flatnonzero(rng.random(evidence.count) < chances)
        self._targets, self._chances = self.points[self._rows], chances[self._rows]
        self._worth = (weights / chances)[self._rows].astype(np.float32)
        self._covered = np.max([likeness(one, self._targets).max(0, initial=0) for one in chunks(self.known)], 0)
        self._uncovered = max(float((1 - self._covered) @ self._worth), 1e-12)
        sampled = len(self._rows) == evidence.count or (wanted is not None and 2 * wanted <= len(self._rows))
        self._offered = self._rows if sampled else np.arange(evidence.count)
        self._table = likeness(self._targets, self._targets) if sampled else None
        self._gains = np.full(len(self._offered), self._uncovered, np.float32)  # at most
        self._free = np.ones(len(self._offered), bool)

    def take(self, appeal: np.ndarray | float = 1, power: float = 1) -> Choice:
        """Choose the image with the highest `appeal` times its gain to the `power`."""
        appeal = np.broadcast_to(appeal, len(self._offered))
        merits, best, most, count = np.where(self._free, appeal * (self._gains + 1e-9) ** power, -1), 0, -1.0, _REFRESH
        while len(stale := np.flatnonzero(merits > most)):  # gains only ever fall, so few need a second look
            stale = np.sort(stale[np.argpartition(-merits[stale], min(count, len(stale) - 1))[:count]])
            self._gains[stale] = np.maximum(self._alike(stale) - self._covered, 0) @ self._worth
            fresh = appeal[stale] * (self._gains[stale] + 1e-9) ** power
            if fresh.max() > most:
                best, most = int(stale[fresh.argmax()]), fresh.max()
            merits[stale], count = -1, min(2 * count, max(_CHUNK, len(merits) // 32) // 8)
        image, alike = int(self._offered[best]), self._alike(np.array([best]))[0]
        nearer = (alike > self._covered) & (alike > np.exp(-1)) & (self._rows != image)
        self._covered, self._free[best] = np.maximum(self._covered, alike), False
        stands_for = min(round((1 / self._chances[nearer]).sum()), len(self.points) - 1)
        return Choice(image, float(self._gains[best]) / self._uncovered, stands_for)

    def _alike(self, offered: np.ndarray) -> np.ndarray:
        return likeness(self.points[offered], self._targets) if self._table is None else self._table[offered]


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    cover = Cover(evidence, rng, count)
    choices = (cover.take() for _ in range(min(count, evidence.count)))
    return [Pick(one.image, one.gain, standing(one)) for one in choices]


def standing(choice: Choice) -> str:
    if not choice.stands_for:
        return "unlike what is labelled so far"
    return f"stands for {choice.stands_for:,} similar image{'s' * (choice.stands_for > 1)}"
