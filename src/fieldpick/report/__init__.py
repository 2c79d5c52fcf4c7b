"""One self-contained HTML file: the learning curve, scores by class, the picks and the worst mistakes."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fieldpick.errors import InputError
from fieldpick.files import write_whole
from fieldpick.images.ahead import ahead
from fieldpick.images.drawing import Mark, class_colour
from fieldpick.labels import CONFIDENT
from fieldpick.report.cards import MOST_PICTURES, Card, drawn
from fieldpick.report.chart import Chart, Point
from fieldpick.report.pages import render
from fieldpick.results import METRICS, headline
from fieldpick.workflows.status import status
from fieldpick.workflows.workspace import Workspace


def write_report(space: Workspace, path: Path, rivals: Mapping[str, Workspace] | None = None, remark: str = "") -> Path:
    """`rivals` are projects on the same held-out images, whose curves are drawn too."""
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{path}: exists, and is not an HTML file. Name a file such as report.html.")
    store, notes = space.store, list[str]()
    last = store.rounds.last()
    # Test images steer nothing, so they appear only where there is no val and the user has scored on them already.
    scored = ["val", *(["test"] if last and store.rounds.score(last.id, "test") else [])]
    split = next((split for split in scored if last and store.labels.has_objects(split)), None)
    metric = METRICS[space.settings.task]
    curves = {name: _curve(one, split, notes) for name, one in (rivals or {metric: space}).items()} if split else {}
    content = render(
        "page.html",
        name=" against ".join(rivals) if rivals else space.root.name,
        remark=remark,
        status=status(space),
        split=split,
        score=last and split and store.rounds.score(last.id, split, store.labels.signature(split)),
        chart=Chart(curves) if curves and all(curves.values()) else None,
        trained_on=store.labels.object_counts("pool"),
        colours={name: class_colour(index) for index, name in enumerate(store.labels.classes())},
        metric=metric,
        **(_findings(space, split) if last else {}),
        batches=_batches(space),
        notes=dict.fromkeys(notes),
    )
    write_whole(path, content)
    return path


def _curve(space: Workspace, split: str, notes: list[str]) -> list[Point]:
    """Every round's model on today's held-out labels, since those grow and old scores would not compare."""
    from fieldpick.workflows.evaluating import evaluate
    from fieldpick.workflows.opening import open_model

    rounds, truth, points = space.store.rounds, space.store.labels.signature(split), {}
    for one in {one.images: one for one in rounds.all()}.values():
        try:
            if not rounds.score(one.id, split, truth):
                evaluate(space, split, open_model(space, space.model_file(one.id)))
        except InputError as error:
            notes.append(str(error))
        if score := rounds.score(one.id, split, truth):
            points[one.images] = Point(one.images, headline(score), score["interval"])
    return sorted(points.values())


def _findings(space: Workspace, split: str | None) -> dict[str, Any]:
    """What the latest model gets wrong, and what it doubts."""
    from fieldpick.report import objects, pixels
    from fieldpick.workflows.opening import open_model

    semantic, found = space.settings.task == "semantic", dict[str, Any](key=objects.KEY)
    with suppress(InputError):  # the curve's notes give the cause
        opened = open_model(space)
        found["doubt"] = semantic and pixels.doubt(space, opened)
        found["worst"] = split and (pixels.worst if semantic else objects.worst)(space, opened, split)
    return found


def _batches(space: Workspace) -> list[dict[str, Any]]:
    store = space.store
    labels, classes = store.labels.current(), store.labels.classes()
    batches, aliases = store.batches.all()[::-1], store.labels.aliases()
    picks = [(batch.id, item) for batch in batches for item in store.batches.items(batch.id)]
    entries = {entry.id: entry for entry in store.images.all(ids=(item.image_id for _, item in picks))}
    picks = [(id, item) for id, item in picks if item.image_id in entries]

    filled = space.settings.task == "semantic"

    def card(row: int) -> Card:
        item = picks[row][1]
        entry, shown = entries[item.image_id], labels.get(item.image_id, item.sent.renamed(aliases))
        marks = [
            Mark(one, class_colour([*classes, one.label].index(one.label)), filled=filled)
            for one in shown.targets
            if one.score is None or one.score >= CONFIDENT
        ]
        state = {"unlabelled": "put back", "out": "out for labelling"}.get(entry.state, entry.state)
        return Card(entry.image.name, item.reason, drawn(entry.image, marks, 240) if row < MOST_PICTURES else [], state)

    cards: dict[int, list[Card]] = {batch.id: [] for batch in batches}
    for (id, _), one in zip(
        picks, space.progress.track(ahead(card, range(len(picks))), "Drawing", len(picks)), strict=True
    ):
        cards[id].append(one)
    return [
        {"id": batch.id, "strategy": batch.strategy, "created": batch.created[:10], "cards": cards[batch.id]}
        for batch in batches
    ]
