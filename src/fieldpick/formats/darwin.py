"""V7 Darwin JSON: one file for each image. Versions 1 and 2 are read, and 2 is written."""

import json
import uuid
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool
from fieldpick.formats.fields import certainty, ellipse, paired, reading, side, sized_box
from fieldpick.formats.marks import CONFIDENCE, CURVES, Sheet, as_text, from_text, marked, ticked
from fieldpick.labels import Annotation, Attributes, Bitmap, Box, ImageLabels, Polygon, bounds, points
from fieldpick.labels.raster import rasterise, ring
from fieldpick.labels.runs import from_rows
from fieldpick.labels.tracing import even_odd, trace

_SCHEMA = "https://darwin-public.s3.eu-west-1.amazonaws.com/darwin_json/2.0/schema.json"
_SLOT = "0"


def recognises(_path: Path, content: Any, _around: Surroundings) -> bool:
    if not isinstance(content, dict) or "annotations" not in content:
        return False
    return isinstance(content.get("item") or content.get("image"), dict)


def read(path: Path, content: dict[str, Any], _around: Surroundings) -> Reading:
    sheet, notes = Sheet(), set[str]()
    with reading(path, "the image's entries"):
        item = content.get("item") or content["image"]
        slot = item["slots"][0] if item.get("slots") else item
        name = PurePosixPath(
            item.get("path") or "", item.get("name") or item.get("original_filename") or item["filename"]
        )
        size, entries = (side(slot.get("width")), side(slot.get("height"))), list(content["annotations"])
        layer: dict[str, Any] = next((one["raster_layer"] for one in entries if "raster_layer" in one), {})
    for count, one in enumerate(entries, 1):
        with reading(path, f"annotation {count}"):
            if "raster_layer" not in one:
                _read_annotation(one, layer, size, sheet, notes)
    return Reading([sheet.record(str(name).lstrip("/"), *size)], True, notes=sorted(notes))


def _xy(path: Iterable[dict[str, float]]) -> tuple[float, ...]:
    return paired((point["x"], point["y"]) for point in path)


def _read_annotation(
    one: dict[str, Any], layer: dict[str, Any], size: tuple[int, int], sheet: Sheet, notes: set[str]
) -> None:
    attributes = dict.fromkeys(one.get("attributes") or (), True)
    attributes |= {pair["name"]: from_text(str(pair["value"])) for pair in one.get("properties") or ()}
    attributes |= {"description": one["text"]["text"]} if one.get("text") else {}
    label = one["name"]
    add = partial(
        sheet.add, label, attributes=attributes, score=certainty((one.get("inference") or {}).get(CONFIDENCE))
    )
    if polygon := one.get("complex_polygon") or one.get("polygon"):
        paths = polygon.get("paths") or polygon["path"]
        paths = [paths, *polygon.get("additional_paths", ())] if isinstance(paths[0], dict) else paths
        parts = even_odd([Polygon(xy) for xy in map(_xy, paths) if len(xy) >= 6], *size)
        add(*parts) if parts else sheet.outline(label, _xy(paths[0]), attributes=attributes)
    elif "mask" in one:
        values, lengths = np.array(layer["dense_rle"], np.int64).reshape(-1, 2).T
        on = values == layer["mask_annotation_ids_mapping"][one["id"]]
        add(from_rows(np.stack([lengths * ~on, lengths * on], 1).ravel(), *size))
    elif "ellipse" in one:
        notes.add(CURVES)
        x, y, across, down = _xy([one["ellipse"]["center"], one["ellipse"]["radius"]])
        add(ellipse(x, y, across, down, np.degrees(one["ellipse"].get("angle") or 0)))
    elif "bounding_box" in one:
        add(sized_box(one["bounding_box"][key] for key in "xywh"))
    elif "line" in one or "keypoint" in one:
        sheet.stroke(label, _xy(one["line"]["path"] if "line" in one else [one["keypoint"]]), "line" in one, attributes)
    elif "tag" in one:
        sheet.tags[label] = attributes.get("value", True)
    else:
        notes.add("Darwin's skeletons, cuboids and video frames cannot be read, and were left out.")


def write(records: Iterable[Record], _classes: Sequence[str], _notes: list[str]) -> Files:
    for record in records:
        labels, image = record.labels, PurePosixPath(record.under_split)
        entries = [_object(one, labels) for one in labels.objects]
        for one in labels.strokes:
            shapes = (
                [{"line": {"path": _path(one.xy)}}] if one.joined else [{"keypoint": point} for point in _path(one.xy)]
            )
            entries += [{"name": one.label, **_properties(one.attributes), **shape} for shape in shapes]
        for name, value in ticked(record).items():
            entries.append({"name": name, "tag": {}, **_properties({} if value is True else {"value": value})})
        ids = (str(uuid.uuid5(uuid.NAMESPACE_URL, f"{image}#{count}")) for count in range(len(entries)))
        slot = {"type": "image", "slot_name": _SLOT, "width": labels.width, "height": labels.height}
        content = {
            "version": "2.0",
            "schema_ref": _SCHEMA,
            "item": {
                "name": image.name,
                "path": str("/" / image.parent),
                "slots": [{**slot, "source_files": [{"file_name": image.name}]}],
            },
            "annotations": [{"id": id, "slot_names": [_SLOT], **entry} for id, entry in zip(ids, entries, strict=True)],
        }
        yield str(image.with_suffix(".json")), json.dumps(content)


def _path(xy: tuple[float, ...]) -> list[dict[str, float]]:
    return [{"x": x, "y": y} for x, y in points(xy)]


def _properties(attributes: Attributes) -> dict[str, Any]:
    return {
        "properties": [
            {"frame_index": None, "name": name, "value": as_text(value)} for name, value in attributes.items()
        ]
    }


def _object(one: Annotation, labels: ImageLabels) -> dict[str, Any]:
    box, attributes = bounds(*one.parts), marked(one)
    entry: dict[str, Any] = {"name": one.label}
    if one.score is not None:
        entry["inference"] = {
            CONFIDENCE: attributes.pop(CONFIDENCE),
            "model": {"id": "fieldpick", "name": "fieldpick", "type": "external"},
        }
    entry["bounding_box"] = {"x": box.left, "y": box.top, "w": box.right - box.left, "h": box.bottom - box.top}
    polygons = tuple(Polygon(ring(part)) for part in one.parts if not isinstance(part, Bitmap))
    # Here a ring on another is a hole, so parts that overlap have to be traced as one.
    if len(polygons) < len(one.parts) or even_odd(polygons, labels.width, labels.height) != polygons:
        pieces = trace(rasterise(one.parts, labels.width, labels.height))
        polygons = tuple(Polygon(tuple(corners.ravel().tolist())) for piece in pieces for corners in piece)
    if polygons and not (len(one.parts) == 1 and isinstance(one.parts[0], Box)):
        entry["polygon"] = {"paths": [_path(polygon.xy) for polygon in polygons]}
    return entry | _properties(attributes)


FORMAT = Format(
    ".json",
    recognises,
    read,
    write,
    Holds.ALL,
    tool=Tool(
        "upload the images and JSON files in {folder} to Darwin, and put its export back there",
        'give it the tag "reviewed"',
    ),
    needs_size=True,
)
