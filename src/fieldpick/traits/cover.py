"""Sums over pixels, taken one pane of a scene at a time so that a mosaic never has to be in memory."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.raster import Cutout, box_iou, rasterise
from fieldpick.traits.parts import Share


class Pane(NamedTuple):
    mapped: Cutout  # where it has data
    pixels: np.ndarray | None  # (H, W, 3), if colours are wanted
    plots: Mapping[str | None, np.ndarray]  # (H, W) bool for each that it meets; None stands for the whole scene


@dataclass
class Cover:
    ground: int = 0  # pixels that count
    covered: int = 0
    by_class: Counter[str] = field(default_factory=Counter)
    share: Share = field(default_factory=Share)


@dataclass
class Sums:
    covers: dict[str | None, Cover]
    colours: np.ndarray  # (masks, 4) sums of red, green and blue, and the pixels
    at_nodata: np.ndarray  # (masks,) bool


def summed(labels: ImageLabels, panes: Iterable[Pane], masks: Sequence[Cutout], pair: tuple[str, str] | None) -> Sums:
    """`pair` is the class of the part, and the other class of its whole. `masks` get their colours."""
    sums = Sums({}, np.zeros((len(masks), 4)), np.zeros(len(masks), bool))
    boxes = np.reshape([bounds(*one.parts).edges for one in labels.objects], (-1, 4))
    frames = np.reshape([one.edges for one in masks], (-1, 4))
    for mapped, pixels, plots in panes:
        here, layers = np.array([mapped.edges]), dict[str | None, np.ndarray]()  # None for what is ignored
        for one in (labels.objects[row] for row in np.flatnonzero(box_iou(boxes, here))):
            if (name := None if one.ignore else one.label) not in layers:
                layers[name] = np.zeros_like(mapped.pixels)
            _paint(mapped._replace(pixels=layers[name]), rasterise(one.parts, labels.width, labels.height))
        nothing = np.zeros_like(mapped.pixels)
        counted = mapped.pixels & ~layers.pop(None, nothing)
        for plot, inside in plots.items():
            cover, area = sums.covers.setdefault(plot, Cover()), counted & inside
            own = {str(name): layer & area for name, layer in layers.items()}
            cover.ground += int(np.count_nonzero(area))
            cover.covered += int(np.count_nonzero(np.logical_or.reduce([nothing, *own.values()])))
            cover.by_class.update({name: int(np.count_nonzero(layer)) for name, layer in own.items()})
            if pair:
                part = own.get(pair[0], nothing)
                cover.share = cover.share.plus(Share.of(part, part | own.get(pair[1], nothing)))
        if pixels is not None:
            _colour(sums, mapped, pixels, {row: masks[row] for row in np.flatnonzero(box_iou(frames, here)).tolist()})
    return sums


def _paint(canvas: Cutout, mask: Cutout) -> None:
    left, top, right, bottom = _shared(canvas, mask)
    canvas.pixels[top - canvas.top : bottom - canvas.top, left - canvas.left : right - canvas.left] |= mask.within(
        left, top, right, bottom
    )


def _colour(sums: Sums, mapped: Cutout, pixels: np.ndarray, masks: Mapping[int, Cutout]) -> None:
    rim = None if mapped.pixels.all() else cv2.dilate((~mapped.pixels).view(np.uint8), np.ones((3, 3), np.uint8))
    for row, mask in masks.items():
        edges = _shared(mapped, mask)
        own = mask.within(*edges)
        under = mapped._replace(pixels=pixels).within(*edges)[own & mapped.within(*edges)]
        sums.colours[row] += *under.sum(0), len(under)
        if rim is not None:
            sums.at_nodata[row] |= mapped._replace(pixels=rim).within(*edges)[own].any()


def _shared(one: Cutout, other: Cutout) -> tuple[int, int, int, int]:
    left, top = max(one.left, other.left), max(one.top, other.top)
    return left, top, max(left, min(one.edges[2], other.edges[2])), max(top, min(one.edges[3], other.edges[3]))
