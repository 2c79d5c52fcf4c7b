"""Features on their way into a network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from fieldpick.hardware import Batching, Hardware
from fieldpick.images.views import CELL, Features, Reader, Turning, View
from fieldpick.labels.raster import Cutout


def batching_for(hardware: Hardware) -> Batching:
    return Batching(6_400 if hardware.device.type == "cpu" else 25_600)


def batched[R](
    function: Callable[[Sequence[tuple[View, Features]]], Iterable[R]],
    views: Sequence[View],
    reader: Reader,
    batching: Batching,
    colours: bool = True,
) -> Iterator[R]:
    """What `function` gives for each view, from a few of one size at a time."""
    stream = reader.read(views, colours=colours)
    for (rows, columns), run in groupby(views, key=lambda view: (view.rows, view.columns)):
        alike, size = list(run), batching.count(rows * columns)
        for start in range(0, len(alike), size):
            batch = [(view, next(stream)) for view in alike[start : start + size]]
            yield from batching.map(function, batch, rows * columns)


def cut(features: Features, left: int, top: int, columns: int, rows: int) -> Features:
    """A rectangle of cells, with zeros past the view's edge."""

    def part(grid: np.ndarray, unit: int) -> np.ndarray:
        return Cutout(0, 0, grid).within(*(unit * edge for edge in (left, top, left + columns, top + rows)))

    return Features(part(features.pixels, CELL), part(features.codes, 1), part(features.steps, 1))


def flipped(features: Features, axes: tuple[int, ...]) -> Features:
    """Nearly what the encoder would give for the mirrored view, at no cost."""
    return Features(*(np.flip(grid, axes) for grid in (features.pixels, features.codes, features.steps)))


def some_axes(turning: Turning, rng: np.random.Generator) -> tuple[int, ...]:
    """To mirror along: 1 is across, and 0 is down."""
    return tuple(axis for axis in ((1,) if turning == "none" else (0, 1)) if rng.random() < 0.5)


def tokens(looks: Sequence[Features], hardware: Hardware) -> Tensor:
    codes = torch.from_numpy(np.stack([look.codes for look in looks])).to(hardware.device)
    steps = torch.from_numpy(np.stack([look.steps for look in looks])).to(hardware.device, hardware.dtype)
    return codes.to(hardware.dtype).mul_(steps).permute(0, 3, 1, 2)
