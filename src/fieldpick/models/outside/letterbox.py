"""An image scaled to fit a network's input and centred on grey, and the way back."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from fieldpick.images.views import warp
from fieldpick.labels.raster import Cutout

_GREY = 114  # what YOLO models see around an image in training


@dataclass(frozen=True, eq=False)
class Letterbox:
    """Each field is (2,) int pixels: across, then down."""

    image: np.ndarray
    inner: np.ndarray  # the scaled image
    outer: np.ndarray  # the network's input

    @classmethod
    def fitting(cls, image: tuple[int, int], most: tuple[int, int], stride: int | None) -> Self:
        """With a `stride`, the input is padded only to the next multiple of it."""
        size, outer = np.array(image), np.array(most)
        inner = np.maximum((size * (outer / size).min()).round(), 1).astype(int)
        return cls(size, inner, inner + -inner % stride if stride else outer)

    @property
    def margin(self) -> np.ndarray:
        return (self.outer - self.inner) // 2

    def fill(self, pixels: np.ndarray) -> np.ndarray:
        canvas = np.full((self.outer[1], self.outer[0], 3), _GREY, np.uint8)
        (left, top), (right, bottom) = self.margin, self.margin + self.inner
        canvas[top:bottom, left:right] = cv2.resize(pixels, self.inner.tolist())
        return canvas

    def boxes(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4) from the input's pixels to the image's."""
        return (boxes - np.tile(self.margin, 2)) * np.tile(self.image / self.inner, 2)

    def mask(self, logits: np.ndarray, box: np.ndarray) -> Cutout:
        """From logits on any grid over the input, the mask inside a box of the image."""
        start, stop = box.reshape(2, 2).round().clip(0, self.image).astype(int)
        if (stop <= start).any():
            return Cutout(0, 0, np.zeros((0, 0), bool))
        zoom = self.image / self.inner
        matrix = np.diag([*(zoom * self.outer / logits.shape[::-1]), 1])
        matrix[:2, 2] = -self.margin * zoom - start
        return Cutout(int(start[0]), int(start[1]), warp(logits, matrix, (stop - start).tolist(), None) > 0)
