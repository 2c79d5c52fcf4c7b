"""Features of views: from the cache where it has them, from the encoder where not."""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from fieldpick.features.cache import Arrays, Cache
from fieldpick.features.embeddings import Embeddings
from fieldpick.features.encoder import Encoder
from fieldpick.images import video
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import decode
from fieldpick.images.views import CELL, Features, View, render
from fieldpick.progress import Progress

type Compute = Callable[[list[View]], Generator[Arrays]]
_LAYOUT = 1  # raise when rendering or the stored arrays change
_EMBEDDING_SHARE = 0.1  # of the budget
_RECENT_CELLS = 100_000  # in memory: a job reads a view again soon, and the cache may have had no room for it
_SAMPLED_SECONDS = 3
_MOST_AHEAD = 256  # images
_JPEG_BYTES_PER_CELL = 200  # a generous estimate
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 92)


class FeatureReader:
    def __init__(self, encoder: Encoder, folder: Path, budget: int, progress: Progress) -> None:
        self.encoder, self.progress, self.depth = encoder, progress, encoder.depth
        self._dense = Cache(folder / "features", int(budget * (1 - _EMBEDDING_SHARE)))
        self._short = Cache(folder / "embeddings", int(budget * _EMBEDDING_SHARE))
        self._network = _LAYOUT, encoder.digest, encoder.hardware.dtype
        self.embeddings = Embeddings(self._short, _digest(self._network))
        self._recent, self._recent_cells = OrderedDict[View, Arrays](), 0
        self.evicts, self._afresh = True, False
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
        before, self.evicts = self.evicts, False
        try:
            yield
        finally:
            self.evicts = before

    def read(self, views: Iterable[View], *, colours: bool = True) -> Iterator[Features]:
        """Features in the order asked. Without `colours`, their pixels have no channels, and cost nothing."""
        views = list(views)
        at_hand = {} if self._afresh else {view: self._recent[view] for view in views if view in self._recent}
        others = [view for view in views if view not in at_hand]
        missing = {view: None for view in others if not self.has(view)}
        stream = self._through(self._dense, others, missing, self._key, self._compute)
        for view in views:
            arrays = at_hand.get(view) or self._noted(view, next(stream))
            rows, columns, _ = arrays["codes"].shape
            blank = np.empty((rows * CELL, columns * CELL, 0), np.uint8)
            pixels = cv2.imdecode(arrays["jpeg"], cv2.IMREAD_COLOR) if colours else blank
            assert pixels is not None
            yield Features(pixels, arrays["codes"], arrays["steps"])

    def kept(self, views: Sequence[View], tag: str, compute: Compute) -> Iterator[Arrays]:
        """What `compute` gives for each view. Under one `tag`, a view is computed once."""

        def key(view: View) -> str:
            return _digest((self._key(view), tag))

        return self._through(
            self._short,
            views,
            {view: None for view in views if self._afresh or key(view) not in self._short},
            key,
            compute,
        )

    def remembered(self, tag: str, compute: Callable[[], Arrays]) -> Arrays:
        """What `compute` gives. Under one `tag` and encoder, it runs once."""
        key = _digest((tag, self.encoder.digest))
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
        with closing(compute(list(missing))) as fresh, video.kept_open():
            for view in views:
                arrays = None if view in missing else cache.get(key(view))
                if arrays is None:
                    arrays = next(fresh if view in missing else compute([view]))
                    missing.pop(view, None)
                    cache.put(key(view), arrays, evict=self.evicts)
                yield arrays

    def prepare(self, views: Sequence[View], title: str) -> None:
        """Encode whatever is not cached yet, saying first how long that will take."""
        missing = [view for view in views if not self.has(view)]
        for view in missing:
            self._forget(view)
        for _ in self.announced(missing, title, self.read(missing, colours=False)):
            pass

    def announced[T](self, views: Sequence[View], title: str, results: Iterable[T]) -> Generator[T]:
        """A result for each view, with progress and an early word on how long their encoding will take."""
        started, done, missing = 0.0, 0, [not self.has(view) for view in views]
        stream, total = self.progress.track(results, title, len(views)) if views else (), sum(missing)
        for encoded, result in zip(missing, stream, strict=True):
            if encoded and (done := done + 1) == 1:  # by now the network is loaded
                started = time.monotonic()
            elif encoded and started and (spent := time.monotonic() - started) > _SAMPLED_SECONDS:
                started, seconds = 0, spent / done * (total - done)
                wait = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
                self.progress.say(f"{title}: {total:,} views to encode, about {wait}. This is done once.")
            yield result

    def _noted(self, view: View, arrays: Arrays) -> Arrays:
        self._forget(view)
        while self._recent_cells > _RECENT_CELLS:
            self._forget(next(iter(self._recent)))
        self._recent[view], self._recent_cells = arrays, self._recent_cells + view.rows * view.columns
        return arrays

    def _forget(self, view: View) -> None:
        if self._recent.pop(view, None):
            self._recent_cells -= view.rows * view.columns

    def _compute(self, views: Iterable[View]) -> Generator[Arrays]:
        by_image, batching = (
            [list(group) for _, group in groupby(views, lambda view: view.image)],
            self.encoder.batching,
        )
        sizes, batch, cells = [sum(view.rows * view.columns for view in group) for group in by_image], [], 0
        # The next batch is decoded while this one is encoded.
        rendered = ahead(self._rendered, by_image, min(batching.count(max(sizes)) + 1, _MOST_AHEAD))
        for count, (size, own) in enumerate(zip(sizes, rendered, strict=True), 1):
            batch += own
            if (cells := cells + size) >= batching.cells or count == len(sizes):
                grids = self.encoder.encode([pixels for pixels, _ in batch])
                for (_, jpeg), (codes, steps) in zip(batch, grids, strict=True):
                    yield {"jpeg": jpeg, "codes": codes, "steps": steps}
                batch, cells = [], 0

    def _rendered(self, views: list[View]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each view of one image, for the encoder and as the JPEG that spares later rounds the original file."""
        decoded = decode(views[0].image, min(1, max(max(view.scale) for view in views)))
        rendered = (render(view, decoded) for view in views)
        return [(self.encoder.resized(pixels), cv2.imencode(".jpg", pixels, _JPEG)[1]) for pixels in rendered]

    def _key(self, view: View) -> str:
        look = view.rows, view.columns, view.mirrored, *map(float, (*view.window, view.angle, *view.gains))
        return _digest((view.image.digest, look, self._network))


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
