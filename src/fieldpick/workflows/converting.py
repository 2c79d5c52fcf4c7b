"""`convert`: from any format to any other, with no project."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError, choose
from fieldpick.formats import Format, Holds, Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images import ImageRef, photo
from fieldpick.progress import Progress
from fieldpick.results import Written
from fieldpick.workflows.destination import destination
from fieldpick.workflows.intake import refuse
from fieldpick.workflows.pairing import fitted, split_named
from fieldpick.workflows.survey import Find, Survey
from fieldpick.workflows.writing import write_set

_NOMINAL = 10_000  # the side that stands in for an unknown one, between two formats that need none


def convert(
    source: Path,
    dest: Path,
    to: str,
    format: str | None,
    class_key: str | None,
    size: tuple[int, int] | None,
    copy_images: bool,
    progress: Progress,
) -> Written:
    target = choose("format", to, FORMATS)
    if source.is_dir() and dest.is_relative_to(source):
        raise InputError(
            f"{dest}: it lies in {source}, and would be read as part of it next time. Name a place outside."
        )
    with tempfile.TemporaryDirectory() as scratch:
        survey = Survey([source], Path(scratch), progress, format=format, class_key=class_key)
        items, left_out = read_set(survey, target, size)
        refuse(list(map(survey.shown, survey.problems or ([] if items else left_out))), "Nothing was written.")
        if not items:
            raise InputError(f"{source}: no labels found. The formats are: {', '.join(FORMATS)}.")
        used = (one.label for record, _ in items for one in record.labels.targets)
        classes = list(dict.fromkeys([*survey.classes, *used]))
        if not copy_images:  # one from a zip will not be there to point at
            items = [
                (record, None if image and image.path.is_relative_to(scratch) else image) for record, image in items
            ]
        elif absent := sum(image is None for _, image in items):
            survey.notes.append(
                f"{absent:,} of the images are not there, so only their labels were written. "
                "Name a folder that holds both."
            )
        with destination(dest) as out:
            outcome = write_set(
                out.write,
                target,
                progress.track(items, "Writing", len(items)),
                classes,
                None if copy_images else out.link,
            )
    notes = [*map(survey.shown, survey.notes), *outcome.notes]
    return Written(
        out.path, len(items), dict.fromkeys(classes, 0) | outcome.objects, list(map(survey.shown, left_out)), notes
    )


def read_set(
    survey: Survey, target: Format, size: tuple[int, int] | None
) -> tuple[list[tuple[Record, ImageRef | None]], list[str]]:
    """Every record on its upright image, and those left out for want of a size."""
    finds, items, left_out = survey.labels(), [], []
    splits, unfinished = survey.splits(finds), 0
    splits = splits if len(set(splits.values())) > 1 else {}
    for row, find in enumerate(finds):
        record, header = find.record, find.image and photo.header(find.image)
        if record.unfinished and Holds.REVIEW not in target.holds:
            unfinished += 1
            continue
        known = header or (None if record.labels.width and record.labels.height else size)
        try:
            if known:
                record = replace(record, labels=fitted(find.file, record, *known))
        except InputError as error:
            survey.problems.append(str(error))
        if record.labels.width and record.labels.height:
            record = replace(record, relative=False)
        elif record.relative and target.relative:
            record = replace(record, labels=fitted(find.file, record, _NOMINAL, _NOMINAL))
        elif target.needs_size or (record.relative and (record.labels.objects or record.labels.strokes)):
            left_out.append(
                f"{find.file}: the size of {record.image} is unknown. Put the image beside it, "
                "or give --size WIDTHxHEIGHT."
            )
            continue
        split = splits.get(find.image or row)
        image = ImageRef(find.image, "", *header[:2]) if find.image and header else None
        items.append((replace(record, image=_name(find, split), split=split, link=None), image))
    if unfinished:
        survey.notes.append(
            f"{unfinished:,} images were skipped or never finished. They would pass for labelled, and were left out."
        )
    if unsized := sum(not record.labels.width for record, _ in items):
        survey.notes.append(
            f"{unsized:,} images are not there and their size is unknown, so none was written for them."
        )
    if twice := sum(count > 1 for count in Counter((record.split, record.image) for record, _ in items).values()):
        survey.notes.append(f"{twice:,} image names come more than once. All were kept, with a number added.")
    if unlabelled := len(survey.images.keys() - {find.image for find in finds}):
        survey.notes.append(f"{unlabelled:,} images have no labels and were left out: they would pass for empty ones.")
    return items, left_out


def _name(find: Find, split: str | None) -> str:
    """Without the folders that were only the source's layout."""
    spelt = PurePosixPath(find.record.image)
    if find.reading.one_image:
        return find.image.name if find.image else spelt.name
    folders = [name for name in spelt.parts[:-1] if name != "images" and not (split and split_named((name,)))]
    return str(PurePosixPath(*folders, find.image.name if find.image else spelt.name))
