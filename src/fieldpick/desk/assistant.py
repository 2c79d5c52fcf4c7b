"""SAM at the labeller's side: it loads, and looks at the coming images, in the background."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fieldpick.desk.pictures import Edges, cut
from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.models.outliner import Outliner
    from fieldpick.models.sam import Sam

_KEPT, _QUEUED = 24, 8  # looks, of up to 16 MB each
_SMALLEST_WINDOW = 512


@dataclass
class _Look:
    lock: threading.Lock = field(default_factory=threading.Lock)
    features: Any = None


class Assistant:
    def __init__(self, space: Workspace) -> None:
        self.problem: str | None = None
        self._space, self._closed = space, False
        self._sam: Sam | None = None
        self._outliner: tuple[int, Outliner | None] = 0, None
        self._loaded, self._wake = threading.Event(), threading.Event()
        self._wanted = deque[tuple[ImageRef, Edges]](maxlen=_QUEUED)
        self._looks = lru_cache(_KEPT)(lambda _image, _window: _Look())
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._starting = threading.Lock()

    @property
    def state(self) -> str:
        return "missing" if self.problem else "ready" if self._sam else "loading"

    def start(self) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    def sam(self) -> Sam:
        self.start()
        self._loaded.wait()
        if self._sam is None:
            raise InputError(f"Clicks cannot be turned into masks. {self.problem}")
        return self._sam

    def outliner(self) -> Outliner | None:
        """The newest that the learner has written. One that cannot be read is dropped, and so learnt again."""
        from safetensors import SafetensorError

        from fieldpick.models.outliner import Outliner

        file = outliner_file(self._space)
        try:
            if (written := file.stat().st_mtime_ns) != self._outliner[0]:
                self._outliner = written, Outliner.load(file, self.sam().hardware)
        except SafetensorError, KeyError, RuntimeError:
            file.unlink()
        except FileNotFoundError:
            return None
        return self._outliner[1]

    def prepare(self, wanted: Sequence[tuple[ImageRef, Edges]]) -> None:
        """In this order, and before all that was asked for earlier."""
        self._wanted.extendleft(reversed(wanted))
        self._wake.set()

    def look(self, image: ImageRef, window: Edges) -> Any:
        sam, look = self.sam(), self._looks(image, window)
        with look.lock:
            if look.features is None:
                look.features = sam.look(cut(image, window, 2 * sam.side))
            return look.features

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        if self._sam:  # Python must not end while a thread is inside PyTorch
            self._thread.join()

    def _work(self) -> None:
        try:
            from fieldpick.hardware import choose_hardware
            from fieldpick.models.sam import Sam

            settings = self._space.settings
            self._sam = Sam(self._space.source(settings.sam), choose_hardware(settings.device, settings.precision))
        except InputError as error:
            self.problem = str(error)
        finally:
            self.problem = None if self._sam else self.problem or "SAM failed to load; the terminal has the cause."
            self._loaded.set()
        if sys.platform == "linux":  # there it holds for this thread alone, which then gives way to clicks
            os.nice(8)
        while self._sam and not self._closed:
            self._wake.wait()
            self._wake.clear()
            while self._wanted and not self._closed:
                with suppress(InputError):  # a click on that image will say so
                    self.look(*self._wanted.popleft())


def outliner_file(space: Workspace) -> Path:
    return space.root / "cache" / "outliner.safetensors"


def window_for(image: ImageRef, view: Sequence[float] | None = None) -> Edges:
    """What SAM looks at while `view` is on screen. Windows lie on a grid, so that a small pan needs no new look."""
    size = np.array([image.width, image.height])
    start, stop = np.clip(np.reshape(view, (2, 2)), 0, size) if view else (size * 0, size)
    side = 2 ** math.ceil(math.log2(max(1.25 * (stop - start).max(), _SMALLEST_WINDOW)))
    if 1.4 * side > size.max():
        return 0, 0, image.width, image.height
    corner = np.clip((((start + stop - side) / 2) / (side / 8)).round() * (side / 8), 0, np.maximum(size - side, 0))
    left, top, right, bottom = np.concatenate([corner, np.minimum(corner + side, size)]).astype(int).tolist()
    return left, top, right, bottom
