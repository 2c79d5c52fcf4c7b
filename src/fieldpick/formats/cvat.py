"""CVAT for images 1.1: one XML file for a set of images."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from fieldpick.errors import InputError
from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool
from fieldpick.formats.fields import box_around, class_name, coordinates, ellipse, reading, rotated, side
from fieldpick.formats.marks import CURVES, REVIEWED, SKIP, Sheet, as_text, from_text, marked, ticked
from fieldpick.formats.parsing import node, nodes, number, xml_text
from fieldpick.images.drawing import class_hex
from fieldpick.labels import Attributes, Bitmap, Box, Polygon, Shape, points
from fieldpick.labels.raster import Cutout, bitmap_pixels, ring
from fieldpick.labels.runs import from_rows, row_runs

_VALUE = "value"  # the attribute of a tag that has one


def recognises(_path: Path, root: Element, _around: Surroundings) -> bool:
    return root.tag == "annotations"


def read(path: Path, root: Element, _around: Surroundings) -> Reading:
    if root.find("track") is not None:
        raise InputError(f'{path}: this is "CVAT for video". Export the task as "CVAT for images 1.1".')
    notes = set[str]()
    records = [read_image(path, image, notes) for image in root.findall("image")]
    with reading(path, "labels"):
        labels = (one for one in root.findall("meta/*/labels/label") if one.findtext("type") != "tag")
        classes = [class_name(one.findtext("name")) for one in labels]
    return Reading(records, False, [name for name in classes if name not in (REVIEWED, SKIP)], sorted(notes))


def read_image(path: Path, image: Element, notes: set[str]) -> Record:
    sheet, name = Sheet(), image.get("name", "")
    for count, shape in enumerate(image, 1):
        with reading(path, f"image {name}, object {count} ({shape.get('label')})"):
            _read_shape(shape, sheet, notes)
    with reading(path, f"image {name}"):
        return sheet.record(image.attrib["name"], image.get("width"), image.get("height"), split=image.get("subset"))


def _read_shape(shape: Element, sheet: Sheet, notes: set[str]) -> None:
    values = shape.attrib
    attributes = {one.attrib["name"]: from_text(one.text) for one in shape.findall("attribute") if one.text}
    if values.get("occluded") == "1":
        attributes["occluded"] = True
    group, turn = int(values.get("group_id") or 0) or None, float(values.get("rotation") or 0)
    xy = coordinates(filter(None, values.get("points", "").replace(";", ",").split(",")))
    if values.get("z_order", "0") != "0":
        notes.add("CVAT's stacking order (z_order) was left out: objects that overlap each keep all their pixels.")
    if turn or shape.tag == "ellipse":
        notes.add(CURVES)
    part: Shape
    match shape.tag:
        case "tag":
            sheet.tags[values["label"]] = attributes.pop(_VALUE, None) or attributes or True
            return
        case "polygon":
            return sheet.outline(values["label"], xy, attributes=attributes, group=group)
        case "polyline" | "points":
            return sheet.stroke(values["label"], xy, shape.tag == "polyline", attributes)
        case "box":
            part = box = box_around(coordinates(values[key] for key in ("xtl", "ytl", "xbr", "ybr")))
            if turn:
                part = rotated(ring(box), (box.left + box.right) / 2, (box.top + box.bottom) / 2, turn)
        case "ellipse":
            x, y, across, down = coordinates(values[key] for key in ("cx", "cy", "rx", "ry"))
            part = ellipse(x, y, across, down, turn)
        case "mask":
            runs, width, height = (
                list(map(int, values["rle"].split(","))),
                side(values["width"]),
                side(values["height"]),
            )
            short = sum(runs) == (width + 1) * (height + 1)  # as exports of early 2023 are
            left, top = map(round, coordinates((values["left"], values["top"])))
            part = from_rows(runs, width + short, height + short, left, top)
        case _:
            notes.add(f"CVAT's {shape.tag} shapes cannot be read, and were left out.")
            return
    sheet.add(values["label"], part, attributes=attributes, group=group)


def write(records: Iterable[Record], classes: Sequence[str], _notes: list[str]) -> Files:
    root = Element("annotations")
    node(root, "version", "1.1")
    meta = node(root, "meta")
    declared: dict[str, dict[str, None]] = defaultdict(dict, {name: {} for name in classes})
    tags, subsets = {REVIEWED: None, SKIP: None}, dict[str, None]()

    def add(image: Element, kind: str, label: str, attributes: Attributes, **values: Any) -> None:
        own = dict(attributes)
        if kind != "tag":
            occluded = own.get("occluded") is True and own.pop("occluded")
            values |= {"occluded": int(occluded), "z_order": 0}
        shape = node(image, kind, label=label, source="file", **values)
        declared[label] |= dict.fromkeys(own)
        for name, value in own.items():
            node(shape, "attribute", value, name=name)

    for count, record in enumerate(records):
        labels, subset = record.labels, {"subset": record.split} if record.split else {}
        image = node(root, "image", id=count, name=record.image, **subset, width=labels.width, height=labels.height)
        subsets[record.split or "default"] = None
        for group, one in enumerate(labels.objects, 1):
            for kind, values in map(_geometry, one.parts):
                add(
                    image, kind, one.label, marked(one), **values, **({"group_id": group} if len(one.parts) > 1 else {})
                )
        for stroke in labels.strokes:
            add(
                image,
                "polyline" if stroke.joined else "points",
                stroke.label,
                stroke.attributes,
                points=_points(stroke.xy),
            )
        for name, value in ticked(record).items():
            tags[name] = None
            add(image, "tag", name, value if isinstance(value, dict) else {} if value is True else {_VALUE: value})

    specification = label_specification(
        {**dict.fromkeys(declared, ()), **dict.fromkeys(tags, ()), **declared}, tags.keys() - classes
    )
    task = nodes(meta, "task", name="fieldpick", size=len(root) - 2, mode="annotation")
    if subsets.keys() - {"default"}:
        task.tag = "project"
        node(task, "subsets", "\n".join(subsets))
        tasks = node(task, "tasks")
        for name in subsets:
            nodes(tasks, "task", name=name, subset=name)
    listing = node(task, "labels")
    for label in specification:
        attributes = node(
            nodes(listing, "label", **{key: label[key] for key in ("name", "color", "type")}), "attributes"
        )
        for attribute in label["attributes"]:
            nodes(attributes, "attribute", **{**attribute, "mutable": "False", "values": ""})
    yield "annotations.xml", xml_text(root)
    yield "labels.json", json.dumps(specification, indent=1)


def label_specification(attributes: dict[str, Iterable[str]], tags: set[str]) -> list[dict[str, Any]]:
    """The labels as CVAT's "Raw" editor and its API take them."""
    text = {"mutable": False, "input_type": "text", "default_value": "", "values": [""]}
    return [
        {
            "name": name,
            "color": class_hex(index),
            "type": "tag" if name in tags else "any",
            "attributes": [{"name": as_text(key), **text} for key in keys],
        }
        for index, (name, keys) in enumerate(attributes.items())
    ]


def _points(xy: tuple[float, ...]) -> str:
    return ";".join(f"{number(x)},{number(y)}" for x, y in points(xy))


def _geometry(part: Shape) -> tuple[str, dict[str, Any]]:
    match part:
        case Polygon(xy):
            return "polygon", {"points": _points(xy)}
        case Box(left, top, right, bottom):
            return "box", {"xtl": number(left), "ytl": number(top), "xbr": number(right), "ybr": number(bottom)}
        case Bitmap(left, top, width, height):
            rle = ", ".join(map(str, row_runs(Cutout(0, 0, bitmap_pixels(part)), width, height)))
            return "mask", {"rle": rle, "left": left, "top": top, "width": width, "height": height}


FORMAT = Format(
    ".xml",
    recognises,
    read,
    write,
    Holds.ALL,
    place=lambda record: f"images/{record.under_split}",
    tool=Tool(
        'make a CVAT task from {folder}/images and labels.json, upload annotations.xml as "CVAT 1.1", '
        "and put its export back in that folder",
        'give it the tag "reviewed"',
    ),
)
