"""`fchardnet`: FC-HarDNet-70, from Chao and others, "HarDNet: A Low Memory Traffic Network".

It has dropout before its last convolution, as in van Marrewijk and others, "Active learning for efficient
annotation in precision agriculture".
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count, tee
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.rendering import at_size, rendered
from fieldpick.images.views import CELL, GLANCE, Reader, View, varied
from fieldpick.labels.classmap import pixel_classes
from fieldpick.models import Kind, Lesson, Order, Pace
from fieldpick.models.layers import layer
from fieldpick.models.pixels.head import PixelHead
from fieldpick.models.pixels.model import PixelModel
from fieldpick.models.pixels.truth import Truth

_STAGES = (4, 10, 64), (4, 16, 96), (8, 18, 160), (8, 24, 224), (8, 32, 320)  # layers, growth, transition
_MULTIPLIER = 1.7
_SMALLEST = 64  # pixels: the network halves a side six times
_DROPOUT = 0.5
_SIZE = 1024
_CROP, _CROPS = 256, 6


class HarmonicBlock(nn.Module):
    """Layer n takes layer n - 2^k for every 2^k that divides n, and is the wider the more it takes."""

    def __init__(self, inputs: int, layers: int, growth: int) -> None:
        super().__init__()
        self.links = [[n - 2**k for k in range(n.bit_length()) if n % 2**k == 0] for n in range(1, layers + 1)]
        widths = [inputs, *(int(growth * _MULTIPLIER ** (len(link) - 1) + 1) // 2 * 2 for link in self.links)]
        self.layers = nn.ModuleList(
            layer(sum(widths[n] for n in link), width) for link, width in zip(self.links, widths[1:], strict=True)
        )
        self.kept = [*range(1, layers, 2), layers]
        self.outputs = sum(widths[n] for n in self.kept)

    def forward(self, first: Tensor) -> Tensor:
        maps = [first]
        for link, convolve in zip(self.links, self.layers, strict=True):
            maps.append(convolve(torch.cat([maps[n] for n in link], 1) if len(link) > 1 else maps[-1]))
        return torch.cat([maps[n] for n in self.kept], 1)


class FcHarDNet(nn.Module):
    def __init__(self, kinds: int, dropout: float = _DROPOUT) -> None:
        super().__init__()
        self.stem = nn.Sequential(layer(3, 16, 3, 2), layer(16, 24), layer(24, 32, 3, 2), layer(32, 48))
        self.down, self.transitions, self.joins, self.up = (nn.ModuleList() for _ in range(4))
        width, skips = 48, []
        for layers, growth, transition in _STAGES:
            self.down.append(block := HarmonicBlock(width, layers, growth))
            self.transitions.append(layer(block.outputs, transition, 1))
            skips.append(block.outputs)
            width = transition
        for (layers, growth, _), skip in zip(_STAGES[-2::-1], skips[-2::-1], strict=True):
            self.joins.append(layer(width + skip, (width + skip) // 2, 1))
            self.up.append(block := HarmonicBlock((width + skip) // 2, layers, growth))
            width = block.outputs
        self.head = PixelHead(width, kinds, dropout)  # a 1 x 1 convolution

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, 48, H / 4, W / 4) for the head."""
        hidden, skips = self.stem(pixels), list[Tensor]()
        for block, transition in zip(self.down, self.transitions, strict=True):
            skips.append(block(functional.avg_pool2d(hidden, 2) if skips else hidden))
            hidden = transition(skips[-1])
        for join, block, skip in zip(self.joins, self.up, skips[-2::-1], strict=True):
            hidden = functional.interpolate(hidden, skip.shape[2:], mode="bilinear", align_corners=True)
            hidden = block(join(torch.cat([hidden, skip], 1)))
        return hidden


@dataclass(frozen=True)
class Design:
    classes: list[str]
    dropout: float
    size: int  # the most pixels along an image's shorter side


class FcHarDNetModel(PixelModel):
    pace = Pace(5e-3, orthogonal=True)

    def __init__(self, design: Design, hardware: Hardware) -> None:
        self.design, self.classes, self._hardware = design, pixel_classes(design.classes)[1:], hardware
        network = FcHarDNet(len(self.classes) + 1, design.dropout)
        self.head = network.head
        self.network: nn.Module = hardware.placed(network)

    @classmethod
    def create(cls, order: Order) -> Self:
        dropout = _DROPOUT if order.recipe.dropout is None else order.recipe.dropout
        return cls(Design(list(order.classes), dropout, order.recipe.size or _SIZE), order.hardware)

    def describe(self) -> dict[str, Any]:
        return asdict(self.design)

    def span(self, image: ImageRef, reader: Reader) -> int:
        return GLANCE

    def hidden(self, views: Sequence[View], reader: Reader) -> Iterator[Tensor]:
        for pixels in rendered(self._whole(view.image) for view in views):
            with self._hardware.autocast():
                maps = self.network(self._hardware.colours([pixels]))
            yield maps[0]

    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        truth, side = Truth(lesson, self.classes), min(_CROP, max(max(self._whole(one).size) for one in lesson.labels))
        crops, same = tee(self._crop(lesson, truth, side, rng) for _ in count())
        pictures = rendered(crops)
        while True:
            with self._hardware.autocast():
                hidden = self.network(self._hardware.colours([next(pictures) for _ in range(_CROPS)]))
            maps = [truth.under(next(same), 0, 0, side, side) for _ in range(_CROPS)]
            yield self.head.loss(hidden, np.stack(maps), truth.shares, rng)

    def _whole(self, image: ImageRef) -> View:
        view = at_size(image, min(self.design.size, image.width, image.height))
        return replace(view, rows=max(view.rows, _SMALLEST // CELL), columns=max(view.columns, _SMALLEST // CELL))

    def _crop(self, lesson: Lesson, truth: Truth, side: int, rng: np.random.Generator) -> View:
        view = self._whole(lesson.drawn(1, rng)[0].image)
        corner = truth.corner(view, np.full(2, side), rng)
        left, top, right, bottom = (np.concatenate([corner, corner + side]) / np.tile(view.scale, 2)).tolist()
        crop = View(view.image, (left, top, right, bottom), side // CELL, side // CELL)
        return varied(crop, int(rng.integers(2**31)), lesson.turning)


KIND = Kind(
    FcHarDNetModel.create,
    lambda description, hardware: FcHarDNetModel(Design(**description), hardware),
    ("semantic",),
    takes=("dropout", "size"),
)
