"""Numbers from masks: each object's size and shape, the part of a whole, and cover."""

from typing import NamedTuple

import numpy as np

type Row = dict[str, str | float | None]  # of a table


class Ground(NamedTuple):
    """What a pixel stands for."""

    unit: str = "px"
    steps: tuple[float, float, float, float] = (1, 0, 0, 1)  # a 2 x 2 matrix from pixels to `unit`

    @property
    def matrix(self) -> np.ndarray:
        return np.reshape(self.steps, (2, 2))

    @property
    def area(self) -> float:
        a, b, c, d = self.steps
        return abs(a * d - b * c)
