"""Which device runs the networks, and at what precision."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fieldpick.errors import InputError

_SCORES_IN_CACHE = 2_200_000


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def placed[Network: torch.nn.Module](self, network: Network) -> Network:
        """On the device, ready to predict."""
        return network.to(self.device).to(memory_format=torch.channels_last).eval()

    def colours(self, pictures: Sequence[np.ndarray]) -> torch.Tensor:
        """(B, 3, H, W) around zero, from uint8 pictures of one size."""
        stacked = torch.from_numpy(np.stack(pictures)).to(self.device)
        return stacked.to(self.dtype).sub_(128).mul_(1 / 64).permute(0, 3, 1, 2)


@dataclass
class Batching:
    """How many cells of views a network takes at a time. It halves when the card's memory runs out."""

    cells: int

    def count(self, cells_each: int) -> int:
        return max(1, self.cells // cells_each)

    def map[T, R](
        self, function: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T], cells_each: int
    ) -> Iterator[R]:
        while batch := items[: self.count(cells_each)]:
            try:
                results = list(function(batch))
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise out_of_memory() from error
                self.cells = len(batch) * cells_each // 2
                continue
            yield from results
            items = items[len(batch) :]


def attention(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """On (B, heads, tokens, D), with queries that are scaled already."""
    if not (queries.is_cpu and queries.dtype == torch.bfloat16):
        return torch.nn.functional.scaled_dot_product_attention(queries, keys, values, scale=1)
    # PyTorch's fused CPU kernel leaves the bf16 instructions of some processors unused. Plain products use them,
    # a few heads or rows at a time so that the scores stay in the processor's cache.
    heads = max(2, _SCORES_IN_CACHE // (queries.shape[2] * keys.shape[2]))
    rows = max(1024, _SCORES_IN_CACHE // keys.shape[2])
    mixed = []
    for some, key, value in zip(*(one.flatten(0, 1).split(heads) for one in (queries, keys, values)), strict=True):
        parts = [(query @ key.mT).softmax(-1) @ value for query in some.split(rows, 1)]
        mixed.append(torch.cat(parts, 1) if parts[1:] else parts[0])
    return torch.cat(mixed).view(queries.shape)


def out_of_memory() -> InputError:
    return InputError('The GPU is out of memory. Close other programs, or set device = "cpu" in fieldpick.toml.')


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """The fastest device present, in bf16 only where its silicon has it: emulated bf16 is slower than fp32."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(name for name, found in present.items() if found)
    elif not present[device]:
        raise InputError(f'PyTorch finds no {device} device here. Set device = "auto" in fieldpick.toml.')
    _keep_freed_memory()
    half = _has_bf16(device) if precision == "auto" else precision == "bf16"
    return Hardware(torch.device(device), torch.bfloat16 if half else torch.float32)


def _keep_freed_memory() -> None:
    """glibc hands each layer's output back to the system, and faulting it in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)


def _has_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
