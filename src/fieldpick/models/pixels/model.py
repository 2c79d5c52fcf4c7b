"""From a trunk's maps to chances, with or without dropout."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from fieldpick.images.views import Reader, View
from fieldpick.models import Rows
from fieldpick.models.pixels.head import PixelHead

_BRIEF_PIXELS = 8_192


class PixelModel(ABC):
    """Its network has a `head`, whose first row is the background's."""

    task = "semantic"
    head: PixelHead
    by_class: Mapping[str, Rows] = dict.fromkeys(("head.weight", "head.bias"), Rows(1, 1))

    @abstractmethod
    def hidden(self, views: Sequence[View], reader: Reader) -> Iterator[Tensor]:
        """For each view, the (depth, H, W) map that the head takes."""

    @torch.inference_mode()
    def chances(self, views: Sequence[View], reader: Reader, *, brief: bool = False) -> Iterator[np.ndarray]:
        for hidden in self.hidden(views, reader):
            yield self.head.chances(_thinned(hidden) if brief else hidden)

    @torch.inference_mode()
    def pixel_passes(self, views: Sequence[View], reader: Reader, count: int) -> Iterator[np.ndarray]:
        for hidden in self.hidden(views, reader):
            yield self.head.chances(_thinned(hidden), count)


def _thinned(hidden: Tensor) -> Tensor:
    """An even grid of the map's pixels. They are not averaged, so what is measured on them holds for all."""
    step = max(1, round((hidden[0].numel() / _BRIEF_PIXELS) ** 0.5))
    return hidden[:, min(step // 2, hidden.shape[1] - 1) :: step, min(step // 2, hidden.shape[2] - 1) :: step]
