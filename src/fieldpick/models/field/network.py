"""The layers of the `field` model. Lengths are view pixels; maps are channels-last."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldpick.images.views import CELL
from fieldpick.models import Rows
from fieldpick.models.layers import channel_dropout, doubling, layer

STRIDES = (8, 16, 32)
MASK = 56  # pixels along the side of an object's mask
_GRID = MASK // 4
_FINE, _WIDE = 64, 128
_TOKEN_DROPOUT, _LITE_DROPOUT = 0.25, 0.2
_MARGIN = 1.2
_VOTE = 0.3
BY_CLASS = {
    "detector.voter.weight": Rows(0, 1),
    "detector.predictor.weight": Rows(5, 5),
    "detector.predictor.bias": Rows(5, 5),
    "masks.classes": Rows(0, 1),
}


class Maps(NamedTuple):
    cells: Tensor  # (B, A, _FINE) every level's cells, in the order of `anchors`
    fine: Tensor  # (B, _FINE, rows * 2, columns * 2)
    coarse: Tensor  # (B, _FINE, rows, columns)
    votes: Tensor  # (B, classes, rows, columns) what the encoder's features alone say of the class


class Detector(nn.Module):
    """Every cell of three levels says whether it holds an object, and of which classes.

    Finding objects is learnt once for all classes, so a rare class needs few examples.
    Classes do not compete and each has a box of its own, so two of them may share pixels.
    """

    def __init__(self, depth: int, classes: int) -> None:
        super().__init__()
        self.voter = nn.Linear(depth, classes, bias=False)
        nn.init.zeros_(self.voter.weight)
        # Five rows for any object (its logit and box), then five for each class (its logit and change to that box).
        self.predictor = nn.Linear(_FINE, 5 + 5 * classes)
        nn.init.normal_(self.predictor.weight, std=0.005)
        nn.init.zeros_(self.predictor.bias)
        nn.init.constant_(self.predictor.bias[5::5], -math.log(classes))
        nn.init.constant_(self.predictor.bias[:1], -5.0)

    def outputs(self, cells: Tensor, dropout: float = 0) -> Tensor:
        """(..., 5 + 5 * classes) in full precision, which small boxes need."""
        with torch.autocast(cells.device.type, enabled=False):
            return self.predictor(functional.dropout(cells.float(), dropout))

    def _maps(self, tokens: Tensor, levels: Sequence[Tensor], fine: Tensor, coarse: Tensor) -> Maps:
        cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], 1)
        return Maps(cells, fine, coarse, self.voter(tokens.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * _VOTE)


class LiteDetector(Detector):
    """On the encoder's features alone, at half the width."""

    def __init__(self, depth: int, classes: int) -> None:
        super().__init__(depth, classes)
        self.tokens, self.mix, self.down = layer(depth, _FINE, 1), layer(_FINE, _FINE), layer(_FINE, _FINE, 3, 2)
        self.context = nn.ModuleList(layer(_FINE, _FINE) for _ in range(2))
        self.up = doubling(_FINE, _FINE)
        self.towers = nn.ModuleList([layer(_FINE, _FINE), layer(_FINE, _FINE, 1)])

    def forward(self, tokens: Tensor) -> Maps:
        if self.training:
            tokens = channel_dropout(tokens, _LITE_DROPOUT)
        middle = self.tokens(tokens)
        middle, top = _in_context(middle + self.mix(middle), self.down, self.context)
        fine = self.up(middle).relu()
        return self._maps(tokens, (fine, self.towers[0](middle), self.towers[1](top)), fine, middle)


class FullDetector(Detector):
    """A stem over the pixels adds the detail that the encoder's features lack."""

    def __init__(self, depth: int, classes: int) -> None:
        super().__init__(depth, classes)
        self.stem = nn.Sequential(layer(3, 32, 4, 4), layer(32, _FINE, 3, 2))
        self.stem_down = layer(_FINE, _WIDE, 2, 2)
        self.tokens = layer(depth, _WIDE, 1)
        self.mix = layer(_WIDE, _WIDE)
        self.down = layer(_WIDE, _WIDE, 3, 2)
        self.context = nn.ModuleList(layer(_WIDE, _WIDE) for _ in range(3))
        self.middle = layer(_WIDE, _WIDE)
        self.up = doubling(_WIDE, _FINE)
        self.fine = nn.ModuleList(layer(_FINE, _FINE) for _ in range(2))
        self.towers = nn.ModuleList(layer(_WIDE, _FINE, 1) for _ in range(2))
        self.for_masks = nn.Conv2d(_WIDE, _FINE, 1)

    def forward(self, tokens: Tensor, pixels: Tensor) -> Maps:
        if self.training:
            tokens = channel_dropout(tokens, _TOKEN_DROPOUT)
        detail, meaning = self.stem(pixels), self.tokens(tokens)
        middle = meaning + self.stem_down(detail)
        middle, top = _in_context(middle + self.mix(middle), self.down, self.context)
        middle = meaning + self.middle(middle)
        fine = self.fine[0](detail + self.up(middle))
        levels = self.fine[1](fine), self.towers[0](middle), self.towers[1](top)
        return self._maps(tokens, levels, fine, self.for_masks(middle))


def _in_context(middle: Tensor, down: nn.Module, context: nn.ModuleList) -> tuple[Tensor, Tensor]:
    """The middle level with what the top one sees around it, and the top one."""
    top = down(middle)
    for widen in context:
        top = top + widen(top)
    return middle + functional.interpolate(top, scale_factor=2)[..., : middle.shape[2], : middle.shape[3]], top


def object_logits(outputs: Tensor) -> Tensor:
    return outputs[..., 0]


def class_logits(outputs: Tensor, places: Tensor, votes: Tensor, rows: Tensor) -> Tensor:
    """(N, classes) for N cells: what each says itself, and the votes from the heart of its box."""
    hearts = _boxes(outputs[:, 1:5].detach(), places, 0.75)
    return outputs[:, 5::5] + _sample(votes, CELL, rows, hearts, 4).mean((2, 3))


def class_boxes(outputs: Tensor, labels: Tensor, places: Tensor) -> Tensor:
    """(N, 4) the box of class `labels` from N cells' `outputs` and `places` (rows of `anchors`)."""
    own = outputs.gather(1, 6 + 5 * labels[:, None] + torch.arange(4, device=labels.device))
    return _boxes(outputs[:, 1:5] + 0.5 * own, places)


def _boxes(codes: Tensor, places: Tensor, share: float = 1.0) -> Tensor:
    shift, size = codes.split(2, 1)
    centre, half = places[:, :2] + shift * places[:, 2:], (size * 0.5).clamp(-4, 4).exp() * places[:, 2:] * (2 * share)
    return torch.cat([centre - half, centre + half], 1)


def level_shapes(rows: int, columns: int) -> list[tuple[int, int]]:
    return [(math.ceil(rows * CELL / stride), math.ceil(columns * CELL / stride)) for stride in STRIDES]


@lru_cache(8)
def anchors(rows: int, columns: int, device: torch.device) -> Tensor:
    """(A, 3) each cell's x, y and stride."""
    levels = []
    with torch.inference_mode(False):  # training may reuse them
        for (height, width), stride in zip(level_shapes(rows, columns), STRIDES, strict=True):
            y, x = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
            levels.append(torch.stack([x, y, torch.ones_like(x)], -1).flatten(0, 1) * stride)
        return torch.cat(levels).to(device)


def widened(boxes: Tensor) -> Tensor:
    """The region in which a box's mask is drawn: a mask may then mend a box that is too tight."""
    centre, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * (_MARGIN / 2) + 2
    return torch.cat([centre - half, centre + half], 1)


class MaskHead(nn.Module):
    """A small U-Net over one object's region. It also judges how well its own mask fits a real object."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.look = layer(3, 32, 4, 2)
        self.look_down = layer(32, _FINE, 2, 2)
        self.classes = nn.Parameter(torch.randn(classes, _FINE) * 0.2)
        self.position = nn.Parameter(torch.zeros(1, _FINE, _GRID, _GRID))
        self.first = layer(_FINE, _FINE)
        self.down = layer(_FINE, 96, 3, 2)
        self.context = layer(96, 96)
        self.whole = nn.Sequential(nn.Linear(96, 96), nn.ReLU(inplace=True))
        self.up = doubling(96, _FINE)
        self.second = layer(_FINE, _FINE)
        self.up_again = doubling(_FINE, 32)
        self.third = layer(32, 32)
        self.last = nn.Conv2d(32, 4, 1)
        self.judge = nn.Sequential(nn.Linear(96 + _FINE, 96), nn.ReLU(inplace=True), nn.Linear(96, 1))

    def forward(
        self, maps: Maps, rows: Tensor, regions: Tensor, labels: Tensor, crops: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For `regions` of the batch's `rows`: what `draw` takes, and the (N,) logit of the mask's IoU."""
        detail = self.look(crops)
        seen = _sample(maps.fine, 8, rows, regions) + _sample(maps.coarse, 16, rows, regions)
        seen = seen + self.position + self.classes[labels][..., None, None]
        first = self.first(seen.to(detail.dtype) + self.look_down(detail))
        low = self.down(first)
        low = low + self.context(low)
        summary = self.whole(low.mean((2, 3)))
        second = self.second(first + self.up(low + summary[..., None, None]))
        fit = self.judge(torch.cat([summary, second.mean((2, 3))], 1))
        return self.third(detail + self.up_again(second)), fit[:, 0].float()

    def draw(self, hidden: Tensor, dropout: float = 0) -> Tensor:
        """(N, MASK, MASK) logits."""
        if dropout:
            hidden = channel_dropout(hidden, dropout)
        return functional.pixel_shuffle(self.last(hidden), 2)[:, 0].float()


def _sample(features: Tensor, stride: int, rows: Tensor, regions: Tensor, grid: int = _GRID) -> Tensor:
    """Bilinear samples on a grid over each region. Unlike `roi_align`, it gathers whole channel vectors."""
    _, depth, height, width = features.shape
    steps = (torch.arange(grid, device=regions.device) + 0.5) / grid

    def taps(start: Tensor, stop: Tensor, size: int) -> tuple[Tensor, Tensor]:
        at = ((start[:, None] + (stop - start)[:, None] * steps) / stride - 0.5).clamp(0, size - 1)
        before = at.floor()
        index = torch.stack([before, (before + 1).clamp(max=size - 1)], -1).long()
        return index, torch.stack([1 - (at - before), at - before], -1)

    (x, across), (y, down) = taps(regions[:, 0], regions[:, 2], width), taps(regions[:, 1], regions[:, 3], height)
    index = ((rows[:, None, None] * height + y) * width)[:, :, None, :, None] + x[:, None, :, None, :]
    weights = (down[:, :, None, :, None] * across[:, None, :, None, :]).reshape(-1, 4)
    table = features.permute(0, 2, 3, 1).reshape(-1, depth).float()
    mixed = functional.embedding_bag(index.reshape(-1, 4), table, per_sample_weights=weights, mode="sum")
    return mixed.view(-1, grid, grid, depth).permute(0, 3, 1, 2)


class Network(nn.Module):
    def __init__(self, depth: int, classes: int, masks: bool, lite: bool) -> None:
        super().__init__()
        self.lite, self.detector = lite, (LiteDetector if lite else FullDetector)(depth, classes)
        self.masks = MaskHead(classes) if masks else None
