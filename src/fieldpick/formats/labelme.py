"""LabelMe and X-AnyLabeling: one JSON file beside each image. They share a reader; neither opens all of the other's."""

import base64
import json
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool
from fieldpick.formats.fields import bitmap_png, box_around, certainty, ellipse, others, paired, png_bitmap, reading
from fieldpick.formats.marks import CURVES, REVIEWED, SKIP, Sheet
from fieldpick.labels import IGNORE_LABEL, Annotation, Attributes, Bitmap, Box, Polygon, Shape, Stroke, points
from fieldpick.labels.raster import ring

_NAME = "labelme"
_FILE_KEYS = {"version", "flags", "attributes", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"}
_FILE_KEYS |= {"fieldpick", "checked", "lineColor", "fillColor"}
_SHAPE_KEYS = {"label", "points", "shape_type", "group_id", "mask", "score", "ignore", "flags", "attributes"}
_SHAPE_KEYS |= {"description", "difficult", "direction"}
_CERTAINTY = "certainty "


def recognises(_path: Path, content: Any, _around: Surroundings) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read(path: Path, content: dict[str, Any], _around: Surroundings) -> Reading:
    sheet, notes = Sheet(), set[str]()
    with reading(path, "shapes"):
        shapes = list(content["shapes"])
    for number, shape in enumerate(shapes, 1):
        with reading(path, f"shape {number}"):
            _read_shape(shape, sheet, notes)
    with reading(path, "the image's entries"):
        sheet.tags = {**(content.get("flags") or {}), **(content.get("attributes") or {})}
        if "checked" in content:
            sheet.tags[REVIEWED] = bool(content["checked"] or sheet.tags.get(REVIEWED))
        own, origin = others(content, _FILE_KEYS), (content.get("fieldpick") or {}).get("origin")
        record = sheet.record(
            content.get("imagePath") or path.with_suffix(".jpg").name,
            content.get("imageWidth"),
            content.get("imageHeight"),
            {_NAME: own} if own else {},
            origin=origin and str(origin),
            embedded=base64.b64decode(content["imageData"]) if content.get("imageData") else None,
        )
    return Reading([record], True, notes=list(notes))


def _read_shape(shape: dict[str, Any], sheet: Sheet, notes: set[str]) -> None:
    label, kind, xy = shape["label"], shape.get("shape_type") or "polygon", paired(shape["points"])
    attributes = {**(shape.get("flags") or {}), **(shape.get("attributes") or {})}
    attributes |= {key: shape[key] for key in ("description", "difficult") if shape.get(key)}
    if str(attributes.get("description")).startswith(_CERTAINTY):
        del attributes["description"]
    own = others(shape, _SHAPE_KEYS)
    known: dict[str, Any] = {
        "attributes": attributes,
        "group": shape.get("group_id"),
        "score": certainty(shape.get("score")),
        "ignore": bool(shape.get("ignore")),
        "extra": {_NAME: own} if own else {},
    }
    if kind in ("circle", "oriented_rectangle", "rotation"):
        notes.add(CURVES)
    if kind in ("line", "linestrip", "point", "points", "cuboid"):
        sheet.stroke(label, xy, kind.startswith("line"), attributes)
    elif kind in ("polygon", "oriented_rectangle", "rotation", "quadrilateral"):
        sheet.outline(label, xy, **known)
    elif kind not in ("rectangle", "circle", "mask"):
        raise ValueError(f"LabelMe has no shape type {kind!r}")
    elif len(xy) < 4:
        raise ValueError(f"a {kind} needs two points")
    elif kind == "circle":
        radius = math.dist(xy[:2], xy[2:4])
        sheet.add(label, ellipse(xy[0], xy[1], radius, radius), **known)
    else:
        box = box_around(xy)
        sheet.add(
            label, png_bitmap(base64.b64decode(shape["mask"]), box.left, box.top) if kind == "mask" else box, **known
        )


def write(records: Iterable[Record], classes: Sequence[str], _notes: list[str], *, anylabeling: bool) -> Files:
    for record in records:
        image, labels = PurePosixPath(record.under_split), record.labels
        ticks = {} if record.reviewed is None else {REVIEWED: record.reviewed, SKIP: record.skipped}
        checked = {"checked": ticks.pop(REVIEWED)} if anylabeling and ticks else {}
        shapes = [shape for number, one in enumerate(labels.objects, 1) for shape in _shapes(one, number, anylabeling)]
        content = {
            "version": "3.0.0" if anylabeling else "5.5.0",
            **_flags({**labels.tags, **ticks}),
            **checked,
            "shapes": shapes + list(map(_stroke, labels.strokes)),
            "imagePath": record.link or image.name,
            "imageData": None,
            "imageHeight": labels.height or None,
            "imageWidth": labels.width or None,
            **labels.extra.get(_NAME, {}),
            **({"fieldpick": {"origin": record.origin}} if record.origin else {}),
        }
        yield str(image.with_suffix(".json")), json.dumps(content)
    yield "labels.txt", "".join(f"{name}\n" for name in classes)


def _flags(attributes: Attributes) -> dict[str, Any]:
    """LabelMe's flags are true or false. Other values go where X-AnyLabeling has them, which LabelMe keeps."""
    flags = {key: value for key, value in attributes.items() if isinstance(value, bool)}
    rest = {key: value for key, value in attributes.items() if key not in flags}
    return {"flags": flags, **({"attributes": rest} if rest else {})}


def _described(attributes: Attributes, score: float | None = None) -> dict[str, Any]:
    rest = dict(attributes)
    description = rest.pop("description", "" if score is None else f"{_CERTAINTY}{score:.2f}")
    return {"description": str(description), **_flags(rest), **({} if score is None else {"score": score})}


def _shapes(one: Annotation, number: int, anylabeling: bool) -> list[dict[str, Any]]:
    common = {
        "label": one.label,
        "group_id": number if len(one.parts) > 1 else None,
        **_described(one.attributes, one.score),
        **one.extra.get(_NAME, {}),
        **({"ignore": True} if one.ignore and one.label != IGNORE_LABEL else {}),
    }
    if anylabeling:
        common["difficult"] = common["flags"].pop("difficult", False)
    return [{**common, **_geometry(part, anylabeling)} for part in one.parts]


def _stroke(one: Stroke) -> dict[str, Any]:
    kinds = {(True, 4): "line", (False, 2): "point"}
    kind = kinds.get((one.joined, len(one.xy)), "linestrip" if one.joined else "points")
    return {
        "label": one.label,
        "group_id": None,
        **_described(one.attributes),
        "shape_type": kind,
        "points": points(one.xy),
    }


def _geometry(part: Shape, anylabeling: bool) -> dict[str, Any]:
    match part:
        case Polygon(xy):
            return {"shape_type": "polygon", "points": points(xy)}
        case Box():
            return {"shape_type": "rectangle", "points": points(ring(part))[:: 1 if anylabeling else 2]}
        case Bitmap(left, top, width, height):
            corners = [[left, top], [left + width - 1, top + height - 1]]
            return {"shape_type": "mask", "points": corners, "mask": base64.b64encode(bitmap_png(part)).decode()}


FORMAT = Format(
    ".json",
    recognises,
    read,
    partial(write, anylabeling=False),
    Holds.ALL | Holds.REVIEW,
    tool=Tool("labelme {folder}", 'tick the flag "reviewed"'),
    extra=_NAME,
)
ANYLABELING = Format(
    ".json",
    recognises,
    read,
    partial(write, anylabeling=True),
    Holds.ALL & ~Holds.MASKS | Holds.REVIEW,
    tool=Tool("open {folder} in X-AnyLabeling", "mark it as checked"),
    extra=_NAME,
)
