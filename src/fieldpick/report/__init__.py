"""One self-contained HTML file: the learning curve, scores by class, the picks and the worst mistakes."""

import base64
import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from fieldpick.errors import ImageError, InputError
from fieldpick.files import write_whole
from fieldpick.images import ImageRef
from fieldpick.images.ahead import ahead
from fieldpick.images.drawing import Mark, class_colour, picture
from fieldpick.metrics.mistakes import Mistakes, find_mistakes
from fieldpick.report.chart import Chart, Point
from fieldpick.workflows.status import status
from fieldpick.workflows.workspace import Workspace

_RIGHT, _MISSED, _FALSE, _CONFUSED = (255, 255, 255), (255, 214, 0), (255, 64, 129), (64, 196, 255)
_WORST = 9
_MOST_PICTURES = 240  # of picked images, the latest first; earlier ones are listed by name


@dataclass(frozen=True)
class Card:
    name: str
    text: str
    picture: str | None  # base64 JPEG
    state: str = ""


def write_report(space: Workspace, path: Path, rivals: Mapping[str, Workspace] | None = None, remark: str = "") -> Path:
    """`rivals` are projects on the same held-out images, whose curves are drawn too."""
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{path}: exists, and is not an HTML file. Name a file such as report.html.")
    store, notes = space.store, list[str]()
    last = store.rounds.last()
    # Test images steer nothing, so they appear only where there is no val and the user has scored on them already.
    scored = ["val", *(["test"] if last and store.rounds.score(last.id, "test") else [])]
    split = next((split for split in scored if last and store.labels.has_objects(split)), None)
    curves, worst = {}, []
    if split:
        curves = {name: _curve(one, split, notes) for name, one in (rivals or {"mask AP": space}).items()}
        with suppress(InputError):  # the curve's notes give the cause
            worst = _worst(space, split)
    page = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True
    ).get_template("page.html")
    content = page.render(
        name=" against ".join(rivals) if rivals else space.root.name,
        remark=remark,
        status=status(space),
        split=split,
        score=last and split and store.rounds.score(last.id, split, store.labels.signature(split)),
        chart=Chart(curves) if curves and all(curves.values()) else None,
        trained_on=store.labels.object_counts("pool"),
        colours={name: class_colour(index) for index, name in enumerate(store.labels.classes())},
        key={"right": _RIGHT, "missed": _MISSED, "false alarm": _FALSE, "wrong class": _CONFUSED},
        worst=worst,
        batches=_batches(space),
        notes=dict.fromkeys(notes),
    )
    write_whole(path, content)
    return path


def _curve(space: Workspace, split: str, notes: list[str]) -> list[Point]:
    """Every round's model on today's held-out labels, since those grow and old scores would not compare."""
    from fieldpick.workflows.evaluating import evaluate

    rounds, truth, points = space.store.rounds, space.store.labels.signature(split), {}
    for one in {one.images: one for one in rounds.all()}.values():
        try:
            if not rounds.score(one.id, split, truth):
                evaluate(space, split, space.model_file(one.id))
        except InputError as error:
            notes.append(str(error))
        if score := rounds.score(one.id, split, truth):
            points[one.images] = Point(one.images, score["ap"], score["ap50"], score["interval"])
    return sorted(points.values())


def _worst(space: Workspace, split: str) -> list[Card]:
    from fieldpick.workflows.evaluating import outcomes
    from fieldpick.workflows.trained import open_model

    objects = space.store.labels.object_counts(split)
    found = (
        (one.entry.image, find_mistakes(one.truth, one.predicted, one.matchings))
        for one in outcomes(space, open_model(space), split, [])
    )
    worst = heapq.nlargest(_WORST, found, key=lambda pair: pair[1].cost(objects))
    return [_mistake_card(image, mistakes) for image, mistakes in worst if mistakes.cost(objects)]


def _mistake_card(image: ImageRef, mistakes: Mistakes) -> Card:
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
    return Card(
        image.name, "; ".join(f"{count} {what}" for what, count in counts.most_common()), _drawn(image, marks, 520)
    )


def _batches(space: Workspace) -> list[dict[str, Any]]:
    store = space.store
    entries, labels, classes = (
        {entry.id: entry for entry in store.images.all()},
        store.labels.current(),
        store.labels.classes(),
    )
    batches, aliases = store.batches.all()[::-1], store.labels.aliases()
    picks = [
        (batch.id, item) for batch in batches for item in store.batches.items(batch.id) if item.image_id in entries
    ]

    def card(row: int) -> Card:
        item = picks[row][1]
        entry, shown = entries[item.image_id], labels.get(item.image_id, item.sent.renamed(aliases))
        marks = [Mark(one, class_colour([*classes, one.label].index(one.label))) for one in shown.targets]
        state = {"unlabelled": "put back", "out": "out for labelling"}.get(entry.state, entry.state)
        return Card(
            entry.image.name, item.reason, _drawn(entry.image, marks, 240) if row < _MOST_PICTURES else None, state
        )

    cards: dict[int, list[Card]] = {batch.id: [] for batch in batches}
    for (id, _), one in zip(
        picks, space.progress.track(ahead(card, range(len(picks))), "Drawing", len(picks)), strict=True
    ):
        cards[id].append(one)
    return [
        {"id": batch.id, "strategy": batch.strategy, "created": batch.created[:10], "cards": cards[batch.id]}
        for batch in batches
    ]


def _drawn(image: ImageRef, marks: Sequence[Mark], side: int) -> str | None:
    try:
        return base64.b64encode(picture(image, marks, side)).decode()
    except ImageError:  # a report on a project whose images are on another disk still has its numbers
        return None
