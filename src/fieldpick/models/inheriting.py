"""Weights handed from one model to the next."""

from collections.abc import Mapping

import torch

from fieldpick.models import Trainable


@torch.no_grad()
def inherit(model: Trainable, before: Trainable, renamed: Mapping[str, str]) -> None:
    """Copy all that the two have in common. Classes are matched by name, and a new one keeps its fresh start."""
    names = [renamed.get(name, name) for name in before.classes]
    # Of two classes that were merged, the one that gave its name hands its rows on.
    rows = {name: row for row, name in [*enumerate(names), *enumerate(before.classes)]}
    weights, old = model.network.state_dict(), before.network.state_dict()
    for key in weights.keys() & old.keys():
        if key not in model.by_class:
            weights[key].copy_(old[key])
            continue
        shared, each = model.by_class[key]
        weights[key][:shared] = old[key][:shared]
        for row, name in enumerate(model.classes):
            if name in rows:
                weights[key][shared + row * each :][:each] = old[key][shared + rows[name] * each :][:each]
