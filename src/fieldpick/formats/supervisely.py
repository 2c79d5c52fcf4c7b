"""Supervisely: meta.json, and for each data set the folders img and ann."""

import base64
import json
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool
from fieldpick.formats.fields import bitmap_png, box_around, coordinates, paired, png_bitmap, reading, side
from fieldpick.formats.marks import REVIEWED, SKIP, Sheet, as_text, from_text, marked, ticked
from fieldpick.images.drawing import class_hex
from fieldpick.labels import Attributes, Bitmap, Box, Polygon, Shape, points
from fieldpick.labels.tracing import even_odd

_MOST_PNG_BYTES = 200_000_000


def recognises(_path: Path, content: Any, _around: Surroundings) -> bool:
    return isinstance(content, dict) and isinstance(content.get("size"), dict) and "objects" in content


def read(path: Path, content: dict[str, Any], _around: Surroundings) -> Reading:
    sheet, notes = Sheet(), set[str]()
    with reading(path, "the image's entries"):
        size, objects = (side(content["size"]["width"]), side(content["size"]["height"])), list(content["objects"])
        sheet.tags = _read_tags(content) | (
            {"description": content["description"]} if content.get("description") else {}
        )
    for count, one in enumerate(objects, 1):
        with reading(path, f"object {count}"):
            _read_object(one, size, sheet, notes)
    return Reading([sheet.record(path.stem, *size)], True, notes=sorted(notes))


def _read_tags(owner: dict[str, Any]) -> dict[str, Any]:
    tags = ({"name": tag} if isinstance(tag, str) else tag for tag in owner.get("tags") or ())
    values = {tag["name"]: tag.get("value") for tag in tags}
    return {
        name: True if value is None else from_text(value) if isinstance(value, str) else value
        for name, value in values.items()
    }


def _read_object(one: dict[str, Any], size: tuple[int, int], sheet: Sheet, notes: set[str]) -> None:
    label, kind = one["classTitle"], one.get("geometryType") or ("bitmap" if one.get("bitmap") else "polygon")
    attributes = _read_tags(one) | ({"description": one["description"]} if one.get("description") else {})
    if kind in ("bitmap", "alpha_mask"):
        data = base64.b64decode(one["bitmap"]["data"])
        data = data if data.startswith(b"\x89PNG") else zlib.decompressobj().decompress(data, _MOST_PNG_BYTES)
        left, top = coordinates(one["bitmap"]["origin"])
        sheet.add(label, png_bitmap(data, left, top), attributes=attributes)
    elif kind in ("polygon", "multipolygon"):
        pieces = one["parts"] if kind == "multipolygon" else [one["points"]]
        rings = [[paired(ring) for ring in (piece["exterior"], *(piece.get("interior") or ()))] for piece in pieces]
        parts = [part for piece in rings for part in even_odd([Polygon(xy) for xy in piece if len(xy) >= 6], *size)]
        sheet.add(label, *parts, attributes=attributes) if parts else sheet.outline(
            label, rings[0][0], attributes=attributes
        )
    elif kind == "rectangle":
        box = box_around(paired(one["points"]["exterior"]))
        sheet.add(label, Box(box.left, box.top, box.right + 1, box.bottom + 1), attributes=attributes)
    elif kind in ("line", "point"):
        sheet.stroke(label, paired(one["points"]["exterior"]), kind == "line", attributes)
    else:
        notes.add(f"Supervisely's {kind} shapes cannot be read, and were left out.")


def write(records: Iterable[Record], classes: Sequence[str], _notes: list[str]) -> Files:
    names, valued = dict.fromkeys(classes), {REVIEWED: False, SKIP: False}

    def tags(attributes: Attributes) -> list[dict[str, Any]]:
        # A tag has a value always or never, so all but the two ticks have one.
        own = {name: valued.setdefault(name, True) for name in attributes}
        return [{"name": name, "value": as_text(value) if own[name] else None} for name, value in attributes.items()]

    for record in records:
        labels = record.labels
        shapes = [(one.label, marked(one), _geometry(one.parts[0])) for one in labels.objects]
        for one in labels.strokes:
            rows = [points(one.xy)] if one.joined else [[point] for point in points(one.xy)]
            shapes += [
                (one.label, dict(one.attributes), _outline("line" if one.joined else "point", row)) for row in rows
            ]
        names |= dict.fromkeys(label for label, _, _ in shapes)
        content = {
            "description": "",
            "size": {"height": labels.height, "width": labels.width},
            "tags": tags(ticked(record)),
            "objects": [
                {"classTitle": label, "description": "", "tags": tags(own), **shape} for label, own, shape in shapes
            ],
        }
        yield f"{record.split or 'ds'}/ann/{record.image}.json", json.dumps(content)
    meta = {
        "classes": [{"title": name, "shape": "any", "color": class_hex(index)} for index, name in enumerate(names)],
        "tags": [
            {"name": name, "value_type": "any_string" if has else "none", "color": "#808080"}
            for name, has in valued.items()
        ],
        "projectType": "images",
    }
    yield "meta.json", json.dumps(meta)


def _outline(kind: str, exterior: Sequence[tuple[float, float]]) -> dict[str, Any]:
    return {"geometryType": kind, "points": {"exterior": exterior, "interior": []}}


def _geometry(part: Shape) -> dict[str, Any]:
    match part:
        case Polygon(xy):
            return _outline("polygon", points(xy))
        case Box(left, top, right, bottom):
            return _outline("rectangle", [(left, top), (max(left, right - 1), max(top, bottom - 1))])
        case Bitmap(left, top):
            data = base64.b64encode(zlib.compress(bitmap_png(part, transparent=True))).decode()
            return {"geometryType": "bitmap", "bitmap": {"data": data, "origin": [left, top]}}


FORMAT = Format(
    ".json",
    recognises,
    read,
    write,
    Holds.ALL & ~Holds.PARTS,
    place=lambda record: f"{record.split or 'ds'}/img/{record.image}",
    tool=Tool(
        "import {folder} into Supervisely, and put its export back there",
        'give it the tag "reviewed"',
        whole_pixels=True,
    ),
    flat=True,
    needs_size=True,
)
