"""A box of an image, stretched to a square. Matrices are (3, 3), on pixel edges."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from fieldpick.images.views import warp
from fieldpick.labels.raster import Cutout


def framing(box: ArrayLike, side: int | Sequence[int], margin: float = 1) -> np.ndarray:
    """From the image to the square, which shows `margin` times the box."""
    start, stop = np.reshape(box, (2, 2))
    matrix = np.diag([*(np.divide(side, margin) / np.maximum(stop - start, 1)), 1])
    matrix[:2, 2] = np.divide(side, 2) - matrix[:2, :2] @ (start + stop) / 2
    return matrix


def moved(points: ArrayLike, matrix: np.ndarray) -> np.ndarray:
    return np.reshape(points, (-1, 2)) @ matrix[:2, :2].T + matrix[:2, 2]


def framed(pixels: np.ndarray, matrix: np.ndarray, side: int) -> np.ndarray:
    """The square that an upright `matrix` makes. Pixels are averaged where it shrinks them."""
    size = np.array(pixels.shape[1::-1])
    start, stop = moved((0, 0, side, side), np.linalg.inv(matrix))
    start = np.clip(start, 0, size - 1).astype(int)
    stop = np.clip(stop + 1, start + 1, size).astype(int)
    small = np.ceil((stop - start) * np.minimum(1.5 * matrix.diagonal()[:2], 1)).astype(int)
    part = cv2.resize(pixels[start[1] : stop[1], start[0] : stop[0]], small.tolist(), interpolation=cv2.INTER_AREA)
    back = np.diag([*((stop - start) / small), 1])
    back[:2, 2] = start
    return warp(part, matrix @ back, (side, side), None)


def framed_mask(mask: Cutout, matrix: np.ndarray, side: int) -> np.ndarray:
    """From 0 to 255."""
    shift = np.array([[1, 0, mask.left - 2], [0, 1, mask.top - 2], [0, 0, 1]])
    return warp(np.pad(mask.pixels.view(np.uint8) * 255, 2), matrix @ shift, (side, side), (0,))
