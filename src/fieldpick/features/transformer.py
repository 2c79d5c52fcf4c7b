"""DINOv2's layers for inference alone, from weights in the layout of the `facebook/dinov2-*` repositories.

Every constant factor is folded into a weight, which leaves little but matrix products.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fieldpick.hardware import Hardware, attention

type Affine = tuple[Tensor, Tensor]  # weight and bias
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


class _Block(NamedTuple):
    before_attention: Affine
    qkv: Affine
    mix: Affine
    before_mlp: Affine
    widen: Affine
    narrow: Affine


class Transformer:
    def __init__(self, weights: Mapping[str, Tensor], config: Mapping[str, Any], hardware: Hardware) -> None:
        self._hardware, self._heads, self._patch = hardware, config["num_attention_heads"], config["patch_size"]
        depth, layers = config["hidden_size"], config["num_hidden_layers"]

        def pair(name: str, factor: Tensor | float = 1) -> Affine:
            return (weights[f"{name}.weight"].movedim(0, -1) * factor).movedim(-1, 0), weights[f"{name}.bias"] * factor

        def block(name: str) -> _Block:
            factors = {"query": (depth / self._heads) ** -0.5, "key": 1, "value": 1}
            parts = (pair(f"{name}.attention.attention.{part}", factor) for part, factor in factors.items())
            pairs = (
                pair(f"{name}.norm1"),
                map(torch.cat, zip(*parts, strict=True)),
                pair(f"{name}.attention.output.dense", weights[f"{name}.layer_scale1.lambda1"]),
                pair(f"{name}.norm2"),
                pair(f"{name}.mlp.fc1"),
                pair(f"{name}.mlp.fc2", weights[f"{name}.layer_scale2.lambda1"]),
            )
            return _Block(*(self._placed(*one) for one in pairs))

        self._blocks = [block(f"encoder.layer.{layer}") for layer in range(layers)]
        self._last = self._placed(*pair("layernorm"))
        # Pixels go in as their distance from 128, which bf16 holds exactly.
        weight, bias = pair("embeddings.patch_embeddings.projection")
        weight = weight.permute(0, 2, 3, 1) / torch.tensor(_SPREAD)
        self._embed = self._placed(weight.flatten(1), bias + (weight * (128 - torch.tensor(_MEAN))).sum((1, 2, 3)))
        self._first, self._places = weights["embeddings.cls_token"], weights["embeddings.position_embeddings"].float()
        self._positions = lru_cache(16)(self._resampled_positions)

    def __call__(self, pixels: Tensor) -> Tensor:
        """(B, rows, columns, D) from (B, H, W, 3) uint8 on the device."""
        rows, columns = (side // self._patch for side in pixels.shape[1:3])
        patches = pixels.view(-1, rows, self._patch, columns, self._patch * 3).transpose(2, 3).flatten(3).flatten(1, 2)
        tokens = functional.linear(patches.to(self._hardware.dtype).sub_(128), *self._embed)
        tokens = functional.pad(tokens, (0, 0, 1, 0)).add_(self._positions(rows, columns))
        for block in self._blocks:
            qkv = functional.linear(_normed(tokens, block.before_attention), *block.qkv)
            tokens += functional.linear(self._attended(qkv), *block.mix)
            wide = functional.linear(_normed(tokens, block.before_mlp), *block.widen)
            tokens += functional.linear(functional.gelu(wide), *block.narrow)
        return _normed(tokens, self._last)[:, 1:].unflatten(1, (rows, columns))

    def _attended(self, qkv: Tensor) -> Tensor:
        split = qkv.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        return attention(split[0], split[1], split[2]).transpose(1, 2).flatten(2)

    def _resampled_positions(self, rows: int, columns: int) -> Tensor:
        """(1, 1 + rows * columns, D), with the class token in the first place."""
        grid = self._places[:, 1:].unflatten(1, (math.isqrt(self._places.shape[1]), -1)).permute(0, 3, 1, 2)
        resampled = functional.interpolate(grid, (rows, columns), mode="bicubic").flatten(2).mT
        every = torch.cat([self._first + self._places[:, :1], resampled], 1)
        return every.to(self._hardware.device, self._hardware.dtype)

    def _placed(self, *pair: Tensor) -> Affine:
        weight, bias = (one.to(self._hardware.device, self._hardware.dtype).contiguous() for one in pair)
        return weight, bias


def _normed(tokens: Tensor, affine: Affine) -> Tensor:
    return functional.layer_norm(tokens, tokens.shape[-1:], *affine, eps=1e-6)
