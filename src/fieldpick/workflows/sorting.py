"""What each record that `add` found stands for: labels, a model's guesses, or nothing yet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum
from functools import cached_property

import numpy as np

from fieldpick.errors import InputError
from fieldpick.images import Frame, Inspection, Window
from fieldpick.labels import ImageLabels, bounds
from fieldpick.labels.moving import cropped
from fieldpick.workflows.intake import Arrival, source_of
from fieldpick.workflows.pairing import fitted
from fieldpick.workflows.survey import Find
from fieldpick.workflows.workspace import Workspace

type Pieces = Sequence[tuple[int, Inspection]]  # a file's images, with their ids


class _Remark(Enum):
    """Each value follows a number of images."""

    PREDICTED = "have confidences, so they came in as predictions: pre-labels for when they are picked, not labels"
    SKIPPED = "were skipped by their labeller, and went in unlabelled"
    ONLY_STROKES = "have only lines or points, which outline nothing, and went in unlabelled"
    NOT_SEEN = "have no object and went in unlabelled. If they are truly empty, add them with --empty labelled"
    TAKEN_AS_EMPTY = (
        "are listed with no object and count as empty. "
        "If nobody has looked at them, `fieldpick undo` and use --empty unlabelled"
    )
    UNSURE_TURN = (
        "are turned or mirrored by EXIF in a way that their size cannot show. Their labels were taken as drawn "
        "upright; check one with `fieldpick export`"
    )


class Sorting:
    def __init__(self, space: Workspace, empty: str | None) -> None:
        self._space, self._empty, self._remarks = space, empty, Counter[_Remark]()
        self.arrivals: list[Arrival] = []
        self.problems: list[str] = []

    @property
    def predicted(self) -> int:
        return self._remarks[_Remark.PREDICTED]

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} images {remark.value}." for remark, count in self._remarks.items() if count]

    def place(self, find: Find, pieces: Pieces) -> None:
        try:
            for id, labels in self._on_images(find, pieces) if pieces else ():
                self._take(find, id, labels)
        except InputError as error:
            self.problems.append(str(error))

    def _take(self, find: Find, id: int, labels: ImageLabels) -> None:
        if remark := self._why_not_labels(find, labels):
            self._remarks[remark] += 1
            if remark is _Remark.PREDICTED:
                self._space.store.labels.save_prediction(id, labels)
            return
        weak = find.reading.only_lists(find.record)
        self._remarks[_Remark.TAKEN_AS_EMPTY] += weak and not self._empty
        self.arrivals.append(Arrival(source_of(self._space, find.file), id, labels, weak))

    def _why_not_labels(self, find: Find, labels: ImageLabels) -> _Remark | None:
        record = find.record
        if record.skipped:
            return _Remark.SKIPPED
        if record.predicted:
            return _Remark.PREDICTED
        if labels.objects or record.reviewed:
            return None
        if labels.strokes:
            return _Remark.ONLY_STROKES
        unseen = record.unfinished or not (find.reading.one_image or find.reading.holds_objects)
        return _Remark.NOT_SEEN if self._empty == "unlabelled" or (unseen and not self._empty) else None

    def _on_images(self, find: Find, pieces: Pieces) -> Iterator[tuple[int, ImageLabels]]:
        id, first = pieces[0]
        image, record = first.image, find.record
        piece = image.piece if image.path == find.image else None  # a batch's copy of a piece is like a photo
        if isinstance(piece, Frame):
            raise InputError(f"{find.file}: its labels are for the video {image.path}. Export them with their frames.")
        if isinstance(piece, Window):
            yield from self._on_windows(
                find, fitted(find.file, record, piece.mosaic_width, piece.mosaic_height), pieces
            )
            return
        shown = first.orientation > 4 and image.width != image.height and record.labels.width
        self._remarks[_Remark.UNSURE_TURN] += first.orientation > 1 and not (shown or record.relative)
        yield id, fitted(find.file, record, image.width, image.height, first.orientation)

    def _on_windows(self, find: Find, labels: ImageLabels, pieces: Pieces) -> Iterator[tuple[int, ImageLabels]]:
        """Only windows that hold an object: nobody may have looked at the rest."""
        boxes, source = (
            np.reshape([bounds(*one.parts).edges for one in labels.objects], (-1, 4)),
            source_of(self._space, find.file),
        )
        for id, one in pieces:
            image, window = one.image, one.image.piece
            assert isinstance(window, Window)
            corner = np.array([window.left, window.top])
            near = (boxes[:, 2:] > corner).all(1) & (boxes[:, :2] - corner < (image.width, image.height)).all(1)
            objects = tuple(labels.objects[row] for row in np.flatnonzero(near))
            part = cropped(replace(labels, objects=objects), window.left, window.top, image.width, image.height)
            if part.objects:
                yield id, part
            elif self._sources.get(id, ("",))[0] == source:
                self._space.store.labels.withdraw(id, source)

    @cached_property
    def _sources(self) -> dict[int, tuple[str, bool]]:
        return self._space.store.labels.sources()
