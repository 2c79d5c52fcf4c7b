"""Objects as the HTTP API carries them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Annotated, Any, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from fieldpick.errors import InputError
from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, bounds
from fieldpick.labels.raster import Cutout, bitmap_pixels
from fieldpick.labels.runs import from_columns, unpack_runs
from fieldpick.labels.tracing import even_odd, trace

_FARTHEST = 100_000
Number = Annotated[float, Field(ge=-_FARTHEST, le=_FARTHEST)]
Whole = Annotated[int, Field(ge=-_FARTHEST, le=_FARTHEST)]
Point = tuple[Number, Number]
Edges = tuple[Number, Number, Number, Number]
Ring = Annotated[list[Number], Field(min_length=6, max_length=200_000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Mask(Body):
    """Compressed COCO run lengths of a rectangle of the image."""

    left: Whole
    top: Whole
    width: Annotated[Whole, Field(ge=0)]
    height: Annotated[Whole, Field(ge=0)]
    counts: str

    def bitmap(self) -> Bitmap:
        try:
            own = from_columns(unpack_runs(self.counts), self.width, self.height)
        except (ValueError, IndexError) as error:
            raise InputError(f"A mask is damaged: {error}. Send it as it was given, or as rings.") from error
        return replace(own, left=own.left + self.left, top=own.top + self.top)


class Part(Body):
    """A box, a polygon, or rings of which one inside another is a hole. A mask counts in place of its rings."""

    box: Edges | None = None
    polygon: Ring | None = None
    rings: list[Ring] | None = Field(None, max_length=20_000)
    mask: Mask | None = None

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if sum(map(bool, (self.box, self.polygon, self.rings or self.mask))) != 1:
            raise ValueError("give one of box, polygon, and rings or mask")
        if any(len(ring) % 2 for ring in self.rings or [self.polygon or []]):
            raise ValueError("write points as x, y, x, y and so on")
        if self.box and not (self.box[0] <= self.box[2] and self.box[1] <= self.box[3]):
            raise ValueError("write a box as left, top, right, bottom")
        return self

    def shapes(self, width: int, height: int) -> tuple[Shape, ...]:
        if self.box:
            return (Box(*self.box),)
        if self.mask:
            return (self.mask.bitmap(),)
        return even_odd([Polygon(tuple(ring)) for ring in self.rings or [self.polygon or []]], width, height)


class Object(Body):
    label: str
    parts: list[Part] = Field(min_length=1)
    score: float | None = Field(None, ge=0, le=1, description="A pre-label's certainty.")
    ignore: bool = False
    attributes: dict[str, Any] = {}
    extra: dict[str, Any] = {}


def received(objects: Sequence[Object], blank: ImageLabels) -> list[Annotation]:
    found, size = [], (blank.width, blank.height)
    for one in objects:
        parts = tuple(shape for part in one.parts for shape in part.shapes(*size))
        if max(map(abs, bounds(*parts).edges)) > 3 * max(size):
            raise InputError(f"A {one.label} lies far outside the image of {size[0]} x {size[1]} pixels.")
        found.append(Annotation(one.label, parts, one.score, one.ignore, one.attributes, one.extra))
    return found


def sent(one: Annotation) -> dict[str, Any]:
    rest = {"score": one.score, "ignore": one.ignore, "attributes": one.attributes, "extra": one.extra}
    return {"label": one.label, "parts": list(map(_part, one.parts)), **rest}


def _part(shape: Shape) -> dict[str, Any]:
    if isinstance(shape, Bitmap):
        return {"mask": asdict(shape), "rings": _rings(shape)}
    return {"box": shape.edges} if isinstance(shape, Box) else {"polygon": shape.xy}


@lru_cache(4096)
def _rings(bitmap: Bitmap) -> list[Any]:
    """Within a pixel of the mask, and few enough points to edit."""
    rings = (ring for piece in trace(Cutout(bitmap.left, bitmap.top, bitmap_pixels(bitmap))) for ring in piece)
    pairs = ((cv2.approxPolyDP(ring.astype(np.int32), 1, True), ring) for ring in rings)
    return [(light if len(light) > 3 else exact).ravel().tolist() for light, exact in pairs]
