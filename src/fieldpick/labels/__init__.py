"""Label values, in upright image pixels from the top-left corner, y down.

They are plain Python, so that a command which only counts them starts without NumPy.
Geometry stays as it was drawn; `labels.raster` turns it into pixels on demand.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, dataclass_transform

type Attributes = Mapping[str, Any]  # what a labeller said beside the shape; True where a name alone is the mark
NONE: Attributes = {}  # readers of large sets share it among objects


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def value[T](cls: type[T]) -> type[T]:
    """Frozen for the type checker alone: freezing at run time slows the reading of large sets."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


@value
class Box:
    left: float
    top: float
    right: float
    bottom: float

    @property
    def edges(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom


@value
class Polygon:
    xy: tuple[float, ...]  # x1, y1, x2, y2, ...: three points or more


@value
class Bitmap:
    """Pixels of a rectangle of the image. The only shape that can hold a hole."""

    left: int
    top: int
    width: int
    height: int
    counts: str  # compressed COCO RLE of the rectangle alone


Shape = Box | Polygon | Bitmap


@value
class Annotation:
    """One object: the union of its parts. Objects may overlap."""

    label: str
    parts: tuple[Shape, ...]
    score: float | None = None  # a model's certainty, 0 to 1
    ignore: bool = False  # a crowd or a region to leave out: neither a target nor background
    attributes: Attributes = field(default_factory=dict)
    extra: Mapping[str, Any] = field(default_factory=dict)  # by format name: keys that only it understands


@dataclass(frozen=True, slots=True)
class Stroke:
    """A line or some points. With no area it is kept for export, but not trained on."""

    label: str
    xy: tuple[float, ...]
    joined: bool  # a line through the points
    attributes: Attributes = field(default_factory=dict)


@value
class ImageLabels:
    """All that is marked on one image. No objects means empty, not unlabelled."""

    width: int
    height: int
    objects: tuple[Annotation, ...] = ()
    strokes: tuple[Stroke, ...] = ()
    tags: Attributes = field(default_factory=dict)
    class_map: bool = False  # each object is all the pixels of one class, not one plant
    extra: Mapping[str, Any] = field(default_factory=dict)  # by format name, as for an object

    @property
    def targets(self) -> tuple[Annotation, ...]:
        """The objects that a model should find."""
        return tuple(one for one in self.objects if not one.ignore)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """An object whose new name is `IGNORE_LABEL` becomes a region to ignore."""

        def named(one: Annotation) -> Annotation:
            label = names.get(one.label, one.label)
            return one if label == one.label else replace(one, label=label, ignore=one.ignore or label == IGNORE_LABEL)

        return replace(self, objects=tuple(map(named, self.objects))) if names else self


CONFIDENT = 0.4  # from this certainty up, keeping an object saves more work than it makes
IGNORE_LABEL = "__ignore__"  # the label of a region that is ignored for every class
MAX_PIXELS = 150_000_000  # of an image or a mask


def bounds(*parts: Shape) -> Box:
    """The smallest box around the shapes."""
    xs: list[float] = []
    ys: list[float] = []
    for part in parts:
        match part:
            case Polygon(xy):
                xs += xy[0::2]
                ys += xy[1::2]
            case Box(left, top, right, bottom):
                xs += left, right
                ys += top, bottom
            case Bitmap(left, top, width, height):
                xs += left, left + width
                ys += top, top + height
    return Box(min(xs), min(ys), max(xs), max(ys))


def points(xy: tuple[float, ...]) -> list[tuple[float, float]]:
    return list(zip(xy[0::2], xy[1::2], strict=True))
