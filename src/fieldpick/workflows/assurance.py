"""What a robot needs to know before it acts on an object: how sure each part of it is, and whether it is new."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, repeat, zip_longest
from typing import Any

import numpy as np

from fieldpick.files import spreadsheet_text
from fieldpick.images import ImageRef
from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.detections import Detections
from fieldpick.models import Detector, Stochastic
from fieldpick.picking import maskal
from fieldpick.picking.doubt import class_entropy
from fieldpick.picking.novelty import FEWEST_IMAGES, Novelty
from fieldpick.workflows.evidence import looks_at
from fieldpick.workflows.guessing import as_labels, merged, whole_views
from fieldpick.workflows.sighting import embedded, labelled
from fieldpick.workflows.workspace import Workspace

_TERMS = "class_certainty", "box_certainty", "mask_certainty", "occurrence_certainty"
_COLUMNS = *_TERMS, "novelty", "novel"
_NMS = 0.6  # no stricter than any model's predictions, so that neighbours that touch both come back
_KNOWN_VIEWS, _KNOWN_OBJECTS = 400, 4_000


class Assurance:
    def __init__(self, space: Workspace, model: Detector, passes: int, notes: list[str]) -> None:
        self._space, self._model, self._passes, self._table = space, model, passes, io.StringIO()
        self._rows, self._noted = csv.writer(self._table), set[str]()
        self._rows.writerow(["image", "class", "score", "left", "top", "right", "bottom", *_COLUMNS])
        self._novelty, self.novel = _novelty(space, model), 0
        if self._novelty is None:
            notes.append(f"No object is flagged as novel: that takes {FEWEST_IMAGES} labelled images with objects.")
        if passes and not isinstance(model, Stochastic):
            notes.append("This model has no dropout, so its objects have no box, mask or occurrence certainty.")

    def table(self, earlier: str) -> str:
        """CSV of every object that was noted, and of the other images' objects in an `earlier` table."""
        self._rows.writerows(row for row in list(csv.reader(io.StringIO(earlier)))[1:] if row[0] not in self._noted)
        return self._table.getvalue()

    def predictions(self, images: Sequence[ImageRef], min_score: float, *, polygons: bool) -> Iterator[ImageLabels]:
        model, reader = self._model, self._space.reader
        views = whole_views(self._space, model, images)
        every = [merged(self._space, model, found) for found in model.predict(views, reader, min_score=min_score)]
        held = [view for view, found in zip(views, every, strict=True) if len(found)]
        passes: Iterator[list[Detections]] = repeat([])
        if self._passes and isinstance(model, Stochastic):
            passes = model.passes(held, reader, self._passes, min_score=min_score, nms=_NMS)
        features = reader.read(held if self._novelty else ())
        for view, found in zip(views, every, strict=True):
            notes = self._certainties(found, next(passes)) if len(found) else []
            if self._novelty and notes:
                for note, novelty in zip(
                    notes, self._novelty(embedded(found.boxes, view, next(features))), strict=True
                ):
                    note |= {"novelty": round(float(novelty), 3), "novel": bool(novelty > 1)}
            yield as_labels(self._space, model, view.image, found, notes, polygons=polygons)

    def note(self, image: str, labels: ImageLabels) -> None:
        self._noted.add(spreadsheet_text(image))
        for one in labels.objects:
            box, terms = bounds(*one.parts).edges, map(one.attributes.get, _COLUMNS)
            self._rows.writerow([spreadsheet_text(image), spreadsheet_text(one.label), one.score, *box, *terms])
            self.novel += bool(one.attributes.get("novel"))

    def _certainties(self, found: Detections, passes: list[Detections]) -> list[dict[str, Any]]:
        passes = [merged(self._space, self._model, again) for again in passes]
        terms = maskal.certainties_of(found, passes) if passes else 1 - class_entropy(found.class_scores)[:, None]
        # With no rival class to weigh it against, the model's score is all that is known.
        terms[:, 0] = np.where(np.count_nonzero(found.class_scores, 1) > 1, terms[:, 0], found.scores)
        names = [name for name in _TERMS if name != "mask_certainty" or self._space.settings.task == "instance"]
        return [
            {name: round(float(value), 3) for name, value in zip(_TERMS, row, strict=False) if name in names}
            for row in terms
        ]


def _novelty(space: Workspace, model: Detector) -> Novelty | None:
    """Against the pool's labelled objects. Their embeddings are kept until the labels or the scale change."""
    store, reader = space.store, space.reader
    holding = {id for id, (_, holds) in store.labels.sources().items() if holds}
    entries = [entry for entry in store.images.all(split="pool", state="labelled") if entry.id in holding]
    gone = {entry.id for entry in store.images.missing(entries)}
    entries = [entry for entry in entries if entry.id not in gone]
    spans = sorted({model.span(entry.image, reader) for entry in entries})

    def compute() -> dict[str, np.ndarray]:
        current = store.labels.current("pool")
        labels = {entry.image: current[entry.id] for entry in entries}
        views = [view for image in _sample(labels) for view in looks_at(space, model, image)][:_KNOWN_VIEWS]
        reader.prepare(views, "Encoding labelled images")
        rows, numbers = [np.zeros((0, reader.depth + 1))], {image: row for row, image in enumerate(labels)}
        for view, (_, found) in zip(views, labelled(views, labels, reader, "boxes"), strict=True):
            rows.append(np.column_stack([found, np.full(len(found), numbers[view.image])]))
        table = np.concatenate(rows)
        return {"table": table[:: len(table) // _KNOWN_OBJECTS + 1].astype(np.float32, order="C")}

    table = reader.remembered(repr(("known", store.labels.signature("pool"), spans, sorted(gone))), compute)["table"]
    return Novelty(table[:, :-1], table[:, -1]) if len(set(table[:, -1])) >= FEWEST_IMAGES else None


def _sample(labels: dict[ImageRef, ImageLabels]) -> list[ImageRef]:
    """An image of each class in turn, so that a rare class is not taken for a new one."""
    by_class: dict[str, list[ImageRef]] = {}
    for image in sorted(labels, key=lambda image: image.digest):
        for name in sorted({one.label for one in labels[image].targets}):
            by_class.setdefault(name, []).append(image)
    return [image for image in dict.fromkeys(chain(*zip_longest(*by_class.values()))) if image][:_KNOWN_VIEWS]
