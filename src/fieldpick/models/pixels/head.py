"""The last layer of a model that names pixels. The only dropout is before it, so passes repeat nothing else."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldpick.labels.classmap import UNCOUNTED

_POINTS = 32_768  # pixels of a batch that its loss is taken on
_BALANCE = 0.25  # the power of its rarity by which a class's loss is raised


class PixelHead(nn.Linear):
    def __init__(self, depth: int, kinds: int, dropout: float) -> None:
        super().__init__(depth, kinds)
        self.dropout = dropout

    def chances(self, hidden: Tensor, passes: int = 0) -> np.ndarray:
        """(kinds, H, W) from one view's (depth, H, W) map; with `passes`, that many of them, with dropout on."""
        columns = hidden.float().flatten(1)
        if passes:
            weight = self.weight / (1 - self.dropout)
            logits = torch.stack([weight @ (columns * self._kept(columns)) for _ in range(passes)])
        else:
            logits = self.weight @ columns
        return (logits + self.bias[:, None]).softmax(-2).unflatten(-1, hidden.shape[1:]).cpu().numpy()

    def _kept(self, values: Tensor) -> Tensor:
        """A dropout mask. Drawing is most of a pass's time, so each draw of 64 bits serves four values."""
        draws = values.new_empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        return draws.view(torch.int16)[: values.numel()].view(values.shape) >= int((self.dropout - 0.5) * 2**16)

    def loss(self, hidden: Tensor, truth: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Cross-entropy and soft IoU of a (B, depth, h, w) map, on a draw of the pixels of the (B, H, W) class maps."""
        at = np.sort(rng.integers(truth.size, size=_POINTS))
        at = at[truth.ravel()[at] != UNCOUNTED]
        (row, y, x), (_, depth, height, width) = np.unravel_index(at, truth.shape), hidden.shape
        cells = (row * height + y * height // truth.shape[1]) * width + x * width // truth.shape[2]
        drawn = hidden.permute(0, 2, 3, 1).reshape(-1, depth).index_select(0, torch.from_numpy(cells).to(hidden.device))
        drawn = functional.dropout(drawn.float(), self.dropout)
        surprise = -(self.weight @ drawn.T + self.bias[:, None]).log_softmax(0)
        kinds = truth.ravel()[at]
        wanted = torch.from_numpy(kinds == np.arange(len(shares), dtype=np.uint8)[:, None]).to(hidden.device).float()
        weights = torch.from_numpy(np.maximum(shares, 1e-4) ** -_BALANCE).float().to(hidden.device)
        counts, chances = wanted.sum(1), (-surprise).exp()
        naming = (surprise * wanted).sum(1) @ weights / (counts @ weights).clamp(min=1)
        shared, present = (chances * wanted).sum(1), counts > 0
        missed = 1 - (shared + 1) / (chances.sum(1) + counts - shared + 1)
        return naming + (missed * present).sum() / present.sum().clamp(min=1)
