"""Label files. A format reads and writes label values, and knows neither the store nor a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from fieldpick.formats.surroundings import Surroundings
from fieldpick.labels import ImageLabels, value


@value
class Record:
    """One image's entry in a label file."""

    image: str  # its path as the file spells it, with forward slashes
    labels: ImageLabels  # its size is 0 by 0 where the file does not say
    reviewed: bool | None = None  # the tool's tick, if the file has one
    skipped: bool = False
    origin: str | None = None  # the digest of the project's image that this is a copy of
    split: str | None = None  # train, val or test, or the file's own word for one
    relative: bool = False  # coordinates follow the image's size; with no size they run from 0 to 1
    link: str | None = None  # where the image is, seen from its place, if it is not copied there
    file_size: int = 0  # of the image, in bytes, where that is known
    embedded: bytes | None = None  # the image itself, if the file holds it

    @property
    def predicted(self) -> bool:
        """Whether it holds a model's guesses that nobody has passed."""
        return not self.reviewed and any(one.score is not None for one in self.labels.objects)

    @property
    def unfinished(self) -> bool:
        """Whether the file says that a person has passed over the image, or has not come to it."""
        return self.skipped or (self.reviewed is False and not self.labels.objects)

    @property
    def under_split(self) -> str:
        return f"{self.split}/{self.image}" if self.split else self.image


@dataclass(frozen=True)
class Reading:
    records: list[Record]
    one_image: bool  # the file belongs to one image; otherwise it lists untouched images like empty ones
    classes: Sequence[str] = ()  # in the file's order, where it lists them
    notes: list[str] = field(default_factory=list)
    used: Sequence[Path] = ()  # other files that are part of these labels

    @cached_property
    def holds_objects(self) -> bool:
        return any(record.labels.objects for record in self.records)

    def only_lists(self, record: Record) -> bool:
        """Whether the image may be here with no object just because nobody has looked at it."""
        return not (self.one_image or record.labels.objects or record.reviewed)


class Holds(Flag):
    """What a format has room for. `formats.losses` removes the rest before it writes, and says so."""

    POLYGONS = auto()
    MASKS = auto()
    PARTS = auto()
    ATTRIBUTES = auto()
    TAGS = auto()
    SCORES = auto()
    IGNORED = auto()
    STROKES = auto()
    ALL = POLYGONS | MASKS | PARTS | ATTRIBUTES | TAGS | SCORES | IGNORED | STROKES  # all that can be on an image
    REVIEW = auto()  # that an image is skipped, or not finished
    CLASS_MAPS = auto()


type Files = Iterator[tuple[str, str | bytes]]  # each file's name and content


@dataclass(frozen=True)
class Tool:
    """How a person labels a batch in this format."""

    opening: str  # what to type or do; {folder} is the batch
    passing: str  # how to say "I looked, and it is right"
    whole_pixels: bool = False  # it rounds points, which would look like a correction


@dataclass(frozen=True)
class Format:
    suffix: str  # of its label files
    recognises: Callable[[Path, Any, Surroundings], bool]  # from a file's parsed content
    read: Callable[[Path, Any, Surroundings], Reading]
    write: Callable[[Iterable[Record], Sequence[str], list[str]], Files]  # from records and classes; it adds notes
    holds: Holds
    place: Callable[[Record], str] = lambda record: record.under_split  # where a record's image goes
    tool: Tool | None = None
    flat: bool = False  # an image's name cannot have folders in it
    relative: bool = False  # it can be written for an image of unknown size from coordinates that run from 0 to 1
    needs_size: bool = False  # it cannot be written from pixel coordinates alone
    extra: str = ""  # the key of `extra` that it hands back
