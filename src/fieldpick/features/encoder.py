"""Frozen DINOv2: timm's network, with weights in the layout of the `facebook/dinov2-*` repositories."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware
from fieldpick.hub import locate
from fieldpick.images.views import CELL, tile_ranges

_FILES = ("config.json", "model.safetensors")
_OFFLINE = f"Connect once, or put {' and '.join(_FILES)} in a folder and name it as `encoder` in fieldpick.toml."
_TIMM_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention.query": "attn.qkv",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


class Encoder:
    """Patch features of pixels. The network is built on first use, so a warm cache never pays for it."""

    def __init__(self, source: str, hardware: Hardware) -> None:
        self.hardware = hardware
        self.folder = locate(source, _FILES, _OFFLINE)
        self._positions = lru_cache(16)(self._resampled_positions)
        try:
            self.config = json.loads((self.folder / "config.json").read_bytes())
            self.depth: int = self.config["hidden_size"]
            with (self.folder / "model.safetensors").open("rb") as weights:
                self.digest = hashlib.file_digest(weights, "sha256").hexdigest()[:16]
        except (OSError, ValueError, KeyError) as error:
            raise self._unusable(error) from error

    @property
    def cells_per_batch(self) -> int:
        return 1_600 if self.hardware.device.type == "cpu" else 32_000

    def encode(self, views: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each view's int8 codes and their steps. A view larger than a tile is encoded in tiles and stitched."""
        shapes = [(len(pixels) // CELL, pixels.shape[1] // CELL) for pixels in views]
        grids = [(np.empty((*s, self.depth), np.int8), np.empty((*s, 1), np.float32)) for s in shapes]
        by_shape: dict[tuple[int, int], list[tuple[int, _Stretch, _Stretch]]] = {}
        for index, (rows, columns) in enumerate(shapes):
            for down, across in product(_stretches(rows), _stretches(columns)):
                by_shape.setdefault((len(down.seen), len(across.seen)), []).append((index, down, across))
        for (rows, columns), pieces in by_shape.items():
            count = max(1, self.cells_per_batch // (rows * columns))
            for batch in (pieces[start : start + count] for start in range(0, len(pieces), count)):
                crops = [views[i][_cut(down.seen, CELL), _cut(across.seen, CELL)] for i, down, across in batch]
                results = self._forward(crops, rows, columns)
                for row, (index, down, across) in enumerate(batch):
                    inner = _cut(down.kept, 1, down.seen.start), _cut(across.kept, 1, across.seen.start)
                    for grid, result in zip(grids[index], results, strict=True):
                        grid[_cut(down.kept), _cut(across.kept)] = result[row][inner]
        return grids

    @torch.inference_mode()
    def _forward(self, crops: list[np.ndarray], rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
        patch = self.config["patch_size"]
        resized = [cv2.resize(crop, (columns * patch, rows * patch), interpolation=cv2.INTER_AREA) for crop in crops]
        pixels = torch.from_numpy(np.stack(resized)).to(self.hardware.device)
        mean, spread = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=pixels.device)
        network, scaled = self._network, ((pixels - mean) / spread).permute(0, 3, 1, 2).to(self.hardware.dtype)
        tokens = network.patch_embed(scaled).flatten(1, 2) + self._positions(rows, columns)
        first = (network.cls_token + network.pos_embed[:, :1]).expand(len(tokens), -1, -1)
        tokens = network.norm(network.blocks(torch.cat([first, tokens], 1)))
        patches = tokens[:, 1:].float().unflatten(1, (rows, columns))
        steps = patches.abs().amax(-1, keepdim=True).clamp_min(1e-6) / 127
        return (patches / steps).round().to(torch.int8).cpu().numpy(), steps.cpu().numpy()

    def _resampled_positions(self, rows: int, columns: int) -> Tensor:
        """As DINOv2 was trained: without the smoothing that timm would add."""
        grid = self._network.pos_embed[:, 1:].unflatten(1, self._network.patch_embed.grid_size).permute(0, 3, 1, 2)
        resampled = nn.functional.interpolate(grid.float(), (rows, columns), mode="bicubic")
        return resampled.flatten(2).transpose(1, 2).to(grid.dtype)

    @cached_property
    def _network(self) -> Any:
        from timm.models.vision_transformer import VisionTransformer

        try:
            with torch.device("meta"):
                network = VisionTransformer(
                    img_size=self.config["image_size"],
                    patch_size=self.config["patch_size"],
                    embed_dim=self.depth,
                    depth=self.config["num_hidden_layers"],
                    num_heads=self.config["num_attention_heads"],
                    num_classes=0,
                    init_values=1.0,
                    dynamic_img_size=True,
                    weight_init="skip",
                )
            network.load_state_dict(_renamed(load_file(self.folder / "model.safetensors")), assign=True)
        except (KeyError, RuntimeError, SafetensorError) as error:
            raise self._unusable(error) from error
        if self.hardware.device.type == "cpu" and self.hardware.dtype == torch.bfloat16:
            for block in network.blocks:
                block.attn = _CpuAttention(block.attn)
        return network.eval().to(self.hardware.device, self.hardware.dtype)

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"{self.folder}: not usable as DINOv2 weights ({str(error)[:120]}). The folder needs "
            f"{' and '.join(_FILES)} of facebook/dinov2-small, -base or -large."
        )


class _CpuAttention(nn.Module):
    """Attention a few heads at a time, so the scores stay in the processor's cache.

    PyTorch's fused CPU kernel leaves the bf16 instructions of some processors unused; plain products use them.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads = attention.qkv, attention.proj, attention.num_heads

    def forward(self, tokens: Tensor, **_unused: object) -> Tensor:
        batch, count, _ = tokens.shape
        query, key, value = self.qkv(tokens).view(batch, count, 3, self.heads, -1).permute(2, 0, 3, 1, 4).flatten(1, 2)
        query, key = query * query.shape[-1] ** -0.5, key.transpose(1, 2)
        chunks = (one.split(max(2, 2_200_000 // count**2)) for one in (query, key, value))
        mixed = torch.cat([(q @ k).softmax(-1) @ v for q, k, v in zip(*chunks, strict=True)])
        return self.proj(mixed.unflatten(0, (batch, self.heads)).transpose(1, 2).flatten(2))


class _Stretch(NamedTuple):
    seen: range  # the cells that a tile sees
    kept: range  # those for which it is the nearest tile


def _stretches(cells: int) -> list[_Stretch]:
    seen = tile_ranges(cells)
    seams = [0, *((before.stop + after.start) // 2 for before, after in pairwise(seen)), cells]
    return [_Stretch(cells, range(*pair)) for cells, pair in zip(seen, pairwise(seams), strict=True)]


def _cut(cells: range, unit: int = 1, origin: int = 0) -> slice:
    return slice((cells.start - origin) * unit, (cells.stop - origin) * unit)


def _renamed(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in weights.items():
        if any(part in name for part in (".key.", ".value.", "mask_token")):
            continue
        if ".query." in name:
            tensor = torch.cat([weights[name.replace("query", part)] for part in ("query", "key", "value")])
        for theirs, ours in _TIMM_NAMES.items():
            name = name.replace(theirs, ours)
        renamed[name] = tensor
    return renamed
