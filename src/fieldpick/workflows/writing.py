"""Writing a data set in any format, for `export`, `convert`, `predict` and batches alike."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from fieldpick.errors import ImageError
from fieldpick.files import Namer
from fieldpick.formats import Format, Record
from fieldpick.formats.losses import reduced
from fieldpick.images import IMAGE_SUFFIXES, ImageRef
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import portable_copy
from fieldpick.urls import Url

_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*\\]')


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)  # as they were named, without their labels
    files: list[str] = field(default_factory=list)  # of labels
    objects: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def write_set(
    write: Callable[[str, bytes | str], None],
    format: Format,
    items: Iterable[tuple[Record, ImageRef | None]],
    classes: Sequence[str],
    link: Callable[[str, Path], str] | None = None,
) -> Outcome:
    """With `link`, photos stay where they are. Frames and windows have no file, so they are always written out."""
    outcome, losses, namer = Outcome(), Counter[str](), Namer()

    def copy(item: tuple[Record, ImageRef | None]) -> tuple[Record, ImageRef | None, tuple[bytes, str] | None]:
        record, image = item
        try:
            return record, image, portable_copy(image) if image and (image.piece or not link) else None
        except ImageError as error:
            outcome.notes.append(f"{error} Its labels were written without it.")
            return record, None, None

    def records() -> Iterator[Record]:
        for record, image, copied in ahead(copy, items):
            name = safe_name(record.image, flat=format.flat)
            name = name.with_suffix(copied[1]) if copied else name
            placed = namer.distinct(PurePosixPath(format.place(replace(record, image=str(name)))))
            record = replace(
                record, image=str(name.with_name(placed.name)), labels=reduced(record.labels, format, losses)
            )
            if copied:
                write(str(placed), copied[0])
                record = replace(record, file_size=len(copied[0]))
            elif image and isinstance(image.path, Url):
                record = replace(record, link=str(image.path))
            elif image and link and image.path.is_file():
                record = replace(record, link=link(str(placed), image.path), file_size=image.path.stat().st_size)
            outcome.objects.update(one.label for one in record.labels.targets)
            outcome.records.append(
                replace(record, labels=replace(record.labels, objects=(), strokes=()), embedded=None)
            )
            yield record

    for name, content in format.write(records(), classes, outcome.notes):
        write(name, content)
        outcome.files.append(name)
    outcome.notes += [f"{count:,} {what}." for what, count in losses.items()]
    return outcome


def safe_name(spelt: str, *, flat: bool) -> PurePosixPath:
    """A label file's word for an image, as a path that stays inside the folder on any system."""
    path = PurePosixPath(spelt)
    rooted = path.is_absolute() or ".." in path.parts or ":" in spelt.split("/")[0][:6]
    parts = [
        _UNSAFE.sub("_", part).strip(". ")[-150:] or "image"
        for part in (path.parts[-1:] if rooted else path.parts[-6:])
    ]
    name = PurePosixPath(("_" if flat else "/").join(parts)[-200:].lstrip("/.") or "image")
    return name if name.suffix.lower() in IMAGE_SUFFIXES else name.with_name(f"{name.name}.jpg")
