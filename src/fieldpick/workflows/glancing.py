"""The first look at a pool: one short embedding of each whole image, kept even when its features are not."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import GLANCE, View, whole
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.features.reader import FeatureReader


def embeddings(space: Workspace, images: Sequence[ImageRef]) -> np.ndarray:
    """(N, D) float32."""
    from fieldpick.workflows.spreading import spread

    def compute(missing: list[ImageRef]) -> Iterator[np.ndarray]:
        views = [whole(image, GLANCE) for image in missing]
        with space.reader.in_passing():
            yield from space.reader.announced(views, "First look", spread(space, _means, views))

    table, rows = np.empty((len(images), space.reader.depth), np.float32), space.reader.embeddings.of(images, compute)
    return np.stack(rows, out=table) if rows else table


def _means(_model: None, views: Sequence[View], reader: FeatureReader) -> Iterator[np.ndarray]:
    return (features.grid.mean((0, 1)).astype(np.float16) for features in reader.read(views, colours=False))
