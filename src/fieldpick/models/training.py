"""The one training loop. It runs to the clock, so the schedule ends when the time does."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

_RATE = 1e-2
_DECAY = 0.05
_MUON = True
_WARM_UP_STEPS = 15


def fit(network: nn.Module, losses: Iterator[Tensor], reached: Callable[[int], float]) -> int:
    """Take steps until `reached(steps)`, the share of the schedule that has passed, is 1. Returns the steps."""
    hidden = [module.weight for module in network.modules() if isinstance(module, nn.Conv2d)]
    hidden = [weight for weight in hidden if min(len(weight), weight[0].numel()) >= 16 and _MUON]
    others = [weight for weight in network.parameters() if not any(weight is one for one in hidden)]
    groups = [
        {"params": [weight for weight in others if weight.ndim > 1], "weight_decay": _DECAY},
        {"params": [weight for weight in others if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    adam, muon = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True), _Muon(hidden)
    network.train()
    steps = 0
    while (share := reached(steps)) < 1:
        rate = _RATE * min(1, (steps + 1) / _WARM_UP_STEPS) * min(1, (1 - share) / 0.7)
        for group in adam.param_groups:
            group["lr"] = rate
        network.zero_grad()
        next(losses).backward()
        if nn.utils.clip_grad_norm_(network.parameters(), 10, foreach=True).isfinite():
            adam.step()
            muon.step(rate)
        steps += 1
    network.eval()
    return steps


class _Muon:
    """Orthogonalised momentum, after Jordan and others, "Muon: An optimizer for hidden layers in neural networks".

    PyTorch's own takes no convolutions.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        self.momenta = {weight: torch.zeros_like(weight) for weight in weights}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for weight, momentum in self.momenta.items():
            if weight.grad is None:
                continue
            momentum.lerp_(weight.grad, 0.1)
            rows = weight.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)
            update = _orthogonal(rows.flatten(1)).reshape(rows.shape).permute(0, 3, 1, 2)
            size = 0.2 * max(len(weight), weight[0].numel()) ** 0.5  # as large as Adam's steps
            weight.mul_(1 - rate * _DECAY).add_(update, alpha=-rate * size)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-7)).bfloat16()
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
