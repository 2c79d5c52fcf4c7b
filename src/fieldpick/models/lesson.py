"""Which views a model learns from, and how often."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import Reader, Turning, View, varied
from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.classmap import class_map
from fieldpick.models import Lesson

_MOST_VARIANTS = 24
_COMMON_SHARE = 0.3  # a class on fewer of the images than this is oversampled
_CACHE_SHARE = 0.6
_SLIM = 0.4  # the mean log of a box's height over its width
_LAYERED = 0.4  # the share of pixels by which the classes of the top and the bottom third differ


def class_rarity(labels: Sequence[ImageLabels]) -> dict[str, float]:
    """Repeat factors after Gupta and others, "LVIS: A Dataset for Large Vocabulary Instance Segmentation"."""
    images = Counter(name for one in labels for name in {target.label for target in one.targets})
    return {name: max(1.0, (_COMMON_SHARE * len(labels) / count) ** 0.5) for name, count in images.items()}


def plain_lesson(views: Sequence[View], labels: Mapping[ImageRef, ImageLabels], task: str) -> Lesson:
    needs = _needs(views, labels, class_rarity(list(labels.values())), task)
    return Lesson(views, needs / needs.sum(), labels, _turning(list(labels.values()), task))


def enriched(
    lesson: Lesson, reader: Reader, late: Callable[[], bool], tick: Callable[[], None], most: int | None = None
) -> Lesson:
    """Add varied views to a plain lesson, `most` at most: those cached, and new ones until it is `late`."""
    plain, needs = lesson.views, lesson.weights
    turns = [(row, variant) for variant in range(_MOST_VARIANTS) for row in range(len(plain))]
    turns.sort(key=lambda turn: (turn[1] + 1) / needs[turn[0]])
    room = reader.capacity * _CACHE_SHARE - sum(view.rows * view.columns for view in plain)
    chosen = list(enumerate(plain))
    waiting: list[tuple[int, View]] = []

    def encode_waiting() -> None:
        waiting.sort(key=lambda turn: turn[0])  # an image is decoded once for a run of its views
        chosen.extend(
            turn for turn, _ in zip(waiting, reader.read((view for _, view in waiting), colours=False), strict=True)
        )
        waiting.clear()
        tick()

    misses = 0
    for row, variant in turns[:most]:
        room -= plain[row].rows * plain[row].columns
        if room < 0 or misses > 2 * len(plain):  # past the last of the cached ones
            break
        view = varied(plain[row], variant, lesson.turning)
        if reader.has(view):
            chosen.append((row, view))
        elif late():
            misses += 1
        else:
            waiting.append((row, view))
            if len(waiting) == 8:
                encode_waiting()
    encode_waiting()
    chosen.sort(key=lambda turn: (turn[0], turn[1].window))  # the same lesson whatever was cached
    rows = np.array([row for row, _ in chosen])
    weights = needs[rows] / np.bincount(rows)[rows]
    return replace(lesson, views=[view for _, view in chosen], weights=weights / weights.sum())


def _needs(
    views: Sequence[View], labels: Mapping[ImageRef, ImageLabels], rarity: Mapping[str, float], task: str
) -> np.ndarray:
    """How much each view should come up: as its rarest object asks, and half as much if it is bare."""
    objects = {}
    for image, one in labels.items():
        boxes = [(bounds(*target.parts), rarity[target.label]) for target in one.targets]
        rows = np.reshape([(b.left, b.top, b.right, b.bottom, need) for b, need in boxes], (-1, 5))
        if task != "semantic":  # an object counts where its centre is; a class's pixels, wherever they reach
            rows[:, :4] = np.tile((rows[:, :2] + rows[:, 2:4]) / 2, 2)
        objects[image] = rows.T
    needs = []
    for view in views:
        (x0, y0, x1, y1, need), (left, top, right, bottom) = objects[view.image], view.window
        needs.append(need[(x1 >= left) & (x0 <= right) & (y1 >= top) & (y0 <= bottom)].max(initial=0.5))
    return np.array(needs)


def _turning(labels: Sequence[ImageLabels], task: str) -> Turning:
    """No turns where the labels show an up and a down: sky over road, or people who stand."""
    if task == "instance":
        return "any"
    if task == "boxes":
        boxes = [bounds(*target.parts) for one in labels for target in one.targets]
        slimness = np.log([(box.bottom - box.top + 1) / (box.right - box.left + 1) for box in boxes] or [1])
        return "none" if abs(slimness.mean()) > _SLIM else "quarters"
    classes = sorted({target.label for one in labels for target in one.targets})
    maps = (class_map(one, classes) for one in labels[:: len(labels) // 20 + 1])
    thirds = ((one[: len(one) // 3 + 1], one[len(one) * 2 // 3 :]) for one in maps)
    top, bottom = np.mean([[np.bincount(one.ravel(), minlength=256) / one.size for one in pair] for pair in thirds], 0)
    return "none" if np.abs(top - bottom).sum() / 2 > _LAYERED else "any"
