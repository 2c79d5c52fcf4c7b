"""`predict`: a model's objects on any images."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fieldpick.errors import InputError, choose
from fieldpick.files import distinct_names, walk
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images.drawing import Mark, class_colour, picture
from fieldpick.labels import IGNORE_LABEL
from fieldpick.results import Written
from fieldpick.workflows.destination import Destination
from fieldpick.workflows.finding import inspections, is_image, no_images
from fieldpick.workflows.trained import open_model, predictions
from fieldpick.workflows.workspace import Workspace

_OVERLAYS = "overlays"
_OVERLAY_SIDE = 2048
_CHUNK = 64


def predict(
    space: Workspace,
    paths: list[Path],
    folder: str | Path,
    to: str,
    min_score: float,
    overlays: bool,
    name: str | Path | None,
) -> Written:
    format, out = choose("format", to, FORMATS), Destination(folder)
    files = {
        file: Path(file.name) if file == path else file.relative_to(path)
        for path in paths
        for file in walk(path)
        if file == path or (is_image(file) and not file.is_relative_to(out.folder / _OVERLAYS))
    }
    if not files:
        raise no_images(paths)
    model = open_model(space, name).model
    names = dict(zip(files, distinct_names(files.values()), strict=True))
    aliases = space.store.labels.aliases()
    classes = list(dict.fromkeys(name for old in model.classes if (name := aliases.get(old, old)) != IGNORE_LABEL))
    counts, left_out, notes = dict.fromkeys(classes, 0), list[str](), list[str]()

    def records() -> Iterator[Record]:
        readable = (found.image for found in inspections(files, left_out) if found)
        while images := list(islice(readable, _CHUNK)):
            for image, labels in zip(
                images, predictions(space, model, images, min_score, polygons=format.for_labelling), strict=True
            ):
                for one in labels.objects:
                    counts[one.label] += 1
                if overlays:
                    marks = [
                        Mark(one, class_colour(classes.index(one.label)), f"{one.label} {one.score:.2f}")
                        for one in labels.objects
                    ]
                    out.write(
                        f"{_OVERLAYS}/{names[image.path].with_suffix('.jpg')}", picture(image, marks, _OVERLAY_SIDE)
                    )
                own = str(names[image.path])
                yield Record(own, labels, reviewed=False, link=out.link(own, image.path))
        if len(left_out) == len(files):
            raise InputError("\n".join(left_out[:20]))

    with space.reader.in_passing():
        for file, text in format.write(space.progress.track(records(), "Predicting", len(files)), classes, notes):
            out.write(file, text)
    return Written(out.folder, len(files) - len(left_out), counts, left_out, notes)
