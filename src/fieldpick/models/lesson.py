"""Which views a model learns from, and how often."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import Reader, View, varied
from fieldpick.labels import ImageLabels, bounds
from fieldpick.models import Lesson

_MOST_VARIANTS = 24
_COMMON_SHARE = 0.3  # a class on fewer of the images than this is oversampled
_CACHE_SHARE = 0.6


def class_rarity(labels: Sequence[ImageLabels]) -> dict[str, float]:
    """Repeat factors after Gupta and others, "LVIS: A Dataset for Large Vocabulary Instance Segmentation"."""
    images = Counter(name for one in labels for name in {target.label for target in one.targets})
    return {name: max(1.0, (_COMMON_SHARE * len(labels) / count) ** 0.5) for name, count in images.items()}


def plan_lesson(
    plain: Sequence[View],
    labels: Mapping[ImageRef, ImageLabels],
    reader: Reader,
    seconds: float,
    tick: Callable[[], None],
) -> Lesson:
    """Add to the `plain` views varied ones: those cached, and what `seconds` can encode."""
    deadline = time.monotonic() + seconds
    rarity = class_rarity(list(labels.values()))
    needs = _needs(plain, labels, rarity)
    turns = [(row, variant) for variant in range(_MOST_VARIANTS) for row in range(len(plain))]
    turns.sort(key=lambda turn: (turn[1] + 1) / needs[turn[0]])
    room = reader.capacity * _CACHE_SHARE - sum(view.rows * view.columns for view in plain)
    chosen = list(enumerate(plain))
    waiting: list[tuple[int, View]] = []

    def encode_waiting() -> None:
        waiting.sort(key=lambda turn: turn[0])  # an image is decoded once for a run of its views
        chosen.extend(turn for turn, _ in zip(waiting, reader.read(view for _, view in waiting), strict=True))
        waiting.clear()
        tick()

    misses = 0
    for row, variant in turns:
        room -= plain[row].rows * plain[row].columns
        if room < 0 or misses > 2 * len(plain):  # past the last of the cached ones
            break
        view = varied(plain[row], variant)
        if reader.has(view):
            chosen.append((row, view))
        elif time.monotonic() > deadline:
            misses += 1
        else:
            waiting.append((row, view))
            if len(waiting) == 8:
                encode_waiting()
    encode_waiting()
    chosen.sort(key=lambda turn: (turn[0], turn[1].window))  # the same lesson whatever was cached
    rows = np.array([row for row, _ in chosen])
    weights = needs[rows] / np.bincount(rows)[rows]
    return Lesson([view for _, view in chosen], weights / weights.sum(), labels)


def _needs(views: Sequence[View], labels: Mapping[ImageRef, ImageLabels], rarity: Mapping[str, float]) -> np.ndarray:
    """How much each view should come up: as its rarest object asks, and half as much if it is bare."""
    objects = {}
    for image, one in labels.items():
        boxes = [(bounds(*target.parts), rarity[target.label]) for target in one.targets]
        rows = [((b.left + b.right) / 2, (b.top + b.bottom) / 2, need) for b, need in boxes]
        objects[image] = np.reshape(rows, (-1, 3)).T
    needs = []
    for view in views:
        (x, y, need), (left, top, right, bottom) = objects[view.image], view.window
        needs.append(need[(x >= left) & (x <= right) & (y >= top) & (y <= bottom)].max(initial=0.5))
    return np.array(needs)
