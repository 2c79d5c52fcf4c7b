"""One short embedding for each image, many to a file: a million files would take minutes to read."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fieldpick.features.cache import Cache
from fieldpick.images import ImageRef

_PER_FILE = 4096
_SAVE_EVERY = 30.0
_MOST_SMALL_FILES = 16


class Embeddings:
    def __init__(self, cache: Cache, name: str) -> None:
        """`name` stands for the encoder."""
        self._cache, self._name = cache, f"{name}-"
        self._rows: dict[str, np.ndarray] = {}  # by digest
        self._read: set[str] = set()

    def of(
        self, images: Sequence[ImageRef], compute: Callable[[list[ImageRef]], Iterable[np.ndarray]]
    ) -> list[np.ndarray]:
        """Each image's float16 row. What `compute` gives is kept as it comes, so a kill loses little."""
        self._load()
        missing = [image for image in images if image.digest not in self._rows]
        fresh, saved = list[str](), time.monotonic()
        try:
            for image, row in zip(missing, compute(missing) if missing else (), strict=True):
                self._rows[image.digest] = row
                fresh.append(image.digest)
                if len(fresh) == _PER_FILE or time.monotonic() - saved > _SAVE_EVERY:
                    self._save(fresh)
                    fresh, saved = [], time.monotonic()
        finally:
            self._save(fresh)
        return [self._rows[image.digest] for image in images]

    def _load(self) -> None:
        small: dict[str, list[str]] = {}
        for key in self._cache.named(self._name):
            if key not in self._read and (arrays := self._cache.get(key)):
                digests = arrays["digests"].tobytes().decode().split()
                self._rows.update(zip(digests, arrays["rows"], strict=True))
                self._read.add(key)
                small |= {key: digests} if len(digests) < _PER_FILE else {}
        if len(small) > _MOST_SMALL_FILES:
            every = list(dict.fromkeys(digest for digests in small.values() for digest in digests))
            self._read -= small.keys()
            for start in range(0, len(every), _PER_FILE):
                self._save(every[start : start + _PER_FILE])
            for key in small.keys() - self._read:  # last, so that a kill loses none
                self._cache.drop(key)

    def _save(self, digests: list[str]) -> None:
        if digests:
            names, rows = " ".join(digests).encode(), np.stack([self._rows[digest] for digest in digests])
            self._read.add(key := self._name + hashlib.sha256(names).hexdigest()[:16])
            self._cache.put(key, {"digests": np.frombuffer(names, np.uint8), "rows": rows})
