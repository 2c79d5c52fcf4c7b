"""Views as pixels, for models that have a trunk of their own."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import decode
from fieldpick.images.views import CELL, View, render, whole

_LONGEST = 5 / 3  # times the shorter side that was asked for


def at_size(image: ImageRef, shorter: int) -> View:
    """All of an image with about `shorter` pixels along its shorter side, or fewer if it is very long."""
    longer = shorter * min(max(image.width, image.height) / min(image.width, image.height), _LONGEST)
    return whole(image, round(longer / CELL))


def rendered(views: Iterable[View]) -> Iterator[np.ndarray]:
    """Each view as (H, W, 3) uint8, a few ahead of the caller. `views` may have no end."""
    decoded = lru_cache(8)(decode)
    return ahead(lambda view: render(view, decoded(view.image, min(1, max(view.scale)))), views)
