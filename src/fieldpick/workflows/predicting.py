"""`predict`: a model's objects on any images."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.files import DRAWN_ON, UNREVIEWED, Namer
from fieldpick.formats import Format, Holds, Record
from fieldpick.images import ImageRef, Sampling, video
from fieldpick.images.drawing import Mark, class_colour, picture
from fieldpick.images.mosaic import placement
from fieldpick.labels import IGNORE_LABEL, Annotation, ImageLabels
from fieldpick.labels.outline import outlined
from fieldpick.models import Detector
from fieldpick.models.recorded import Recorded
from fieldpick.results import Written
from fieldpick.workflows.assurance import Assurance
from fieldpick.workflows.destination import Destination, destination
from fieldpick.workflows.guessing import Guessing
from fieldpick.workflows.inputs import gathered, on_mosaics, predicted
from fieldpick.workflows.mosaics import Mosaic
from fieldpick.workflows.opening import Opened
from fieldpick.workflows.tabling import Table
from fieldpick.workflows.workspace import Workspace
from fieldpick.workflows.writing import Outcome, safe_name, write_set

_OVERLAYS = "overlays"
_TABLE = "objects.csv"
_OVERLAY_SIDE = 2048


@dataclass(frozen=True)
class Wish:
    format: Format | None  # None for GeoJSON alone
    min_score: float
    overlays: bool
    passes: int
    sampling: Sampling


def predict(space: Workspace, opened: Opened, paths: list[Path], dest: str | Path, wish: Wish) -> Written:
    if isinstance(opened.model, Recorded):
        raise InputError(f"{opened.name}: predictions, not a model. `fieldpick convert` writes them in another format.")
    with destination(dest) as out, video.kept_open():
        return _Prediction(space, opened, wish, out).written(paths)


class _Prediction:
    def __init__(self, space: Workspace, opened: Opened, wish: Wish, out: Destination) -> None:
        self._space, self._opened, self._wish, self._out, self._format = space, opened, wish, out, wish.format
        self._guessing = Guessing.of(space, wish.min_score, bool(self._format and self._format.tool))
        names = (self._guessing.aliases.get(name, name) for name in opened.model.classes)
        self._classes = list(dict.fromkeys(name for name in names if name != IGNORE_LABEL))
        self._folders: dict[Path, Path] = {}  # by file: where its results go
        self._namer, self._table, self._objects, self._maps = Namer(), Table(), Counter[str](), list[str]()

    def written(self, paths: list[Path]) -> Written:
        model, notes, out, left_out = self._opened.model, self._opened.notes, self._out, list[str]()
        images, mosaics = self._found(paths, left_out)
        job: Guessing | Assurance = self._guessing
        if isinstance(model, Detector):
            job = Assurance.of(self._space, model, self._guessing, self._wish.passes, notes)
        for marker in (UNREVIEWED, f"{_OVERLAYS}/{DRAWN_ON}")[: 1 + self._wish.overlays]:
            out.write(marker, "")
        with self._space.reader.in_passing():
            items = self._items(job, images, mosaics)
            if self._format:
                outcome = write_set(out.write, self._format, items, self._classes, out.link)
            else:
                outcome = Outcome([record for record, _ in items])
        if self._maps:
            notes.append(
                f"{self._maps[0]}{' and the like' * (len(self._maps) > 1)}: the objects on the map, each whole."
            )
        if isinstance(job, Assurance):
            # Files for single images pile up in a folder, and so do their rows. One file for all is replaced.
            stem, file = Path(outcome.records[0].image).stem, out.folder / _TABLE
            piled = not self._format or any(Path(name).name.startswith(f"{stem}.") for name in outcome.files)
            earlier = file.read_bytes().decode() if piled and file.exists() and out.as_written(file) else ""
            out.write(_TABLE, self._table.text(earlier))
            notes.append(f"{_TABLE} has each object's certainties.")
            notes += [f"{self._table.novel:,} of them resemble nothing labelled."] * bool(self._table.novel)
        objects = self._objects if isinstance(job, Assurance) or not self._format else outcome.objects
        counts = dict.fromkeys(self._classes, 0) | objects
        return Written(out.path, len(outcome.records), counts, left_out, notes + outcome.notes)

    def _found(self, paths: list[Path], left_out: list[str]) -> tuple[list[ImageRef], list[Mosaic]]:
        """Photos and frames, and mosaics."""
        sampling = (
            self._wish.sampling if self._format else replace(self._wish.sampling, window=self._wish.sampling.side)
        )
        inputs = gathered(self._space, paths, sampling, self._opened.model.task == "semantic")
        self._folders, images, mosaics = inputs.folders, inputs.images if self._format else [], inputs.mosaics
        left_out += inputs.left_out
        unplaced = dict.fromkeys(() if self._format else (image.path for image in inputs.images))
        left_out += [f"{path}: not a GeoTIFF, so it has no place on a map. Use another --to." for path in unplaced]
        if not (images or mosaics):
            raise InputError("\n".join(left_out[:20]))
        if mosaics and not find_spec("shapely"):
            raise InputError(f"{mosaics[0].path}: its GeoJSON needs the extra `geo`. Run `pip install shapely`.")
        return images, mosaics

    def _items(
        self, job: Guessing | Assurance, images: Sequence[ImageRef], mosaics: Sequence[Mosaic]
    ) -> Iterator[tuple[Record, ImageRef]]:
        for image, labels in zip(images, predicted(self._space, self._opened, job, images), strict=True):
            yield self._record(image, labels, labels), image
        exact = replace(self._guessing, polygons=False)
        job = replace(job, guessing=exact) if isinstance(job, Assurance) else exact
        for mosaic, whole in zip(mosaics, on_mosaics(self._space, self._opened, job, mosaics), strict=True):
            name = self._map(mosaic, whole)
            if not self._format:
                self._table.note(name, whole)
                yield Record(name, ImageLabels(whole.width, whole.height)), mosaic.windows[0]
            if self._format or self._wish.overlays:
                parts = self._space.progress.track(mosaic.by_window(whole), "Writing windows", len(mosaic.windows))
                for window, shown, owned in parts:
                    record = self._record(window, outlined(shown) if self._guessing.polygons else shown, owned)
                    yield from [(record, window)] * bool(self._format)

    def _map(self, mosaic: Mosaic, labels: ImageLabels) -> str:
        """Write a mosaic's GeoJSON, and return the name that the mosaic goes by."""
        from fieldpick.formats import geojson

        name = self._namer.distinct(safe_name((self._folders[mosaic.path] / mosaic.path.name).as_posix(), flat=False))
        to_map, system = placement(mosaic.path)
        self._maps.append(str(name.with_suffix(".geojson")))
        content, counts = geojson.write(labels, to_map, system)
        self._out.write(self._maps[-1], content)
        self._objects += Counter() if self._format else counts
        if not system:
            self._opened.notes.append(f"{mosaic.path}: it names no coordinate system, so neither does its GeoJSON.")
        return str(name)

    def _record(self, image: ImageRef, labels: ImageLabels, counted: ImageLabels) -> Record:
        """An object that shows in several windows is `counted` in one."""
        own, task, format = (
            self._namer.distinct(self._folders[image.path] / image.name),
            self._opened.model.task,
            self._format,
        )
        if self._wish.overlays:
            marks = [_mark(one, self._classes.index(one.label), task) for one in labels.objects]
            self._out.write(f"{_OVERLAYS}/{own.with_suffix('.jpg')}", picture(image, marks, _OVERLAY_SIDE))
        if format and task != "semantic":
            self._table.note(str(own), counted)
            self._objects.update(one.label for one in counted.objects)
        if format and Holds.ATTRIBUTES not in format.holds:  # the table has them
            labels = replace(labels, objects=tuple(replace(one, attributes={}) for one in labels.objects))
        if format and task == "semantic" and Holds.SCORES not in format.holds:  # a class's mean says little
            labels = replace(labels, objects=tuple(replace(one, score=None) for one in labels.objects))
        return Record(str(own), labels, reviewed=False)


def _mark(one: Annotation, index: int, task: str) -> Mark:
    if task == "semantic":
        return Mark(one, class_colour(index), filled=True)
    return Mark(one, class_colour(index), f"{one.label} {one.score:.2f}{' novel' * bool(one.attributes.get('novel'))}")
