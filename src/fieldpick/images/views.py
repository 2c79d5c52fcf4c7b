"""Views: the part, scale and turn of an image that a network sees. Also the one tiler."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

import cv2
import numpy as np

from fieldpick.images import ImageRef

CELL = 16  # view pixels along the side of one encoder patch
TILE = 32  # cells along the side of a tile
GLANCE = 20  # cells along an image's longer side at first look
TILES_PER_LOOK = 4  # of an image that is scored for picking
_OVERLAP = 6
_GREY = (124, 116, 104)
Turning = Literal["any", "quarters", "none"]  # boxes do not survive other angles, nor a horizon any


@dataclass(frozen=True, slots=True)
class View:
    image: ImageRef
    window: tuple[float, float, float, float]  # image pixels: left, top, right, bottom
    rows: int  # cells
    columns: int
    angle: float = 0  # degrees that the image is turned about the window's centre
    mirrored: bool = False
    gains: tuple[float, float, float] = (1, 1, 1)  # on red, green and blue

    @property
    def size(self) -> tuple[int, int]:
        return self.columns * CELL, self.rows * CELL

    @property
    def scale(self) -> tuple[float, float]:
        """View pixels to one image pixel, across and down."""
        left, top, right, bottom = self.window
        return self.size[0] / (right - left), self.size[1] / (bottom - top)

    @property
    def matrix(self) -> np.ndarray:
        """(3, 3) from image to view coordinates."""
        left, top, right, bottom = self.window
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        matrix = np.eye(3)
        matrix[:2, :2] = np.diag(self.scale) @ [[cos, -sin], [sin, cos]] @ np.diag([1 - 2 * self.mirrored, 1])
        matrix[:2, 2] = np.divide(self.size, 2) - matrix[:2, :2] @ [(left + right) / 2, (top + bottom) / 2]
        return matrix


@dataclass(frozen=True, eq=False)
class Features:
    """A view as the heads take it."""

    pixels: np.ndarray  # (rows * CELL, columns * CELL, 3) uint8; no channels if they were not asked for
    codes: np.ndarray  # (rows, columns, D) int8; times `steps`, the encoder's patch features
    steps: np.ndarray  # (rows, columns, 1) float32

    @property
    def grid(self) -> np.ndarray:
        """(rows, columns, D) float32."""
        return self.codes * self.steps

    def pooled(self, boxes: np.ndarray) -> np.ndarray:
        """(N, D) mean features under boxes given in view pixels."""
        rows, columns, depth = self.codes.shape
        means = np.zeros((len(boxes), depth), np.float32)
        for mean, box in zip(means, boxes / CELL, strict=True):
            left, top = min(max(int(box[0]), 0), columns - 1), min(max(int(box[1]), 0), rows - 1)
            under = np.s_[top : max(math.ceil(box[3]), top + 1), left : max(math.ceil(box[2]), left + 1)]
            steps = self.steps[under].ravel()
            mean[:] = np.einsum("c,cd->d", steps, self.codes[under].reshape(-1, depth).astype(np.float32)) / len(steps)
        return means


class Reader(Protocol):
    """What a workflow hands a model in place of files, a cache and an encoder."""

    depth: int  # D of the features

    @property
    def capacity(self) -> int:
        """How many cells of views can be kept."""

    def has(self, view: View) -> bool:
        """Whether reading the view needs no encoding."""

    def read(self, views: Iterable[View], *, colours: bool = True) -> Iterator[Features]: ...


def whole(image: ImageRef, span: int) -> View:
    """All of an image, `span` cells along its longer side."""
    cells = span / max(image.width, image.height)
    rows, columns = max(2, round(image.height * cells)), max(2, round(image.width * cells))
    return View(image, (0, 0, image.width, image.height), rows, columns)


def tile_ranges(extent: int, tile: int = TILE, overlap: int = _OVERLAP, *, full: bool = False) -> list[range]:
    """Equal, overlapping ranges that cover `extent`. None is longer than a `tile`, and with `full` none is shorter."""
    count = max(1, math.ceil((extent - overlap) / (tile - overlap)))
    length = min(tile, extent) if full else math.ceil((extent + (count - 1) * overlap) / count)
    return [range(start, start + length) for start in np.linspace(0, extent - length, count).round().astype(int)]


class Stretch(NamedTuple):
    seen: range  # what a tile sees
    kept: range  # the part for which it is the nearest tile


def stretches(seen: Sequence[range]) -> list[Stretch]:
    seams = [0, *((before.stop + after.start) // 2 for before, after in pairwise(seen)), seen[-1].stop]
    return [Stretch(own, range(*pair)) for own, pair in zip(seen, pairwise(seams), strict=True)]


def tiles(image: ImageRef, span: int) -> list[View]:
    """`whole(image, span)` in overlapping pieces; a single piece if it fits one tile."""
    view = whole(image, span)
    if span <= TILE:
        return [view]

    def window(down: range, across: range) -> tuple[float, float, float, float]:
        left, right = (edge * image.width / view.columns for edge in (across.start, across.stop))
        top, bottom = (edge * image.height / view.rows for edge in (down.start, down.stop))
        return left, top, right, bottom

    return [
        View(image, window(down, across), len(down), len(across))
        for down in tile_ranges(view.rows)
        for across in tile_ranges(view.columns)
    ]


def some_tiles(image: ImageRef, span: int, most: int) -> list[View]:
    """A sample of an image's tiles, always the same one, so that its features can be cached."""
    if len(every := tiles(image, span)) <= most:
        return every
    rng = np.random.default_rng(int(image.digest[:12], 16))
    return [every[index] for index in sorted(rng.permutation(len(every))[:most])]


def varied(view: View, variant: int, turning: Turning) -> View:
    """Another look at the same window. It depends on nothing else, so its features can be cached."""
    rng = np.random.default_rng([int(view.image.digest[:12], 16), variant, *map(round, view.window)])
    left, top, right, bottom = view.window
    size = np.array([right - left, bottom - top])
    half = size / 2 * math.exp(rng.uniform(-0.25, 0.25))
    centre = (left, top) + size / 2 + rng.uniform(-1, 1, 2) * np.abs(size / 2 - half)
    quarters, rest = 90 * int(rng.integers(4)), rng.uniform(-45, 45) if rng.random() < 0.5 else 0.0
    angle = {"any": quarters + rest, "quarters": quarters, "none": 0.0}[turning]
    gains = np.exp(rng.uniform(-0.2, 0.2) + rng.uniform(-0.05, 0.05, 3))
    return replace(
        view,
        window=tuple(np.concatenate([centre - half, centre + half]).round(2).tolist()),
        angle=round(float(angle), 2),
        mirrored=variant % 2 == 1,
        gains=tuple(gains.round(3).tolist()),
    )


def warp(
    pixels: np.ndarray, matrix: np.ndarray, size: Sequence[int], fill: Sequence[int] | None, *, nearest: bool = False
) -> np.ndarray:
    """Resample by a (3, 3) `matrix` on pixel edges. With no `fill` colour, the border repeats."""
    on_centres = matrix[:2].copy()
    on_centres[:, 2] += matrix[:2, :2].sum(1) / 2 - 0.5
    border = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    flags = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    return cv2.warpAffine(pixels, on_centres, size, flags=flags, borderMode=border, borderValue=fill or (0,))


def render(view: View, decoded: np.ndarray) -> np.ndarray:
    """The view's pixels, from its image decoded at any size."""
    image, matrix = view.image, view.matrix
    width, height = view.size
    corners = np.linalg.solve(matrix, [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])[:2]
    reduced = np.array([decoded.shape[1] / image.width, decoded.shape[0] / image.height])
    start = np.maximum(np.floor(corners.min(1) * reduced + 1e-6), 0).astype(int)
    stop = np.ceil(corners.max(1) * reduced - 1e-6).astype(int)
    part = decoded[start[1] : stop[1], start[0] : stop[0]]
    # Resize first: a warp alone would alias fine leaves and straw.
    extent = np.array(part.shape[1::-1]) / reduced
    target = np.maximum((extent * view.scale).round(), 1).astype(int)
    shrinking = target[0] < part.shape[1]
    part = cv2.resize(part, target.tolist(), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
    to_image = np.diag([*extent / target, 1])
    to_image[:2, 2] = start / reduced
    pixels = warp(part, matrix @ to_image, view.size, _GREY)
    return pixels if view.gains == (1, 1, 1) else cv2.transform(pixels, np.diag(view.gains))
