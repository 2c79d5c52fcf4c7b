"""Formats by name, and reading a file in whichever it is."""

import json
from pathlib import Path

from fieldpick.errors import InputError, choose
from fieldpick.formats import Format, Reading, coco, labelme

FORMATS = {
    "coco": Format(coco.recognises, coco.read, coco.write, for_labelling=False),
    "labelme": Format(labelme.recognises, labelme.read, labelme.write, for_labelling=True),
}
LABEL_SUFFIXES = frozenset({".json"})
_MOST_BYTES = 10**9


def read_labels(path: Path, format: str | None = None) -> Reading | None:
    """The file's labels, or None if it is some other JSON."""
    formats = FORMATS.values() if format is None else [choose("format", format, FORMATS)]
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: over the limit of 1 GB for one label file. Split it.")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). Save it again from the labelling tool.") from error
    return next((one.read(path, content) for one in formats if one.recognises(content)), None)
