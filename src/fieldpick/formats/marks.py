"""Certainties, ignore marks and review ticks, for formats whose only room for them is attributes and tags."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from fieldpick.formats import Record
from fieldpick.formats.fields import class_name, image_name, shallow, side
from fieldpick.labels import IGNORE_LABEL, Annotation, Attributes, ImageLabels, Polygon, Shape, Stroke

REVIEWED, SKIP, CONFIDENCE, IGNORE = "reviewed", "skip", "confidence", "ignore"
CURVES = "Circles, ellipses and rotated boxes became polygons."
# With a decimal point, so that a disease score of 0 to 5 stays an attribute.
_SHARE = re.compile(r"0?\.\d+|1\.0+|\d(\.\d+)?e-\d+")


class Sheet:
    """Gathers one image's shapes as a reader meets them."""

    def __init__(self) -> None:
        self._objects: dict[Hashable, Annotation] = {}
        self._strokes: list[Stroke] = []
        self.tags: dict[str, Any] = {}

    def add(
        self, label: Any, *parts: Shape, attributes: Attributes | None = None, group: Hashable = None, **known: Any
    ) -> None:
        """Shapes of one label and `group` are one object. `known` are fields of `Annotation`."""
        name, own = class_name(label), shallow(dict(attributes or {}))
        key = len(self._objects) if group is None else (name, group)
        for word in (CONFIDENCE, "score"):
            if _SHARE.fullmatch(str(own.get(word))):
                known["score"] = float(own.pop(word))
        ignore = is_yes(own.pop(IGNORE, False)) | known.pop("ignore", False) | (name == IGNORE_LABEL)
        if before := self._objects.get(key):
            self._objects[key] = replace(before, parts=before.parts + parts, attributes={**own, **before.attributes})
        else:
            self._objects[key] = Annotation(name, parts, ignore=ignore, attributes=own, **known)

    def outline(
        self, label: Any, xy: tuple[float, ...], *, attributes: Attributes | None = None, **others: Any
    ) -> None:
        """A polygon, unless it has too few points to be one."""
        if len(xy) >= 6:
            self.add(label, Polygon(xy), attributes=attributes, **others)
        else:
            self.stroke(label, xy, len(xy) > 2, attributes)

    def stroke(self, label: Any, xy: tuple[float, ...], joined: bool, attributes: Attributes | None = None) -> None:
        if xy:
            self._strokes.append(Stroke(class_name(label), xy, joined, shallow(dict(attributes or {}))))

    def record(self, image: str, width: Any, height: Any, extra: Attributes | None = None, **known: Any) -> Record:
        """`known` are fields of `Record`."""
        tags = shallow(dict(self.tags))
        reviewed, skipped = tags.pop(REVIEWED, None), is_yes(tags.pop(SKIP, False))
        groups = Counter(key[1] for key in self._objects if isinstance(key, tuple))
        for key, one in self._objects.items() if groups else ():
            if isinstance(key, tuple) and groups[key[1]] > 1:  # it ties objects of two classes together
                self._objects[key] = replace(one, attributes={**one.attributes, "group_id": str(key[1])})
        objects, strokes = tuple(self._objects.values()), tuple(self._strokes)
        labels = ImageLabels(side(width), side(height), objects, strokes, tags, extra=extra or {})
        ticks: dict[str, Any] = {"reviewed": None if reviewed is None else is_yes(reviewed), "skipped": skipped}
        return Record(image_name(image), labels, **ticks | known)


def is_yes(value: Any) -> bool:
    return (
        any(value.values()) if isinstance(value, dict) else str(value).strip().lower() in ("true", "yes", "y", "1", "x")
    )


def marked(one: Annotation) -> dict[str, Any]:
    """The object's attributes, with what `Sheet.add` takes back out of them."""
    score = {} if one.score is None else {CONFIDENCE: float(one.score)}
    return {**one.attributes, **score, **({IGNORE: True} if one.ignore and one.label != IGNORE_LABEL else {})}


def ticked(record: Record) -> dict[str, Any]:
    """The image's tags, for a tool in which a tag is there or is not."""
    tags = {**record.labels.tags, REVIEWED: bool(record.reviewed), SKIP: record.skipped}
    return {name: value for name, value in tags.items() if value is not False}


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def from_text(text: str | None) -> Any:
    """Only true and false are told from other text: a plot called 007 keeps its zeros."""
    return {"true": True, "false": False}.get((text or "").lower(), text or "")
