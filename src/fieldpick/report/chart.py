"""Where the charts' marks go. The template draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fieldpick.results import Interval

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 560, 14, 262


class Point(NamedTuple):
    labels: int
    score: float
    interval: Interval | None


@dataclass(frozen=True)
class Chart:
    curves: Mapping[str, Sequence[Point]]

    @property
    def x_ticks(self) -> range:
        return _ticks(max(point.labels for curve in self.curves.values() for point in curve))

    @property
    def y_ticks(self) -> range:
        return _ticks(max(max(point.interval or (point.score,)) for curve in self.curves.values() for point in curve))

    def x(self, labels: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * labels / self.x_ticks[-1], 1)

    def y(self, score: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * score / self.y_ticks[-1], 1)


@dataclass(frozen=True)
class Histogram:
    counts: list[int]
    edges: list[float]

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        counts, edges = np.histogram(values, 16, (0, max(float(values.max()), 1e-9)))
        return cls(counts.tolist(), edges.tolist())


def _ticks(largest: float) -> range:
    """Round steps from 0 to at least `largest`."""
    largest = max(largest, 5)
    unit = 10 ** math.floor(math.log10(largest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 6 >= largest)
    return range(0, (math.ceil(largest / step) + 1) * step, step)
