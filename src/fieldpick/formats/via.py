"""VGG Image Annotator 1 and 2: one JSON or CSV file for a set. It has no class field, only attributes."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fieldpick.errors import InputError
from fieldpick.files import spreadsheet_text
from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool
from fieldpick.formats.fields import coordinates, ellipse, paired, reading, sized_box
from fieldpick.formats.marks import CURVES, REVIEWED, SKIP, Sheet, marked
from fieldpick.labels import Box, Polygon, Shape

_CLASS_KEYS = ("label", "labels", "class", "classes", "category", "type", "species", "name", "names", "object")
_GROUP, _SIZE = "part_of", "image_size"  # attributes of ours
_COLUMNS = [
    "filename",
    "file_size",
    "file_attributes",
    "region_count",
    "region_id",
    "region_shape_attributes",
    "region_attributes",
]

type Entry = dict[str, Any]


def recognises(_path: Path, content: Any, _around: Surroundings) -> bool:
    first = next(iter(content.values()), None) if isinstance(content, dict) else None
    return isinstance(first, dict) and ("_via_img_metadata" in content or {"filename", "regions"} <= first.keys())


def read(path: Path, content: dict[str, Any], around: Surroundings) -> Reading:
    with reading(path, "its images"):
        entries = list(content.get("_via_img_metadata", content).values())
        for entry in entries:
            entry["regions"] = list(regions.values() if isinstance(regions := entry["regions"], dict) else regions)
    return _read_entries(path, entries, around.class_key)


def _header(rows: list[list[str]]) -> int | None:
    return next((count for count, row in enumerate(rows[:20]) if _COLUMNS[5] in map(str.lower, row)), None)


def read_csv(path: Path, rows: list[list[str]], around: Surroundings) -> Reading:
    first, entries = _header(rows) or 0, dict[tuple[str, str | None], Entry]()
    names = [name.lower().lstrip("#") for name in rows[first]]
    for count, row in enumerate(rows[first + 1 :], 1):
        with reading(path, f"row {count}"):
            cells = dict(zip(names, row, strict=False))
            name, size = cells["filename"], cells.get("file_size")
            if _COLUMNS[5] not in cells or (size and not size.lstrip("-").isdecimal()):
                raise ValueError("it is no region's row")
            name = name[1:] if name and spreadsheet_text(name[1:]) == name else name
            tags, shape, attributes = (json.loads(cells.get(key) or "{}") for key in (_COLUMNS[2], *_COLUMNS[5:]))
            entry = entries.setdefault(
                (name, size and str(int(size))),
                {"filename": name, "size": size, "file_attributes": tags, "regions": []},
            )
            entry["regions"] += [{"shape_attributes": shape, "region_attributes": attributes}] * bool(shape)
    return _read_entries(path, list(entries.values()), around.class_key)


def _read_entries(path: Path, entries: list[Entry], class_key: str | None) -> Reading:
    records, notes = [], set[str]()
    with reading(path, "its regions"):
        class_key = _class_key(path, entries, class_key)
    for entry in entries:
        sheet, seen = Sheet(), set()
        for count, region in enumerate(entry["regions"], 1):
            with reading(path, f"image {entry.get('filename')}, region {count}"):
                if (text := json.dumps(region)) in seen:
                    notes.add("Some regions are there twice, as after a second import into VIA. Both were kept.")
                seen.add(text)
                _read_region(region, class_key, sheet, notes)
        with reading(path, f"image {entry.get('filename')}"):
            sheet.tags = _given(entry.get("file_attributes"))
            width, _, height = str(sheet.tags.pop(_SIZE, "")).partition("x")
            size = str(entry.get("size"))
            records.append(
                sheet.record(entry["filename"], width, height, file_size=int(size) if size.isdecimal() else 0)
            )
    return Reading(records, False, notes=sorted(notes))


def _given(attributes: Any) -> dict[str, Any]:
    return {key: value for key, value in (attributes or {}).items() if value not in ("", None, {})}


def _class_key(path: Path, entries: list[Entry], chosen: str | None) -> str | None:
    keys = {key for entry in entries for region in entry["regions"] for key in _given(region.get("region_attributes"))}
    likely = [key for word in _CLASS_KEYS for key in keys if key.lower() == word]
    if chosen in keys or not keys:
        return chosen
    if chosen is None and (likely or len(keys) == 1):
        return next(iter(likely or keys))
    raise InputError(
        f"{path}: which attribute holds the class? Name one of {', '.join(sorted(keys))} with --class-key."
    )


def _read_region(region: Entry, class_key: str | None, sheet: Sheet, notes: set[str]) -> None:
    shape, attributes = region["shape_attributes"], _given(region.get("region_attributes"))
    label, group = attributes.pop(class_key or "", None), attributes.pop(_GROUP, None)
    if isinstance(label, dict):  # check boxes
        label = "+".join(name for name, on in label.items() if on)
    if not str(label or "").strip():
        label = "object"
        notes.add('Regions with no class were given the class "object".')
    xy = paired(zip(shape.get("all_points_x", ()), shape.get("all_points_y", ()), strict=True))
    match shape["name"]:
        case "polygon":
            sheet.outline(label, xy, attributes=attributes, group=group)
        case "polyline":
            sheet.stroke(label, xy, True, attributes)
        case "point":
            sheet.stroke(label, coordinates((shape["cx"], shape["cy"])), False, attributes)
        case "rect":
            sheet.add(
                label,
                sized_box(shape[key] for key in ("x", "y", "width", "height")),
                attributes=attributes,
                group=group,
            )
        case "circle" | "ellipse":
            notes.add(CURVES)
            x, y, across, down = coordinates(
                shape[key] for key in ("cx", "cy", *(("r", "r") if "r" in shape else ("rx", "ry")))
            )
            sheet.add(
                label,
                ellipse(x, y, across, down, math.degrees(shape.get("theta") or 0)),
                attributes=attributes,
                group=group,
            )
        case kind:
            raise ValueError(f"VIA has no shape {kind!r}")


def _entry(record: Record) -> Entry:
    labels, regions = record.labels, []
    for group, one in enumerate(labels.objects, 1):
        own = {"label attribute" if key == "label" else key: value for key, value in marked(one).items()}
        attributes = {**own, "label": one.label, **({_GROUP: str(group)} if len(one.parts) > 1 else {})}
        regions += [(_shape(part), attributes) for part in one.parts]
    for stroke in labels.strokes:
        xs, ys = stroke.xy[0::2], stroke.xy[1::2]
        dots = [{"name": "point", "cx": x, "cy": y} for x, y in zip(xs, ys, strict=True)]
        shapes = [{"name": "polyline", "all_points_x": xs, "all_points_y": ys}] if stroke.joined else dots
        regions += [(shape, {**stroke.attributes, "label": stroke.label}) for shape in shapes]
    ticks = {} if record.reviewed is None else {REVIEWED: record.reviewed, SKIP: record.skipped}
    size = {_SIZE: f"{labels.width}x{labels.height}"} if labels.width else {}
    return {
        "filename": record.under_split,
        "size": record.file_size or -1,
        "regions": [{"shape_attributes": shape, "region_attributes": attributes} for shape, attributes in regions],
        "file_attributes": {**labels.tags, **{key: "yes" if on else "no" for key, on in ticks.items()}, **size},
    }


def _shape(part: Shape) -> dict[str, Any]:
    if isinstance(part, Box):
        return {
            "name": "rect",
            "x": part.left,
            "y": part.top,
            "width": part.right - part.left,
            "height": part.bottom - part.top,
        }
    assert isinstance(part, Polygon)
    return {"name": "polygon", "all_points_x": part.xy[0::2], "all_points_y": part.xy[1::2]}


def write(records: Iterable[Record], classes: Sequence[str], _notes: list[str]) -> Files:
    entries = {f"{entry['filename']}{entry['size']}": entry for entry in map(_entry, records)}

    def choice(kind: str, options: Iterable[str]) -> dict[str, Any]:
        return {"type": kind, "description": "", "options": dict.fromkeys(options, ""), "default_options": {}}

    ticks = dict.fromkeys((REVIEWED, SKIP), choice("radio", ("yes", "no")))
    yield "via_region_data.json", json.dumps(entries)
    yield "via_attributes.json", json.dumps({"region": {"label": choice("dropdown", classes)}, "file": ticks})


def write_csv(records: Iterable[Record], _classes: Sequence[str], _notes: list[str]) -> Files:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(_COLUMNS)
    for entry in map(_entry, records):
        name = spreadsheet_text(entry["filename"])
        regions: list[Entry] = entry["regions"] or [{"shape_attributes": {}, "region_attributes": {}}]
        for count, region in enumerate(regions):
            tags, shape, attributes = (
                json.dumps(one, separators=(",", ":")) for one in (entry["file_attributes"], *region.values())
            )
            table.writerow([name, entry["size"], tags, len(entry["regions"]), count, shape, attributes])
    yield "via_region_data.csv", text.getvalue()


_HOLDS = Holds.ALL & ~Holds.MASKS | Holds.REVIEW
_TOOL = Tool(
    "in VIA 2, add the images in {folder}, import via_attributes.json and via_region_data.json once, "
    "and put the export back in that folder",
    'set the file attribute "reviewed" to yes',
    whole_pixels=True,
)
FORMAT = Format(".json", recognises, read, write, _HOLDS, tool=_TOOL)
CSV = Format(".csv", lambda _path, rows, _around: _header(rows) is not None, read_csv, write_csv, _HOLDS)
