"""Processes of this machine that share its GPU. One Python process cannot decode and unpack as fast as a card works."""

import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fieldpick.images.ahead import THREADS, ahead

if TYPE_CHECKING:
    from fieldpick.hardware import Hardware

MAY_GROW = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}  # or loky takes a loaded model for a leak, and restarts the worker
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1") | MAY_GROW
_CHUNK = 128
_CARD_BYTES_EACH, _MEMORY_BYTES_EACH = 3e9, 4e9


class Crew:
    """It starts on first use, which takes some seconds."""

    def __init__(self) -> None:
        self._workers: Any = None
        self._size = 0

    @property
    def started(self) -> bool:
        return self._workers is not None

    def start(self, size: int) -> None:
        import loky

        deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}  # Ctrl-C is ours to answer
        self._size, self._workers = size, loky.ProcessPoolExecutor(size, env=ONE_THREAD, timeout=60, **deaf)

    def map[T, R](self, job: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> Iterator[R]:
        """What `job` gives, in the order of `items`."""
        size = max(1, min(_CHUNK, len(items) // self._size))
        chunks = (items[start : start + size] for start in range(0, len(items), size))
        for results in ahead(lambda chunk: self._workers.submit(_listed, job, chunk).result(), chunks, 2 * self._size):
            yield from results

    def dismiss(self) -> None:
        if self.started:
            self._workers.shutdown(kill_workers=True)


def room_for(hardware: Hardware) -> int:
    """How many workers this machine has the cores and memory for."""
    import loky
    import psutil
    import torch

    if hardware.device.type != "cuda":
        return 0
    memory = torch.cuda.mem_get_info()[0] / _CARD_BYTES_EACH, psutil.virtual_memory().available / _MEMORY_BYTES_EACH
    return int(min(0.75 * min(loky.cpu_count(), THREADS), *memory))


def _listed[T, R](job: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
    return list(job(items))
