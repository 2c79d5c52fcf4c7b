"""Which images are too alike to stand on both sides of a split."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from fieldpick.images import Frame
from fieldpick.picking.coverage import directions, kinds
from fieldpick.store.images import Entry
from fieldpick.workflows import twins

FRAME_NAME = re.compile(r"(.*?)(?:frame|(?<![a-z])f)[ _-]?(\d+)", re.IGNORECASE)
_STRATA = 12


class Likeness:
    """Neighbouring frames of a video, near-equal perceptual hashes and, where given, near-equal embeddings."""

    def __init__(self, entries: Sequence[Entry], embeddings: np.ndarray | None = None) -> None:
        self.count = count = len(entries)
        self._twins = [twins.by_hash(np.array([entry.fingerprint for entry in entries], np.uint64))]
        self._points = None if embeddings is None else directions(embeddings, embeddings.mean(0))
        self._twins += [] if self._points is None else [twins.by_embedding(self._points)]
        following = np.array([*_consecutive_in_groups(entries), *_consecutive_frames(entries)], int).reshape(-1, 2)
        first, second = np.hstack([following.T, *(one.pairs for one in self._twins)])
        links = np.concatenate([first * count + second, second * count + first, np.arange(count) * (count + 1)])
        links.sort()
        links = links[np.diff(links, prepend=-1) > 0]
        self._near, self._starts = links % max(count, 1), np.searchsorted(links, np.arange(count + 1) * count).tolist()

    def around(self, rows: np.ndarray) -> np.ndarray:
        """The rows that are near any of `rows`, in rising order. An image is near itself."""
        listed = (self._listed(row) for row in rows.tolist())
        return np.unique(np.concatenate([*listed, *(one.among_crowded(rows) for one in self._twins)]))

    def beside(self, chosen: np.ndarray) -> np.ndarray:
        """(count,) bool: near any of those that are `chosen`."""
        near = np.zeros(self.count, bool)
        near[self.around(np.flatnonzero(chosen))] = True
        return near

    def strata(self, rng: np.random.Generator) -> np.ndarray:
        """(count,) which of a few kinds of scene each image is. Without embeddings there is one kind."""
        if self._points is None:
            return np.zeros(self.count, int)
        return (self._points @ kinds(self._points, _STRATA, rng).T).argmax(1)

    def groups(self, rows: np.ndarray) -> list[np.ndarray]:
        """`rows` in sets that are joined by nearness, each in the order in which it spreads from its first image."""
        waiting, groups = set(rows.tolist()), []
        for row in rows.tolist():
            group, ring = list[int](), waiting & {row}
            while ring:
                waiting -= ring
                group += sorted(ring)
                ring = {other for one in ring for other in self._listed(one).tolist() if other in waiting}
            groups += [np.array(group)] if group else []
        return sorted(groups, key=lambda group: len(group) > 1)

    def _listed(self, row: int) -> np.ndarray:
        return self._near[self._starts[row] : self._starts[row + 1]]


def first_unalike(fingerprints: Sequence[int], done: Sequence[int], count: int) -> list[int]:
    """The first `count` rows that are no near-duplicate of an earlier one, or of one that is `done`."""
    seen, rows = np.array([*done, *[0] * count], np.uint64), list[int]()
    for row, fingerprint in enumerate(map(np.uint64, fingerprints)):
        if (
            len(rows) < count
            and (np.bitwise_count(seen[: len(done) + len(rows)] ^ fingerprint) > twins.MOST_BITS_APART).all()
        ):
            seen[len(done) + len(rows)] = fingerprint
            rows.append(row)
    return rows


def count_twins(fingerprints: Sequence[int]) -> int:
    """About how many images nearly repeat an earlier one. Twins lie side by side when sorted from some bit on."""
    hashes, repeats = np.array(fingerprints, np.uint64), np.zeros(len(fingerprints), bool)
    for shift in map(np.uint64, range(1, 64, 4)):
        order = np.argsort(hashes << shift | hashes >> np.uint64(64) - shift, kind="stable")
        alike = np.bitwise_count(hashes[order[1:]] ^ hashes[order[:-1]]) <= twins.MOST_BITS_APART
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
