"""More like this: where in an image the features resemble a few examples, and differ from the usual."""

import cv2
import numpy as np

from fieldpick.picking.coverage import directions

_SHRINKAGE = 1.0  # of the mean variance, added in every direction
_PATCH = 3  # cells along the side of what is compared


class Finder:
    def __init__(self, usual: np.ndarray) -> None:
        """`usual` is (N, D) features of cells drawn from the pool. What is common there counts for less."""
        self._centre = usual.mean(0)
        variances, axes = np.linalg.eigh(np.cov(usual.T))
        self._whiten = (axes / np.sqrt(variances.clip(0) + _SHRINKAGE * variances.mean() + 1e-9)).astype(np.float32)

    def marks(self, embeddings: np.ndarray) -> np.ndarray:
        """(N, D) unit vectors."""
        return directions((embeddings - self._centre) @ self._whiten, np.zeros(1))

    def _patches(self, grid: np.ndarray) -> np.ndarray:
        """(rows * columns, D) marks of the patches of a (rows, columns, D) grid of features."""
        rows, columns, depth = grid.shape
        across = cv2.blur(grid.reshape(rows, -1), (1, _PATCH)).reshape(rows, columns, depth).transpose(1, 0, 2)
        both = cv2.blur(across.reshape(columns, -1), (1, _PATCH)).reshape(columns, rows, depth).transpose(1, 0, 2)
        return self.marks(both.reshape(-1, depth))

    def best(self, grid: np.ndarray, examples: np.ndarray) -> tuple[float, int]:
        """How alike the image is to the (K, D) marks of the examples, from -1 to 1, and which is nearest."""
        each = (self._patches(grid) @ examples.T).max(0)
        return float(each.mean()), int(each.argmax())
