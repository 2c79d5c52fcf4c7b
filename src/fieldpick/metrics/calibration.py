"""What held-out labels say about a measured trait: its agreement, its intervals, and its bias."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fieldpick.results import Agreement, Interval

_FLOOR = 0.25  # of the usual doubt: even a ratio with no outline to be wrong about can be wrong


def agreement(predicted: np.ndarray, true: np.ndarray) -> Agreement:
    """R² is against the line of equality, so that a bias lowers it."""
    errors = predicted - true
    r2 = float(1 - (errors**2).mean() / true.var()) if np.ptp(true) else None
    return Agreement(len(true), r2, float(np.abs(errors).mean()), float(errors.mean()))


@dataclass(frozen=True)
class Conformal:
    """Split conformal intervals whose width follows each ratio's doubt, after Lei and others."""

    errors: np.ndarray  # absolute, on the held-out labels
    doubts: np.ndarray
    level: float

    @property
    def possible(self) -> bool:
        return math.ceil(round((len(self.errors) + 1) * self.level, 9)) <= len(self.errors)

    def interval(self, ratio: float, doubt: float | None) -> Interval:
        """With no `doubt`, the interval of constant width."""
        floor = _FLOOR * np.median(self.doubts) + 1e-9
        own, scales = (1, 1) if doubt is None else (doubt + floor, self.doubts + floor)
        half = own * np.sort(self.errors / scales)[math.ceil(round((len(self.errors) + 1) * self.level, 9)) - 1]
        return max(0.0, float(ratio - half)), min(1.0, float(ratio + half))

    def without(self, rows: Sequence[int]) -> Conformal:
        return Conformal(np.delete(self.errors, rows), np.delete(self.doubts, rows), self.level)


def corrected(predicted: np.ndarray, errors: np.ndarray, *, own: bool) -> tuple[float, Interval]:
    """A mean less the model's bias, with its 95% interval: Angelopoulos and others, "Prediction-powered inference".

    `errors` are from randomly drawn labels: of this very group if `own`, or else of the project.
    """
    spread = predicted.var(ddof=1) if len(predicted) > 1 else 0.0
    noise = errors.var(ddof=1)
    terms = np.array([spread / len(predicted), noise / len(errors) + (not own) * noise / len(predicted)])
    freedom = terms.sum() ** 2 / max((terms**2 / [max(len(predicted) - 1, 1), len(errors) - 1]).sum(), 1e-300)
    mean, half = float(predicted.mean() - errors.mean()), stdtrit(max(freedom, 1), 0.975) * terms.sum() ** 0.5
    return mean, (float(mean - half), float(mean + half))
