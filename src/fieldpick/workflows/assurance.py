"""What a robot needs to know before it acts on an object: how sure each part of it is, and whether it is new."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, Self

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import Reader, View
from fieldpick.labels import ImageLabels
from fieldpick.labels.detections import Detections
from fieldpick.models import Detector, Stochastic
from fieldpick.picking import maskal
from fieldpick.picking.doubt import class_entropy
from fieldpick.picking.novelty import FEWEST_IMAGES, Novelty
from fieldpick.workflows.evidence import looks_at
from fieldpick.workflows.guessing import Guessing
from fieldpick.workflows.sighting import embedded, labelled
from fieldpick.workflows.spreading import seeded
from fieldpick.workflows.workspace import Workspace

TERMS = "class_certainty", "box_certainty", "mask_certainty", "occurrence_certainty"
_KNOWN_VIEWS, _KNOWN_OBJECTS = 400, 4_000


@dataclass(frozen=True)
class Assurance:
    """Predictions with each object's certainties as its attributes."""

    guessing: Guessing
    passes: int
    novelty: Novelty | None

    @classmethod
    def of(cls, space: Workspace, model: Detector, guessing: Guessing, passes: int, notes: list[str]) -> Self:
        if (novelty := _novelty(space, model)) is None:
            notes.append(f"No object is flagged as novel: that takes {FEWEST_IMAGES} labelled images with objects.")
        if passes and not isinstance(model, Stochastic):
            notes.append("This model has no dropout, so its objects have no box, mask or occurrence certainty.")
        return cls(guessing, passes, novelty)

    def __call__(self, model: Detector, views: Sequence[View], reader: Reader) -> Iterator[ImageLabels]:
        guessing = self.guessing
        if self.passes and isinstance(model, Stochastic):
            stream = seeded(model.with_passes(views, reader, self.passes, guessing.min_score), views, 0)
        else:
            stream = ((found, []) for found in model.predict(views, reader, min_score=guessing.min_score))
        for view, (found, passes) in zip(views, stream, strict=True):
            found, *passes = (guessing.merged(model, one) for one in (found, *passes))
            notes = self._certainties(found, passes) if len(found) else []
            if self.novelty and notes:
                embeddings = embedded(found.boxes, view, next(reader.read([view], colours=False)))
                for note, novelty in zip(notes, self.novelty(embeddings), strict=True):
                    note |= {"novelty": round(float(novelty), 3), "novel": bool(novelty > 1)}
            yield guessing.as_labels(model, view.image, found, notes)

    def _certainties(self, found: Detections, passes: list[Detections]) -> list[dict[str, Any]]:
        terms = maskal.certainties_of(found, passes) if passes else 1 - class_entropy(found.class_scores)[:, None]
        # With no rival class to weigh it against, the model's score is all that is known.
        terms[:, 0] = np.where(np.count_nonzero(found.class_scores, 1) > 1, terms[:, 0], found.scores)
        names = [name for name in TERMS if name != "mask_certainty" or self.guessing.task == "instance"]
        return [
            {name: round(float(value), 3) for name, value in zip(TERMS, row, strict=False) if name in names}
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
