"""The one training loop. It runs to the clock, so the schedule ends when the time does."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from fieldpick.hardware import out_of_memory
from fieldpick.models import Pace

_WARM_UP_STEPS = 15
_TURNS = 4


def fit(network: nn.Module, losses: Iterator[Tensor], pace: Pace, reached: Callable[[int], float]) -> int:
    """Take steps until `reached(steps)`, the share of the schedule that has passed, is 1. Returns the steps."""
    network.to(memory_format=torch.channels_last)
    hidden = [module.weight for module in network.modules() if pace.orthogonal and isinstance(module, nn.Conv2d)]
    hidden = [weight for weight in hidden if min(len(weight), weight[0].numel()) >= 16]
    others = [weight for weight in network.parameters() if not any(weight is one for one in hidden)]
    groups = [
        {"params": [weight for weight in others if weight.ndim > 1], "weight_decay": pace.decay},
        {"params": [weight for weight in others if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    adam, muon = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True), _Muon(hidden)
    network.train()
    steps = 0
    while (share := reached(steps)) < 1:
        rate = pace.rate * min(1, (steps + 1) / _WARM_UP_STEPS) * min(1, (1 - share) / 0.7)
        for group in adam.param_groups:
            group["lr"] = rate
        network.zero_grad()
        try:
            next(losses).backward()
        except torch.OutOfMemoryError as error:
            raise out_of_memory() from error
        if nn.utils.clip_grad_norm_(network.parameters(), 10, foreach=True).isfinite():
            adam.step()
            muon.step(rate, pace.decay)
        steps += 1
    network.eval()
    return steps


class _Muon:
    """Orthogonalised momentum, after Jordan and others, "Muon: An optimizer for hidden layers in neural networks".

    PyTorch's own takes no convolutions.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self._momenta = {weight: torch.zeros_like(weight) for weight in weights}

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        by_rank = defaultdict(list)
        for weight, momentum in self._momenta.items():
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 0.1)
                wide = _wide(weight.grad.lerp_(momentum, 0.9))
                by_rank[len(wide)].append((weight, wide))
        for pairs in by_rank.values():
            whiteners = _whiteners(torch.stack([wide @ wide.T for _, wide in pairs]))
            for (weight, wide), whitener in zip(pairs, whiteners, strict=True):
                size = 0.2 * wide.shape[1] ** 0.5  # as large as Adam's steps
                _wide(weight).addmm_(whitener, wide, beta=1 - rate * decay, alpha=-rate * size)


def _wide(weight: Tensor) -> Tensor:
    """A view of a channels-last kernel as a matrix with no more rows than columns."""
    matrix = weight.permute(0, 2, 3, 1).view(len(weight), -1)
    return matrix if len(matrix) <= matrix.shape[1] else matrix.T


def _whiteners(grams: Tensor) -> Tensor:
    """For each G = M M', the W that makes W M nearly orthogonal. Newton-Schulz on G spares the wide products."""
    squares = grams.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-14
    identity = torch.eye(grams.shape[1], device=grams.device)
    grams, whiteners = grams / squares, identity * squares.rsqrt()
    for turn in range(_TURNS):
        factor = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)
        whiteners = factor @ whiteners
        if turn < _TURNS - 1:
            grams = factor @ grams @ factor
    return whiteners
