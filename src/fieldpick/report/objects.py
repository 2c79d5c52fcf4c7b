"""The images on which a model that finds objects does worst."""

import heapq
from collections import Counter

from fieldpick.images import ImageRef
from fieldpick.images.drawing import Mark
from fieldpick.metrics.mistakes import Mistakes, find_mistakes
from fieldpick.report.cards import Card, drawn
from fieldpick.workflows.evaluating import outcomes
from fieldpick.workflows.opening import Opened
from fieldpick.workflows.workspace import Workspace

_RIGHT, _MISSED, _FALSE, _CONFUSED = (255, 255, 255), (255, 214, 0), (255, 64, 129), (64, 196, 255)
KEY = {"right": _RIGHT, "missed": _MISSED, "false alarm": _FALSE, "wrong class": _CONFUSED}
_WORST = 9


def worst(space: Workspace, opened: Opened, split: str) -> list[Card]:
    objects, boxes = space.store.labels.object_counts(split), space.settings.task == "boxes"
    found = (
        (one.entry.image, find_mistakes(one.truth, one.predicted, boxes=boxes))
        for one in outcomes(space, opened, split, [])
    )
    costliest = heapq.nlargest(_WORST, found, key=lambda pair: pair[1].cost(objects))
    return [_card(image, mistakes) for image, mistakes in costliest if mistakes.cost(objects)]


def _card(image: ImageRef, mistakes: Mistakes) -> Card:
    marks = [
        *(Mark(one, _RIGHT) for one in mistakes.right),
        *(Mark(one, _MISSED, one.label) for one in mistakes.missed),
        *(Mark(one, _FALSE, f"{one.label} {one.score:.2f}") for one in mistakes.false),
        *(Mark(one, _CONFUSED, f"said {one.label}") for one, _ in mistakes.confused),
    ]
    counts = Counter(
        [
            *(f"{one.label} missed" for one in mistakes.missed),
            *(f"false {one.label}" for one in mistakes.false),
            *(f"{true.label} taken for {one.label}" for one, true in mistakes.confused),
        ]
    )
    text = "; ".join(f"{count} {what}" for what, count in counts.most_common())
    return Card(image.name, text, drawn(image, marks, 520))
