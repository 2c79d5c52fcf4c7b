"""New samples made of cached ones, so that a long training does not learn a small set of boxes by heart."""

from collections.abc import Sequence

import cv2
import numpy as np

from fieldpick.images.views import CELL, Features, Turning
from fieldpick.models.field.feeding import flipped, some_axes
from fieldpick.models.field.samples import IGNORED, Sample

_PASTE_CHANCE, _PASTES = 0.7, 3
_LARGEST_PASTE = 0.25  # of the sample's area
_STRONGEST_GHOST = 0.35


def mixed(samples: Sequence[Sample], turning: Turning, rng: np.random.Generator) -> list[Sample]:
    """Mirrored, with objects pasted from the next sample, and that one faintly over it. Masks do not survive."""
    batch = mirrored(samples, turning, rng)
    pairs = zip(batch, [*batch[1:], batch[0]], strict=True)
    batch = [_pasted(one, other, rng) if rng.random() < _PASTE_CHANCE else one for one, other in pairs]
    pairs = zip(batch, [*batch[1:], batch[0]], strict=True)
    return [_haunted(one, other.features, rng.uniform(0, _STRONGEST_GHOST)) for one, other in pairs]


def mirrored(samples: Sequence[Sample], turning: Turning, rng: np.random.Generator) -> list[Sample]:
    return [_mirrored(one, some_axes(turning, rng)) for one in samples]


def _mirrored(sample: Sample, axes: tuple[int, ...]) -> Sample:
    boxes = sample.boxes.copy()
    for axis in axes:
        boxes[:, 1 - axis :: 2] = sample.features.pixels.shape[axis] - boxes[:, 1 - axis :: 2][:, ::-1]
    return Sample(flipped(sample.features, axes), boxes, sample.labels, [], [])


def _pasted(sample: Sample, source: Sample, rng: np.random.Generator) -> Sample:
    """Whole cells are moved, with their features."""
    own, theirs = sample.features, source.features
    grids, boxes, labels = [own.pixels.copy(), own.codes.copy(), own.steps.copy()], sample.boxes, sample.labels
    size, areas = np.array(own.codes.shape[1::-1]), (source.boxes[:, 2:] - source.boxes[:, :2]).prod(1)
    offered = source.boxes[(source.labels != IGNORED) & (areas < _LARGEST_PASTE * size.prod() * CELL**2)]
    for box in rng.choice(offered, _PASTES) if len(offered) else ():
        start = np.maximum(box[:2] // CELL - rng.integers(2, size=2), 0).astype(int)
        extent = np.minimum(np.ceil(box[2:] / CELL) + rng.integers(2, size=2), size).astype(int) - start
        place = rng.integers(size - extent + 1)
        for grid, other, unit in zip(grids, (theirs.pixels, theirs.codes, theirs.steps), (CELL, 1, 1), strict=True):
            (x, y), (left, top), (width, height) = place * unit, start * unit, extent * unit
            grid[y : y + height, x : x + width] = other[top : top + height, left : left + width]
        window = np.concatenate([place, place + extent]) * CELL
        _, hidden = _within(boxes, window)
        new, shown = _within(source.boxes + np.tile(place - start, 2) * CELL, window)
        kept = np.concatenate([hidden < 0.95, shown > 0])
        labels = np.where(np.concatenate([hidden > 0.6, shown < 0.4]), IGNORED, np.append(labels, source.labels))[kept]
        boxes = np.concatenate([boxes, new], dtype=np.float32)[kept]
    return Sample(Features(*grids), boxes, labels, [], [])


def _within(boxes: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes cut to a window, and the share of each that is left."""
    cut = boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
    return cut, (cut[:, 2:] - cut[:, :2]).prod(1) / np.maximum((boxes[:, 2:] - boxes[:, :2]).prod(1), 1e-3)


def _haunted(sample: Sample, ghost: Features, share: float) -> Sample:
    own = sample.features
    steps = own.steps + (ghost.steps - own.steps) * np.float32(share)
    ghostly = ghost.steps * np.float32(share) / np.maximum(steps, 1e-9)
    codes = np.rint(own.codes * (1 - ghostly) + ghost.codes * ghostly).astype(np.int8)
    pixels = cv2.addWeighted(own.pixels, 1 - share, ghost.pixels, share, 0)
    return Sample(Features(pixels, codes, steps), sample.boxes, sample.labels, [], [])
