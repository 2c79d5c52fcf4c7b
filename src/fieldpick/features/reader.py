"""Features of views: from the cache where it has them, from the encoder where not."""

import hashlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from fieldpick.features.cache import Arrays, Cache
from fieldpick.features.encoder import Encoder
from fieldpick.images import ImageRef
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import decode
from fieldpick.images.views import CELL, GLANCE, Features, View, render, whole
from fieldpick.progress import Progress

Compute = Callable[[list[View]], Iterator[Arrays]]
_LAYOUT = 1  # raise when rendering or the stored arrays change
_EMBEDDING_SHARE = 0.05  # of the budget
_JPEG_BYTES_PER_CELL = 200  # a generous estimate
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 92)


class FeatureReader:
    def __init__(self, encoder: Encoder, folder: Path, budget: int, progress: Progress) -> None:
        self.encoder, self.progress, self.depth = encoder, progress, encoder.depth
        self._dense = Cache(folder / "features", int(budget * (1 - _EMBEDDING_SHARE)))
        self._short = Cache(folder / "embeddings", int(budget * _EMBEDDING_SHARE))
        self._evict, self._afresh = True, False
        self._dense.enforce_budget()
        self._short.enforce_budget()

    @property
    def capacity(self) -> int:
        """How many cells of views the budget holds."""
        return self._dense.budget // (self.depth + 4 + _JPEG_BYTES_PER_CELL)

    def has(self, view: View) -> bool:
        return not self._afresh and self._key(view) in self._dense

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Meanwhile, encode every view, as if it had never been seen."""
        self._afresh = True
        try:
            yield
        finally:
            self._afresh = False

    @contextmanager
    def in_passing(self) -> Iterator[None]:
        """Meanwhile, keep new features only where there is room: what is seen once must not push out the pool."""
        self._evict = False
        try:
            yield
        finally:
            self._evict = True

    def read(self, views: Iterable[View], *, colours: bool = True) -> Iterator[Features]:
        """Features in the order asked. Without `colours`, their pixels have no channels, and cost nothing."""
        views = list(views)
        missing = {view: None for view in views if not self.has(view)}
        for arrays in self._through(self._dense, views, missing, self._key, self._compute):
            rows, columns, _ = arrays["codes"].shape
            blank = np.empty((rows * CELL, columns * CELL, 0), np.uint8)
            pixels = cv2.imdecode(arrays["jpeg"], cv2.IMREAD_COLOR) if colours else blank
            assert pixels is not None
            yield Features(pixels, arrays["codes"], arrays["steps"])

    def kept(self, views: Sequence[View], tag: str, compute: Compute) -> Iterator[Arrays]:
        """What `compute` gives for each view. Under one `tag`, a view is computed once."""

        def key(view: View) -> str:
            return hashlib.sha256(repr((self._key(view), tag)).encode()).hexdigest()[:32]

        return self._through(
            self._short, views, {view: None for view in views if key(view) not in self._short}, key, compute
        )

    def remembered(self, tag: str, compute: Callable[[], Arrays]) -> Arrays:
        """What `compute` gives. Under one `tag` and encoder, it runs once."""
        key = hashlib.sha256(repr((tag, self.encoder.digest)).encode()).hexdigest()[:32]
        if (arrays := self._short.get(key)) is None:
            self._short.put(key, arrays := compute())
        return arrays

    def _through(
        self,
        cache: Cache,
        views: Sequence[View],
        missing: dict[View, None],
        key: Callable[[View], str],
        compute: Compute,
    ) -> Iterator[Arrays]:
        fresh = compute(list(missing))
        for view in views:
            arrays = None if view in missing else cache.get(key(view))
            if arrays is None:
                arrays = next(fresh if view in missing else compute([view]))
                missing.pop(view, None)
                cache.put(key(view), arrays, evict=self._evict)
            yield arrays

    def prepare(self, views: Sequence[View], title: str) -> float:
        """Encode whatever is not cached yet, saying first how long that will take. Returns the seconds spent."""
        started = time.monotonic()
        missing = [view for view in views if not self.has(view)]
        for _ in self.announced(missing, title):
            pass
        return time.monotonic() - started

    def embeddings(self, images: Sequence[ImageRef]) -> np.ndarray:
        """(N, D) one short description of each whole image, kept even when its dense features are not."""
        views = [whole(image, GLANCE) for image in images]
        table = np.empty((len(views), self.depth), np.float32)
        missing = []
        for row, view in enumerate(views):
            if stored := self._short.get(self._key(view)):
                table[row] = stored["mean"]
            else:
                missing.append(row)
        looks = self.announced([views[row] for row in missing], "First look")
        with self.in_passing():
            for row, features in zip(missing, looks, strict=True):
                table[row] = mean = features.grid.mean((0, 1)).astype(np.float16)
                self._short.put(self._key(views[row]), {"mean": mean})
        return table

    def announced(self, views: list[View], title: str) -> Generator[Features, None, None]:
        """Their features without colours, with progress and an early word on how long the encoding will take."""
        sample, started, done, missing = 12, 0.0, 0, {view for view in views if not self.has(view)}
        stream = self.progress.track(self.read(views, colours=False), title, len(views)) if views else ()
        for view, features in zip(views, stream, strict=True):
            if view in missing and (done := done + 1) == sample:  # by now the network is loaded and warm
                started = time.monotonic()
            elif view in missing and done == 2 * sample:
                seconds = (time.monotonic() - started) / sample * (len(missing) - done)
                wait = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
                self.progress.say(f"{title}: {len(missing):,} views to encode, about {wait}. This is done once.")
            yield features

    def _compute(self, views: Iterable[View]) -> Iterator[Arrays]:
        by_image = [list(group) for _, group in groupby(views, key=lambda view: view.image)]

        def encoded(batch: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[Arrays]:
            grids = self.encoder.encode([pixels for pixels, _ in batch])
            for (_, jpeg), (codes, steps) in zip(batch, grids, strict=True):
                yield {"jpeg": jpeg, "codes": codes, "steps": steps}

        def stream() -> Iterator[Arrays]:
            batch, cells = [], 0
            for group, rendered in zip(by_image, ahead(_render_all, by_image), strict=True):
                batch += rendered
                cells += sum(view.rows * view.columns for view in group)
                if cells >= self.encoder.cells_per_batch:
                    yield from encoded(batch)
                    batch, cells = [], 0
            yield from encoded(batch)

        return stream()

    def _key(self, view: View) -> str:
        look = view.rows, view.columns, view.mirrored, *map(float, (*view.window, view.angle, *view.gains))
        network = _LAYOUT, self.encoder.digest, self.encoder.hardware.dtype
        return hashlib.sha256(repr((view.image.digest, look, network)).encode()).hexdigest()[:32]


def _render_all(views: list[View]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each view of one image, as pixels and as the JPEG that spares later rounds the original file."""
    decoded = decode(views[0].image, min(1, max(max(view.scale) for view in views)))
    rendered = [render(view, decoded) for view in views]
    return [(pixels, cv2.imencode(".jpg", pixels, _JPEG)[1]) for pixels in rendered]
