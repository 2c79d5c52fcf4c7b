"""The `field` model for semantic segmentation."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.views import CELL, Features, Reader, View
from fieldpick.labels.classmap import UNCOUNTED, pixel_classes
from fieldpick.models import Lesson, Order, Pace
from fieldpick.models.field import scale
from fieldpick.models.field.feeding import batched, batching_for, cut, flipped, some_axes, tokens
from fieldpick.models.field.pixel_network import PixelNetwork
from fieldpick.models.pixels.model import PixelModel
from fieldpick.models.pixels.truth import Truth

_CROP = 16  # cells
_CROPS = 8
_DROPOUT = 0.1


@dataclass(frozen=True)
class Design:
    classes: list[str]
    depth: int
    spans: list[tuple[int, int]]  # an image's longer side in pixels, and in cells
    dropout: float
    task: str = "semantic"


class FieldPixelModel(PixelModel):
    pace = Pace(1e-2, orthogonal=True)

    def __init__(self, design: Design, hardware: Hardware) -> None:
        self.design, self.classes, self._hardware = design, pixel_classes(design.classes)[1:], hardware
        network = PixelNetwork(design.depth, len(self.classes) + 1, design.dropout)
        self.head, self._batching = network.head, batching_for(hardware)
        self.network: nn.Module = hardware.placed(network)

    @classmethod
    def create(cls, order: Order) -> Self:
        spans = scale.choose_spans(order.examples, dict(order.before.design.spans if order.before else ()), order.task)
        dropout = _DROPOUT if order.recipe.dropout is None else order.recipe.dropout
        return cls(Design(list(order.classes), order.depth, list(spans.items()), dropout), order.hardware)

    def describe(self) -> dict[str, Any]:
        return asdict(self.design)

    def span(self, image: ImageRef, reader: Reader) -> int:
        """An image of an unfamiliar size may show the same scene finer, or more of it: this lies between the two."""
        options = scale.possible_spans(dict(self.design.spans), image)
        return options[len(options) // 2]

    def hidden(self, views: Sequence[View], reader: Reader) -> Iterator[Tensor]:
        return batched(lambda batch: self._maps([features for _, features in batch]), views, reader, self._batching)

    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        truth, side = Truth(lesson, self.classes), _CROP * CELL
        while True:
            views, crops, maps = lesson.drawn(_CROPS, rng), [], []
            for view, features in zip(views, reader.read(views), strict=True):
                left, top = (truth.corner(view, np.full(2, side), rng) / CELL).round().astype(int).tolist()
                true, axes = truth.under(view, left * CELL, top * CELL, side, side), some_axes(lesson.turning, rng)
                true[(view.rows - top) * CELL :] = true[:, (view.columns - left) * CELL :] = UNCOUNTED
                crops.append(flipped(cut(features, left, top, _CROP, _CROP), axes))
                maps.append(np.flip(true, axes))
            yield self.head.loss(self._maps(crops), np.stack(maps), truth.shares, rng)

    def _maps(self, looks: Sequence[Features]) -> Tensor:
        with self._hardware.autocast():
            return self.network(tokens(looks, self._hardware), self._hardware.colours([one.pixels for one in looks]))
