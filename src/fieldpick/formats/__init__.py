"""Label files. A format reads and writes label values, and knows neither the store nor a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fieldpick.labels import ImageLabels


@dataclass(frozen=True)
class Record:
    """One image's entry in a label file."""

    image: str  # its path as the file spells it, with forward slashes
    labels: ImageLabels  # its size is 0 by 0 where the file does not say
    reviewed: bool | None = None  # the tool's tick, if the file has one
    skipped: bool = False
    origin: str | None = None  # the digest of the project's image that this is a copy of
    link: str | None = None  # where the image is, seen from its place in `image`, if it is not copied there
    embedded: bytes | None = None  # the image itself, if the file holds it


@dataclass(frozen=True)
class Reading:
    records: list[Record]
    one_image: bool  # the file belongs to one image; otherwise it lists untouched images like empty ones
    classes: list[str] = field(default_factory=list)  # in the file's order, where it lists them
    notes: list[str] = field(default_factory=list)

    def only_lists(self, record: Record) -> bool:
        """Whether the image may be here with no object just because nobody has looked at it."""
        return not (self.one_image or record.labels.objects or record.reviewed)


@dataclass(frozen=True)
class Format:
    recognises: Callable[[Any], bool]  # from a file's parsed content
    read: Callable[[Path, Any], Reading]
    # From records and classes, each file's name and text. It adds to the notes what the format cannot hold.
    write: Callable[[Iterable[Record], Sequence[str], list[str]], Iterator[tuple[str, str]]]
    for_labelling: bool  # a person edits it directly, so it gets light polygons and can carry a batch
