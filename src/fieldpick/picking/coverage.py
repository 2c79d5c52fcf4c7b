"""Greedy coverage: choose the images that stand for the most of what is not covered yet."""

from typing import NamedTuple

import numpy as np

from fieldpick.picking import Evidence, Pick

_MOST_TARGETS = 2048
_CHUNK = 2048
_REFRESH = 32
_WIDTH, _CROWD = 2, 12  # how fast likeness fades with the angle: for covering, and for counting close neighbours


class Choice(NamedTuple):
    image: int
    gain: float  # its share of all that was uncovered at the start
    stands_for: int  # about how many other images are now nearest to it


def directions(embeddings: np.ndarray, centre: np.ndarray) -> np.ndarray:
    moved = embeddings.astype(np.float32) - centre.astype(np.float32)
    return moved / np.maximum(np.linalg.norm(moved, axis=1, keepdims=True), 1e-9)


def likeness(first: np.ndarray, second: np.ndarray, sharpness: float = _WIDTH) -> np.ndarray:
    """From 0 to 1, between each of the `first` unit vectors and each of the `second`."""
    return np.exp(sharpness * (first @ second.T - 1))


def novelty(points: np.ndarray, known: np.ndarray) -> np.ndarray:
    """From 0 to 2: how far each unit vector is from the nearest known one."""
    return np.concatenate([1 - (one @ known.T).max(1, initial=-1) for one in chunks(points)]).clip(0)


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _CHUNK + 1)


class Cover:
    """The weighted sum, over the images on offer, of their best likeness to a known or chosen one.

    An image weighs less the more close neighbours it has, so a small cluster counts about as much as a large one.
    """

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        assert evidence.embeddings is not None and evidence.known_images is not None
        centre = evidence.embeddings.mean(0)
        self.points, self.known = directions(evidence.embeddings, centre), directions(evidence.known_images, centre)
        # In a large pool, weighted samples stand for all images, so that the cost grows only with the pool.
        sample = rng.permutation(evidence.count)[:_MOST_TARGETS]
        crowds = np.concatenate([likeness(one, self.points[sample], _CROWD).sum(1) for one in chunks(self.points)])
        crowds[sample] -= 1
        weights = 1 / (1 + crowds.clip(0) * evidence.count / len(sample))
        chances = np.minimum(1, weights / weights.sum() * _MOST_TARGETS + (evidence.count <= _MOST_TARGETS))
        self._rows = np.flatnonzero(rng.random(evidence.count) < chances)
        self._targets, self._chances = self.points[self._rows], chances[self._rows]
        self._worth = (weights / chances)[self._rows].astype(np.float32)
        self._covered = np.max([likeness(one, self._targets).max(0, initial=0) for one in chunks(self.known)], 0)
        self._uncovered = max(float((1 - self._covered) @ self._worth), 1e-12)
        self._gains = np.concatenate([self._gain(one) for one in chunks(self.points)])
        self.novelty = novelty(self.points, self.known)  # it falls as images are taken
        self._free = np.ones(evidence.count, bool)

    def take(self, appeal: np.ndarray | float = 1, power: float = 1) -> Choice:
        """Choose the image with the highest `appeal` times its gain to the `power`."""
        fresh = ~self._free
        while True:  # gains only ever fall, so few need a second look
            merits = np.where(self._free, appeal * (self._gains + 1e-9) ** power, -1)
            if fresh[image := int(merits.argmax())]:
                break
            stale = np.flatnonzero(~fresh)
            stale = stale[np.argpartition(-merits[stale], min(_REFRESH, len(stale) - 1))[:_REFRESH]]
            self._gains[stale], fresh[stale] = self._gain(self.points[stale]), True
        alike = likeness(self.points[image], self._targets)
        nearer = (alike > self._covered) & (alike > np.exp(-1)) & (self._rows != image)
        self._covered, self._free[image] = np.maximum(self._covered, alike), False
        self.novelty = np.minimum(self.novelty, (1 - self.points @ self.points[image]).clip(0))
        stands_for = min(round((1 / self._chances[nearer]).sum()), len(self.points) - 1)
        return Choice(image, float(self._gains[image]) / self._uncovered, stands_for)

    def _gain(self, points: np.ndarray) -> np.ndarray:
        return (likeness(points, self._targets) - self._covered).clip(0) @ self._worth


def pick(evidence: Evidence, count: int, rng: np.random.Generator) -> list[Pick]:
    cover = Cover(evidence, rng)
    choices = (cover.take() for _ in range(min(count, evidence.count)))
    return [Pick(one.image, one.gain, standing(one)) for one in choices]


def standing(choice: Choice) -> str:
    if not choice.stands_for:
        return "unlike what is labelled so far"
    return f"stands for {choice.stands_for:,} similar image{'s' * (choice.stands_for > 1)}"
