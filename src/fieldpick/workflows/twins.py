"""Finding each image's near-duplicates without comparing every pair."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fieldpick.picking.coverage import chunks, kinds

type Alike = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (len(rows), len(columns)) bool
type Trials = Iterable[tuple[np.ndarray, np.ndarray]]  # rows, and the columns among which their twins are
MOST_BITS_APART = 6
_TWIN_COSINE = 0.88
_MOST_LISTED = 100
_FEW = 2_000
_CELL, _PROBES = 1_000, 8


class Twins:
    """A list of pairs. An image with very many twins is `crowded`: its list is cut, and `among_crowded` has more."""

    def __init__(self, count: int, alike: Alike, trials: Trials) -> None:
        listed, pairs = np.zeros(count, int), [np.zeros((2, 0), np.int32)]
        for rows, columns in trials:
            for some in chunks(rows):
                for others in chunks(columns):
                    if len(others) and len(some := some[listed[some] <= _MOST_LISTED]):
                        row, column = np.divmod(np.flatnonzero(alike(some, others)), len(others))
                        first, second = some[row], others[column]
                        kept = (first != second) & (np.arange(len(row)) - np.searchsorted(row, row) <= _MOST_LISTED + 1)
                        listed[some] += np.bincount(row[kept], minlength=len(some))
                        pairs.append(np.array([first[kept], second[kept]], np.int32))
        self.pairs, self.crowded, self._alike = np.hstack(pairs), listed > _MOST_LISTED, alike

    def among_crowded(self, rows: np.ndarray) -> np.ndarray:
        """The crowded images that are a twin of a crowded one of `rows`."""
        rows, found = rows[self.crowded[rows]], [rows[:0]]
        others = np.flatnonzero(self.crowded) if len(rows) else rows
        for some in np.array_split(rows, len(rows) // 64 + 1) if len(rows) else ():
            near = np.concatenate([self._alike(some, part).any(0) for part in chunks(others)])
            found, others = [*found, others[near]], others[~near]
        return np.concatenate(found)


def by_hash(hashes: np.ndarray) -> Twins:
    """Exact: two hashes within six bits of each other agree on one of seven bands."""

    def trials() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for band in range(MOST_BITS_APART + 1):
            # A band takes every seventh bit, since neighbouring bits say much the same.
            keys = hashes & np.uint64(sum(1 << bit for bit in range(band, 63, 7)))
            order = np.argsort(keys, kind="stable")
            yield from ((rows, rows) for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1))

    def alike(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.bitwise_count(hashes[rows, None] ^ hashes[columns]) <= MOST_BITS_APART

    every = np.arange(len(hashes))
    return Twins(len(hashes), alike, trials() if len(hashes) > _FEW else [(every, every)])


def by_embedding(points: np.ndarray) -> Twins:
    """Of unit vectors. In a large pool, each is compared with the few thousand in the cells nearest to it."""
    # Where a whole field looks the same, a twin must be far nearer than an image's ordinary neighbours.
    sample = points[:: len(points) // 1000 + 1]
    rank = -min(len(sample), max(10, len(sample) // 20))
    usual = np.concatenate([np.partition(chunk @ sample.T, rank)[:, rank].copy() for chunk in chunks(points)])
    limits = np.maximum(_TWIN_COSINE, 1 - 0.35 * (1 - usual))

    def alike(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cosines = points[rows] @ points[columns].T
        return (cosines > limits[rows, None]) | (cosines > limits[columns])

    centres = kinds(points, len(points) // _CELL + 1, np.random.default_rng(0))
    nearest = np.concatenate([np.argsort(-(chunk @ centres.T))[:, :_PROBES].copy() for chunk in chunks(points)])
    trials = (
        (np.flatnonzero((nearest == cell).any(1)), np.flatnonzero(nearest[:, 0] == cell))
        for cell in range(len(centres))
    )
    return Twins(len(points), alike, trials)
