"""Formats by name, and reading a file in whichever it is."""

from functools import cache
from pathlib import Path

from fieldpick.errors import choose
from fieldpick.formats import (
    Format,
    Reading,
    Surroundings,
    coco,
    cvat,
    darwin,
    label_studio,
    labelme,
    labelme_xml,
    png,
    supervisely,
    via,
    voc,
    yolo,
)
from fieldpick.formats.parsing import parse

# A file is read as the first of these that recognises it.
FORMATS = {
    "coco": coco.FORMAT,
    "labelme": labelme.FORMAT,
    "x-anylabeling": labelme.ANYLABELING,
    "cvat": cvat.FORMAT,
    "labelme-xml": labelme_xml.FORMAT,
    "label-studio": label_studio.FORMAT,
    "via": via.FORMAT,
    "via-csv": via.CSV,
    "supervisely": supervisely.FORMAT,
    "darwin": darwin.FORMAT,
    "voc": voc.FORMAT,
    "voc-from-0": voc.FROM_ZERO,
    "png": png.FORMAT,
    "png-index": png.INDEX,
    "png-colour": png.COLOUR,
    "yolo": yolo.FORMAT,
    "yolo-boxes": yolo.BOXES,
}
LABEL_SUFFIXES = frozenset(one.suffix for one in FORMATS.values())
_ALSO = {"via": "via-csv", "cvat": "labelme-xml"}  # what a user means by one name


@cache
def _formats_of(suffix: str, format: str | None) -> list[Format]:
    names = FORMATS if format is None else [format, _ALSO.get(format, format)]
    return [one for name in names if (one := choose("format", name, FORMATS)).suffix == suffix]


def read_labels(path: Path, format: str | None = None, around: Surroundings | None = None) -> Reading | None:
    """The file's labels, or None if it is some other file."""
    formats = _formats_of(path.suffix.lower(), format)
    content, around = parse(path) if formats else None, around or Surroundings()
    return next((one.read(path, content, around) for one in formats if one.recognises(path, content, around)), None)
