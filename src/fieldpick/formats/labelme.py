"""LabelMe: one JSON file beside each image."""

import base64
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from fieldpick.formats import Reading, Record
from fieldpick.formats.fields import certainty, class_name, coordinates, others, reading, side
from fieldpick.labels import IGNORE_LABEL, Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, Stroke
from fieldpick.labels.raster import Cutout, bitmap_pixels, to_bitmap

_NAME = "labelme"
_FILE_KEYS = {
    "version",
    "flags",
    "shapes",
    "imagePath",
    "imageData",
    "imageHeight",
    "imageWidth",
    "fieldpick",
    "checked",
}
_SHAPE_KEYS = {"label", "points", "shape_type", "group_id", "mask", "score", "ignore"}
_WITHOUT_AREA = ("line", "linestrip", "point", "points")
_CERTAINTY = "certainty "


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read(path: Path, content: dict[str, Any]) -> Reading:
    objects: dict[Any, Annotation] = {}
    strokes = []
    with reading(path, "shapes"):
        shapes = list(content["shapes"])
    for number, shape in enumerate(shapes, 1):
        with reading(path, f"shape {number}"):
            label, part = class_name(shape["label"]), _part(shape)
            key = number if shape.get("group_id") is None else (label, shape["group_id"])
            if part is None:
                xy, own = coordinates(chain(*shape["points"])), others(shape, _SHAPE_KEYS)
                joined = shape.get("shape_type") not in ("point", "points")
                strokes.append(Stroke(label, xy, joined, {_NAME: own} if own else {}))
            elif key in objects:
                objects[key] = replace(objects[key], parts=(*objects[key].parts, part))
            else:
                own = others(shape, _SHAPE_KEYS)
                if str(own.get("description")).startswith(_CERTAINTY):
                    del own["description"]
                ignore = label == IGNORE_LABEL or bool(shape.get("ignore"))
                objects[key] = Annotation(
                    label, (part,), certainty(shape.get("score")), ignore, {_NAME: own} if own else {}
                )
    with reading(path, "the image's entries"):
        flags = dict(content.get("flags") or {})
        reviewed, skipped = flags.pop("reviewed", None), bool(flags.pop("skip", False))
        own = others({**others(content, _FILE_KEYS), "flags": flags}, set())
        size = side(content.get("imageWidth")), side(content.get("imageHeight"))
        record = Record(
            (content.get("imagePath") or path.with_suffix(".jpg").name).replace("\\", "/"),
            ImageLabels(*size, tuple(objects.values()), extra={_NAME: own} if own else {}, strokes=tuple(strokes)),
            True if content.get("checked") else reviewed,  # X-AnyLabeling's own tick
            skipped,
            (content.get("fieldpick") or {}).get("origin"),
            embedded=base64.b64decode(content["imageData"]) if content.get("imageData") else None,
        )
    return Reading([record], True)


def _part(shape: dict[str, Any]) -> Shape | None:
    kind = shape.get("shape_type") or "polygon"
    xy = coordinates([value for x, y in shape["points"] for value in (x, y)])
    if kind in _WITHOUT_AREA:
        return None
    if kind in ("polygon", "oriented_rectangle", "rotation", "quadrilateral"):
        return Polygon(xy) if len(xy) >= 6 else None
    if len(xy) < 4:
        raise ValueError(f"a {kind} needs two points")
    if kind == "rectangle":
        return Box(min(xy[0::2]), min(xy[1::2]), max(xy[0::2]), max(xy[1::2]))
    if kind == "circle":
        radius, turns = math.dist(xy[:2], xy[2:4]), np.arange(48) * math.tau / 48
        return Polygon(tuple((xy[:2] + radius * np.stack([np.cos(turns), np.sin(turns)], 1)).round(2).ravel().tolist()))
    if kind == "mask":
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]).convert("L"))
        return to_bitmap(Cutout(round(min(xy[0::2])), round(min(xy[1::2])), pixels > 0))
    raise ValueError(f"LabelMe has no shape type {kind!r}")


def write(records: Iterable[Record], classes: Sequence[str], notes: list[str]) -> Iterator[tuple[str, str]]:
    for record in records:
        image, own = PurePosixPath(record.image), dict(record.labels.extra.get(_NAME, {}))
        ticks = {} if record.reviewed is None else {"reviewed": record.reviewed, "skip": record.skipped}
        shapes = [shape for number, one in enumerate(record.labels.objects, 1) for shape in _shapes(one, number)]
        content = {
            "version": "5.5.0",
            "flags": {**own.pop("flags", {}), **ticks},
            "shapes": shapes + list(map(_stroke, record.labels.strokes)),
            "imagePath": record.link or image.name,
            "imageData": None,
            "imageHeight": record.labels.height,
            "imageWidth": record.labels.width,
            **own,
            **({"fieldpick": {"origin": record.origin}} if record.origin else {}),
        }
        yield str(image.with_suffix(".json")), json.dumps(content)
    yield "labels.txt", "".join(f"{name}\n" for name in classes)


def _shapes(one: Annotation, number: int) -> list[dict[str, Any]]:
    common = {
        "label": one.label,
        "group_id": number if len(one.parts) > 1 else None,
        "flags": {},
        "description": "" if one.score is None else f"{_CERTAINTY}{one.score:.2f}",
        **one.extra.get(_NAME, {}),
        **({} if one.score is None else {"score": one.score}),
        **({"ignore": True} if one.ignore and one.label != IGNORE_LABEL else {}),
    }
    return [{**common, **_geometry(part)} for part in one.parts]


def _stroke(one: Stroke) -> dict[str, Any]:
    points = list(zip(one.xy[0::2], one.xy[1::2], strict=True))
    kind = ("line" if len(points) == 2 else "linestrip") if one.joined else ("point" if len(points) == 1 else "points")
    return {
        "label": one.label,
        "group_id": None,
        "flags": {},
        **one.extra.get(_NAME, {}),
        "shape_type": kind,
        "points": points,
    }


def _geometry(part: Shape) -> dict[str, Any]:
    match part:
        case Polygon(xy):
            return {"shape_type": "polygon", "points": list(zip(xy[0::2], xy[1::2], strict=True))}
        case Box(left, top, right, bottom):
            return {"shape_type": "rectangle", "points": [[left, top], [right, bottom]]}
        case Bitmap(left, top, width, height):
            png = io.BytesIO()
            Image.fromarray(bitmap_pixels(part).astype(np.uint8) if width else np.zeros((1, 1), np.uint8)).save(
                png, "PNG"
            )
            corners = [[left, top], [left + max(width - 1, 0), top + max(height - 1, 0)]]
            return {"shape_type": "mask", "points": corners, "mask": base64.b64encode(png.getvalue()).decode()}
