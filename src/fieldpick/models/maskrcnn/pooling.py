"""RoIAlign on a feature pyramid, as weighted sums of a table's rows.

It gives what torchvision's gives. On a CPU that one walks a channel at a time, and takes a third of a training step.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_FINEST = 2  # the first level's stride is 2 to this power
_USUAL_SIDE, _USUAL_LEVEL = 224, 4


class Table:
    """Every cell of some (B, C, H, W) levels as one row."""

    def __init__(self, levels: Sequence[Tensor]) -> None:
        self._rows = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in levels]).float()
        self._shapes = torch.tensor([level.shape[2:] for level in levels])
        counts = len(levels[0]) * self._shapes.prod(1)
        self._starts = counts.cumsum(0) - counts

    def pooled(self, boxes: list[Tensor], side: int) -> Tensor:
        """(N, C, side, side) under each image's boxes, which lie within it."""
        owners = torch.repeat_interleave(torch.tensor([len(one) for one in boxes]))
        starts, stops = torch.cat(boxes).split(2, 1)
        octaves = ((stops - starts).prod(1).sqrt() / _USUAL_SIDE).log2()
        levels = (_USUAL_LEVEL + octaves + 1e-6).floor().sub(_FINEST).clamp(0, len(self._shapes) - 1).long()
        strides, (heights, widths) = 2 ** (levels[:, None] + _FINEST), self._shapes[levels].T
        starts, lengths = starts / strides, ((stops - starts) / strides).clamp(min=1)
        columns, across = _taps(starts[:, 0], lengths[:, 0], widths, side)
        rows, down = _taps(starts[:, 1], lengths[:, 1], heights, side)
        rows = (self._starts[levels] + owners * heights * widths)[:, None, None] + rows * widths[:, None, None]
        cells = rows[:, :, None, :, None] + columns[:, None, :, None, :]
        shares = down[:, :, None, :, None] * across[:, None, :, None, :]
        sums = functional.embedding_bag(
            cells.reshape(-1, 16), self._rows, mode="sum", per_sample_weights=shares.reshape(-1, 16)
        )
        return sums.unflatten(0, (len(owners), side, side)).permute(0, 3, 1, 2)


def _taps(starts: Tensor, lengths: Tensor, limits: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """(N, side, 4) cells and their shares along one axis: each bin has two samples, each between two cells."""
    last = limits[:, None] - 1
    places = (starts[:, None] + lengths[:, None] * (torch.arange(2 * side) + 0.5) / (2 * side)).minimum(last)
    below, beyond = places.long(), places.frac()
    cells, shares = torch.stack([below, (below + 1).minimum(last)], 2), torch.stack([1 - beyond, beyond], 2) / 2
    return cells.view(-1, side, 4), shares.view(-1, side, 4)
