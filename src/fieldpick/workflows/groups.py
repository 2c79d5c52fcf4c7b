"""Which images are too alike to stand on both sides of a split."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from fieldpick.images import Frame
from fieldpick.picking.coverage import directions
from fieldpick.store.images import Entry

FRAME_NAME = re.compile(r"(.*?)(?:frame|(?<![a-z])f)[ _-]?(\d+)", re.IGNORECASE)
_MOST_BITS_APART = 6
_TWIN_COSINE = 0.88
_STRATA = 12
_CHUNK = 256


class Likeness:
    """Neighbouring frames of a video, near-equal perceptual hashes and, where given, near-equal embeddings."""

    def __init__(self, entries: Sequence[Entry], embeddings: np.ndarray | None = None) -> None:
        self.count = len(entries)
        self._hashes = np.array([entry.fingerprint for entry in entries], np.uint64)
        self._neighbours = np.tile(np.arange(self.count), (2, 1))
        for before, after in (*_consecutive_in_groups(entries), *_consecutive_frames(entries)):
            self._neighbours[0, after], self._neighbours[1, before] = before, after
        self._points = None if embeddings is None else directions(embeddings, embeddings.mean(0))
        if self._points is not None:
            # Where a whole field looks the same, a twin must be far nearer than an image's ordinary neighbours.
            sample = self._points[:: self.count // 2000 + 1]
            rank = -min(len(sample), max(10, len(sample) // 20))
            usual = [np.partition(chunk @ sample.T, rank)[:, rank] for chunk in _chunks(self._points)]
            self._limits = np.maximum(_TWIN_COSINE, 1 - 0.35 * (1 - np.concatenate(usual)))

    def near(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), count) bool; an image is near itself."""
        near = np.bitwise_count(self._hashes[rows, None] ^ self._hashes) <= _MOST_BITS_APART
        near[np.arange(len(rows)), self._neighbours[:, rows]] = True
        if self._points is not None:
            near |= self._points[rows] @ self._points.T > np.minimum(self._limits[rows, None], self._limits)
        return near

    def strata(self, rng: np.random.Generator) -> np.ndarray:
        """(count,) which of a few kinds of scene each image is, by k-means. Without embeddings there is one kind."""
        if self._points is None:
            return np.zeros(self.count, int)
        centres = self._points[rng.permutation(self.count)[:_STRATA]]
        for _ in range(10):
            strata = (self._points @ centres.T).argmax(1)
            centres = directions(np.eye(len(centres), dtype=np.float32)[strata].T @ self._points, np.zeros(1))
        return strata

    def around(self, rows: np.ndarray) -> np.ndarray:
        """(count,) bool: near any of `rows`."""
        return np.any([self.near(chunk).any(0) for chunk in _chunks(rows)], 0)

    def groups(self, rows: np.ndarray) -> list[np.ndarray]:
        """`rows` in sets that are joined by nearness, each in the order in which it spreads from its first image."""
        waiting = np.zeros(self.count, bool)
        waiting[rows] = True
        lonely = np.concatenate([(self.near(chunk) & waiting).sum(1) == 1 for chunk in _chunks(rows)])
        groups = [np.array([row]) for row in rows[lonely]]
        for row in rows[~lonely]:
            rings = [np.array([row])] if waiting[row] else []
            while rings and len(rings[-1]):
                waiting[rings[-1]] = False
                rings.append(np.flatnonzero(self.around(rings[-1]) & waiting))
            groups += [np.concatenate(rings)] if rings else []
        return groups


def first_unalike(fingerprints: Sequence[int], done: Sequence[int], count: int) -> list[int]:
    """The first `count` rows that are no near-duplicate of an earlier one, or of one that is `done`."""
    seen, rows = np.array([*done, *[0] * count], np.uint64), list[int]()
    for row, fingerprint in enumerate(map(np.uint64, fingerprints)):
        if (
            len(rows) < count
            and (np.bitwise_count(seen[: len(done) + len(rows)] ^ fingerprint) > _MOST_BITS_APART).all()
        ):
            seen[len(done) + len(rows)] = fingerprint
            rows.append(row)
    return rows


def count_twins(fingerprints: Sequence[int]) -> int:
    """About how many images nearly repeat an earlier one. Twins lie side by side when sorted from some bit on."""
    hashes, repeats = np.array(fingerprints, np.uint64), np.zeros(len(fingerprints), bool)
    for shift in map(np.uint64, range(1, 64, 4)):
        order = np.argsort(hashes << shift | hashes >> np.uint64(64) - shift, kind="stable")
        alike = np.bitwise_count(hashes[order[1:]] ^ hashes[order[:-1]]) <= _MOST_BITS_APART
        repeats[np.maximum(order[1:], order[:-1])[alike]] = True
    return int(repeats.sum())


def _consecutive_in_groups(entries: Sequence[Entry]) -> Iterator[tuple[int, int]]:
    """So that a group too large to stay whole is cut into stretches, with gaps."""
    last: dict[str, int] = {}
    for row, entry in enumerate(entries):
        if entry.group:
            yield last.get(entry.group, row), row
            last[entry.group] = row


def _consecutive_frames(entries: Sequence[Entry]) -> Iterator[tuple[int, int]]:
    """Rows whose names say that one follows the other in a video, with no frame left out between them."""
    by_name: dict[str | Path, list[tuple[int, Path, int]]] = defaultdict(list)
    for row, entry in enumerate(entries):
        if isinstance(entry.image.piece, Frame):
            by_name[entry.image.path].append((entry.image.piece.stamp, Path(), row))
        elif not entry.image.piece and (frame := FRAME_NAME.match(entry.image.path.stem)):
            by_name[frame[1] or entry.image.path.parent].append((int(frame[2]), entry.image.path.parent, row))
    for frames in by_name.values():
        # One video may be spread over train/ and val/, but a number that comes twice means a video to each folder.
        repeats = len({number for number, _, _ in frames}) < len(frames)
        ordered = sorted((folder if repeats else Path(), number, row) for number, folder, row in frames)
        steps = [
            (after[1] - before[1], before[2], after[2]) for before, after in pairwise(ordered) if before[0] == after[0]
        ]
        usual = np.median([step for step, _, _ in steps] or [0])
        yield from ((before, after) for step, before, after in steps if step < 2 * usual)


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _CHUNK + 1)
