"""`predict`: a model's objects on any images."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from fieldpick.errors import InputError, choose
from fieldpick.files import DRAWN_ON, UNREVIEWED, Namer, walk
from fieldpick.formats import Holds, Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images import ImageRef, Sampling
from fieldpick.images.drawing import Mark, class_colour, picture
from fieldpick.labels import IGNORE_LABEL, Annotation
from fieldpick.models import Detector
from fieldpick.models.recorded import Recorded
from fieldpick.results import Written
from fieldpick.workflows.assurance import Assurance
from fieldpick.workflows.destination import destination
from fieldpick.workflows.finding import inspections, is_image, no_images
from fieldpick.workflows.guessing import predictions
from fieldpick.workflows.opening import open_model
from fieldpick.workflows.workspace import Workspace
from fieldpick.workflows.writing import write_set

_OVERLAYS = "overlays"
_TABLE = "objects.csv"
_OVERLAY_SIDE = 2048
_CHUNK = 32


def predict(
    space: Workspace,
    paths: list[Path],
    dest: str | Path,
    to: str,
    min_score: float,
    overlays: bool,
    passes: int,
    source: object,
    rename: Mapping[str, str] | None,
    sampling: Sampling,
) -> Written:
    format = choose("format", to, FORMATS)
    folders = {
        file: Path() if file == path else file.parent.relative_to(path)
        for path in paths
        for file in walk(path)
        if file == path or is_image(file)
    }
    if not folders:
        raise no_images(paths)
    opened, aliases, left_out, namer = (
        open_model(space, source, rename),
        space.store.labels.aliases(),
        list[str](),
        Namer(),
    )
    model, notes, polygons = opened.model, opened.notes, bool(format.tool)
    if isinstance(model, Recorded):
        raise InputError(f"{opened.name}: predictions, not a model. `fieldpick convert` writes them in another format.")
    assurance = Assurance(space, model, passes, notes) if isinstance(model, Detector) else None
    guesses = assurance.predictions if assurance else partial(predictions, space, model)
    classes = list(dict.fromkeys(name for old in model.classes if (name := aliases.get(old, old)) != IGNORE_LABEL))

    def items() -> Iterator[tuple[Record, ImageRef]]:
        files = space.progress.track(
            inspections(folders, sampling, left_out, space.progress), "Predicting", len(folders)
        )
        readable = (one.image for pieces in files for one in pieces)
        while images := list(islice(readable, _CHUNK)):
            for image, labels in zip(images, guesses(images, min_score, polygons=polygons), strict=True):
                own = namer.distinct(folders[image.path] / image.name)
                if overlays:
                    marks = [_mark(one, classes.index(one.label), model.task) for one in labels.objects]
                    out.write(f"{_OVERLAYS}/{own.with_suffix('.jpg')}", picture(image, marks, _OVERLAY_SIDE))
                if assurance:
                    assurance.note(str(own), labels)
                if Holds.ATTRIBUTES not in format.holds:  # the table has them
                    labels = replace(labels, objects=tuple(replace(one, attributes={}) for one in labels.objects))
                if model.task == "semantic" and Holds.SCORES not in format.holds:  # a class's mean says little
                    labels = replace(labels, objects=tuple(replace(one, score=None) for one in labels.objects))
                yield Record(str(own), labels, reviewed=False), image
        if len(left_out) == len(folders):
            raise InputError("\n".join(left_out[:20]))

    with destination(dest) as out, space.reader.in_passing():
        for marker in (UNREVIEWED, f"{_OVERLAYS}/{DRAWN_ON}")[: 1 + overlays]:
            out.write(marker, "")
        outcome = write_set(out.write, format, items(), classes, out.link)
        if assurance:
            # Files for single images pile up in a folder, and so do their rows. One file for all is replaced.
            stem, file = Path(outcome.records[0].image).stem, out.folder / _TABLE
            piled = any(Path(name).name.startswith(f"{stem}.") for name in outcome.files)
            earlier = file.read_bytes().decode() if piled and file.exists() and out.as_written(file) else ""
            out.write(_TABLE, assurance.table(earlier))
            notes.append(f"{_TABLE} has each object's certainties.")
            notes += [f"{assurance.novel:,} of them resemble nothing labelled."] * bool(assurance.novel)
    return Written(
        out.path, len(outcome.records), dict.fromkeys(classes, 0) | outcome.objects, left_out, notes + outcome.notes
    )


def _mark(one: Annotation, index: int, task: str) -> Mark:
    if task == "semantic":
        return Mark(one, class_colour(index), filled=True)
    return Mark(one, class_colour(index), f"{one.label} {one.score:.2f}{' novel' * bool(one.attributes.get('novel'))}")
