"""`predict`: a model's objects on any images."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fieldpick.errors import InputError, choose
from fieldpick.files import DRAWN_ON, UNREVIEWED, Namer, walk
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images import ImageRef, Sampling
from fieldpick.images.drawing import Mark, class_colour, picture
from fieldpick.labels import IGNORE_LABEL
from fieldpick.results import Written
from fieldpick.workflows.destination import destination
from fieldpick.workflows.finding import inspections, is_image, no_images
from fieldpick.workflows.trained import open_model, predictions
from fieldpick.workflows.workspace import Workspace
from fieldpick.workflows.writing import write_set

_OVERLAYS = "overlays"
_OVERLAY_SIDE = 2048
_CHUNK = 64


def predict(
    space: Workspace,
    paths: list[Path],
    dest: str | Path,
    to: str,
    min_score: float,
    overlays: bool,
    name: str | Path | None,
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
    model, aliases, left_out, namer = open_model(space, name).model, space.store.labels.aliases(), list[str](), Namer()
    classes = list(dict.fromkeys(name for old in model.classes if (name := aliases.get(old, old)) != IGNORE_LABEL))

    def items() -> Iterator[tuple[Record, ImageRef]]:
        files = space.progress.track(
            inspections(folders, sampling, left_out, space.progress), "Predicting", len(folders)
        )
        readable = (one.image for pieces in files for one in pieces)
        while images := list(islice(readable, _CHUNK)):
            for image, labels in zip(
                images, predictions(space, model, images, min_score, polygons=bool(format.tool)), strict=True
            ):
                own = namer.distinct(folders[image.path] / image.name)
                if overlays:
                    marks = [
                        Mark(one, class_colour(classes.index(one.label)), f"{one.label} {one.score:.2f}")
                        for one in labels.objects
                    ]
                    out.write(f"{_OVERLAYS}/{own.with_suffix('.jpg')}", picture(image, marks, _OVERLAY_SIDE))
                yield Record(str(own), labels, reviewed=False), image
        if len(left_out) == len(folders):
            raise InputError("\n".join(left_out[:20]))

    with destination(dest) as out, space.reader.in_passing():
        for marker in (UNREVIEWED, f"{_OVERLAYS}/{DRAWN_ON}")[: 1 + overlays]:
            out.write(marker, "")
        outcome = write_set(out.write, format, items(), classes, out.link)
    return Written(out.path, len(outcome.records), dict.fromkeys(classes, 0) | outcome.objects, left_out, outcome.notes)
