"""Frozen DINOv2, from pixels of any size to compact features."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from itertools import product

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from fieldpick.errors import InputError
from fieldpick.features.transformer import Transformer
from fieldpick.hardware import Batching, Hardware
from fieldpick.hub import locate
from fieldpick.images.views import CELL, Stretch, stretches, tile_ranges

FILES = ("config.json", "model.safetensors")
_OFFLINE = f"Connect once, or put {' and '.join(FILES)} in a folder and name it as `encoder` in fieldpick.toml."


class Encoder:
    """Patch features of pixels. The network is built on first use, so a warm cache never pays for it."""

    def __init__(self, source: str, hardware: Hardware) -> None:
        self.hardware, self.batching = hardware, Batching(1_600 if hardware.device.type == "cpu" else 51_200)
        self.folder = locate(source, FILES, _OFFLINE)
        try:
            self.config = json.loads((self.folder / "config.json").read_bytes())
            self.depth: int = self.config["hidden_size"]
            self._patch: int = self.config["patch_size"]
            with (self.folder / "model.safetensors").open("rb") as weights:
                self.digest = hashlib.file_digest(weights, "sha256").hexdigest()[:16]
        except (OSError, ValueError, KeyError) as error:
            raise self._unusable(error) from error

    def resized(self, pixels: np.ndarray) -> np.ndarray:
        """A view as `encode` takes it. It is a step of its own so that the threads that decode can do it."""
        size = [side // CELL * self._patch for side in pixels.shape[1::-1]]
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)

    def encode(self, views: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each view's int8 codes and their steps. A view larger than a tile is encoded in tiles and stitched."""
        patch = self._patch
        shapes = [(len(pixels) // patch, pixels.shape[1] // patch) for pixels in views]
        grids = [(np.empty((*s, self.depth), np.int8), np.empty((*s, 1), np.float32)) for s in shapes]
        by_shape: dict[tuple[int, int], list[tuple[int, Stretch, Stretch]]] = {}
        for index, (rows, columns) in enumerate(shapes):
            for down, across in product(stretches(tile_ranges(rows)), stretches(tile_ranges(columns))):
                by_shape.setdefault((len(down.seen), len(across.seen)), []).append((index, down, across))
        for (rows, columns), pieces in by_shape.items():
            crops = [views[index][_cut(down.seen, patch), _cut(across.seen, patch)] for index, down, across in pieces]
            results = self.batching.map(self._forward, crops, rows * columns)
            for (index, down, across), result in zip(pieces, results, strict=True):
                inner = _cut(down.kept, 1, down.seen.start), _cut(across.kept, 1, across.seen.start)
                for grid, values in zip(grids[index], result, strict=True):
                    grid[_cut(down.kept), _cut(across.kept)] = values[inner]
        return grids

    @torch.inference_mode()
    def _forward(self, crops: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        patches = self._network(torch.from_numpy(np.stack(crops)).to(self.hardware.device)).float()
        steps = patches.abs().amax(-1, keepdim=True).clamp_min(1e-6) / 127
        return list(zip((patches / steps).round().to(torch.int8).cpu().numpy(), steps.cpu().numpy(), strict=True))

    @cached_property
    def _network(self) -> Transformer:
        try:
            return Transformer(load_file(self.folder / "model.safetensors"), self.config, self.hardware)
        except (KeyError, SafetensorError) as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"{self.folder}: not usable as DINOv2 weights ({str(error)[:120]}). The folder needs "
            f"{' and '.join(FILES)} of facebook/dinov2-small, -base or -large."
        )


def _cut(cells: range, unit: int = 1, origin: int = 0) -> slice:
    return slice((cells.start - origin) * unit, (cells.stop - origin) * unit)
