"""Arrays on disk within a budget. Any file here can be deleted or damaged at no cost but time."""

import os
from collections import OrderedDict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fieldpick.files import write_whole

type Arrays = dict[str, np.ndarray]
# The share of the budget that is written before what other processes wrote is counted too. Each core may have one.
_RECOUNT = min(0.02, 0.1 / (os.cpu_count() or 1))


class Cache:
    """Drops what was used longest ago to stay within `budget` bytes."""

    def __init__(self, folder: Path, budget: int) -> None:
        self.folder, self.budget = folder, budget
        self._used = self._written = 0

    def named(self, start: str) -> list[str]:
        return [key for key in self._sizes if key.startswith(start)]

    def __contains__(self, key: str) -> bool:
        if key not in self._sizes:
            with suppress(FileNotFoundError):  # another process may have written it since
                self._sizes[key] = (self.folder / key).stat().st_size
                self._used += self._sizes[key]
        return key in self._sizes

    def get(self, key: str) -> Arrays | None:
        if key not in self:
            return None
        try:
            arrays = load((self.folder / key).read_bytes())
            os.utime(self.folder / key)
        except OSError, SafetensorError:
            self.drop(key)
            return None
        self._sizes.move_to_end(key)
        return arrays

    def put(self, key: str, arrays: Arrays, *, evict: bool = True) -> None:
        content = save(arrays)
        if self._written > _RECOUNT * self.budget:
            del self._sizes
        self.drop(key)
        if len(content) > self.budget - (0 if evict else self._used):
            return
        self._shrink(self.budget - len(content))
        with suppress(FileNotFoundError):  # another process has dropped it half written
            write_whole(self.folder / key, content, shared=True)
        self._sizes[key] = len(content)
        self._used += len(content)
        self._written += len(content)

    def enforce_budget(self) -> None:
        """The budget may have been lowered since the files were written."""
        self._shrink(self.budget)

    @cached_property
    def _sizes(self) -> OrderedDict[str, int]:
        self.folder.mkdir(parents=True, exist_ok=True)
        found = []
        for file in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                status = file.stat()
                found.append((status.st_mtime_ns, file.name, status.st_size))
        self._used, self._written = sum(size for _, _, size in found), 0
        return OrderedDict((name, size) for _, name, size in sorted(found))

    def _shrink(self, size: int) -> None:
        while self._sizes and self._used > size:
            self.drop(next(iter(self._sizes)))

    def drop(self, key: str) -> None:
        if key in self._sizes:
            self._used -= self._sizes.pop(key)
            with suppress(FileNotFoundError):
                (self.folder / key).unlink()
