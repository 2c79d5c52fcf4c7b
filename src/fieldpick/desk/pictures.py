"""An image, or a window of it, at the size that a screen or SAM needs."""

import math
from functools import lru_cache

import cv2
import numpy as np

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.images.decode import decode

type Edges = tuple[int, int, int, int]  # left, top, right, bottom
LARGEST_SIDE = 4096
_decoded = lru_cache(4)(decode)


def cut(image: ImageRef, window: Edges, side: int) -> np.ndarray:
    """(H, W, 3) RGB with no more than `side` pixels along its longer side."""
    left, top, right, bottom = window
    if not (0 <= left < right <= image.width and 0 <= top < bottom <= image.height):
        raise InputError(f"{image.name}: {window} is no window of its {image.width} x {image.height} pixels.")
    scale = min(1, side / max(right - left, bottom - top))
    pixels = _decoded(image, 2 ** max(-3, math.ceil(math.log2(scale))))  # in steps, so that windows share a decoding
    across, down = pixels.shape[1] / image.width, len(pixels) / image.height
    part = pixels[int(top * down) : math.ceil(bottom * down), int(left * across) : math.ceil(right * across)]
    size = [max(1, round(extent * scale)) for extent in (right - left, bottom - top)]
    return cv2.resize(part, size, interpolation=cv2.INTER_AREA)


def jpeg(pixels: np.ndarray) -> bytes:
    fine_colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 92, *fine_colour))[1].tobytes()
