"""Where the charts' marks go. The template draws them."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fieldpick.results import Interval

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 560, 14, 262


class Point(NamedTuple):
    labels: float
    score: float
    interval: Interval | None


@dataclass(frozen=True)
class Chart:
    curves: Mapping[str, Sequence[Point]]
    logarithmic: bool = False  # across
    left, right = _LEFT, _RIGHT

    @cached_property
    def x_ticks(self) -> Sequence[int]:
        across = [max(point.labels, 1) for curve in self.curves.values() for point in curve]
        if not self.logarithmic:
            return _ticks(max(across))
        ticks = [factor * 10**power for power in range(12) for factor in (1, 2, 5)]
        first = bisect_right(ticks, min(across)) - 1
        return ticks[first : max(bisect_left(ticks, max(across)), first + 1) + 1]

    @cached_property
    def y_ticks(self) -> range:
        return _ticks(
            max(
                max(point.score, min(max(point.interval or (0,)), 2 * point.score))
                for curve in self.curves.values()
                for point in curve
            )
        )

    def x(self, labels: float) -> float:
        first, last = self.x_ticks[0], self.x_ticks[-1]
        share = math.log(max(labels, 1) / first, last / first) if self.logarithmic else labels / last
        return round(_LEFT + (_RIGHT - _LEFT) * share, 1)

    def y(self, score: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * min(max(score, 0), self.y_ticks[-1]) / self.y_ticks[-1], 1)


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
