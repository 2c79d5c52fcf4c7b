"""CVAT's API spells the shapes of its XML as JSON, with ids for names. `formats.cvat` reads and writes them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring

from fieldpick.formats import Record, cvat
from fieldpick.formats.parsing import node

type Json = dict[str, Any]

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def written(records: Sequence[Record], classes: Sequence[str]) -> tuple[list[Json], list[Element]]:
    """The labels that a task needs, and each record's <image>."""
    files = dict(cvat.write(records, classes, []))
    return json.loads(files["labels.json"]), fromstring(files["annotations.xml"]).findall("image")


def to_api(images: Mapping[int, Element], labels: Sequence[Json]) -> Json:
    """`images` are by frame number, and `labels` as the server lists them."""
    by_name = {label["name"]: label for label in labels}
    content: Json = {"shapes": [], "tags": []}
    for frame, image in images.items():
        for shape in image:
            label = by_name[shape.attrib["label"]]
            ids = {one["name"]: one["id"] for one in label["attributes"]}
            attributes = [{"spec_id": ids[one.attrib["name"]], "value": one.text or ""} for one in shape]
            entry = {"frame": frame, "label_id": label["id"], "source": "auto", "attributes": attributes}
            if shape.tag == "tag":
                content["tags"].append(entry)
            else:
                kind, group = "rectangle" if shape.tag == "box" else shape.tag, int(shape.get("group_id", 0))
                entry |= {"type": kind, "points": _points(shape), "occluded": shape.get("occluded") == "1"}
                content["shapes"].append(entry | {"group": group})
    return content


def _points(shape: Element) -> list[float]:
    values = shape.attrib
    if shape.tag == "box":
        return [float(values[key]) for key in _CORNERS]
    if shape.tag == "mask":  # its runs, then its first and last pixel
        left, top, width, height = (float(values[key]) for key in ("left", "top", "width", "height"))
        return [*map(float, values["rle"].split(",")), left, top, left + width - 1, top + height - 1]
    return [float(value) for value in values["points"].replace(";", ",").split(",")]


def marks(annotations: Json) -> Iterator[Json]:
    """Every tag and shape. Of a track, the shapes that a person placed: the images are no sequence."""
    yield from ({**tag, "type": "tag"} for tag in annotations["tags"])
    yield from annotations["shapes"]
    for track in annotations["tracks"]:
        for shape in (shape for shape in track["shapes"] if not shape["outside"]):
            yield {**track, **shape, "attributes": [*track["attributes"], *shape["attributes"]]}


def from_api(title: str, frame: Json, own: Sequence[Json], labels: Sequence[Json], notes: set[str]) -> Record:
    names = {label["id"]: label["name"] for label in labels}
    keys = {one["id"]: one["name"] for label in labels for one in label["attributes"]}
    image = node(Element("annotations"), "image", name=frame["name"], width=frame["width"], height=frame["height"])
    for mark in own:
        shape = node(
            image,
            "box" if mark["type"] == "rectangle" else mark["type"],
            label=names[mark["label_id"]],
            occluded=int(mark.get("occluded", False)),
            group_id=mark.get("group") or 0,
            rotation=mark.get("rotation") or 0,
            **_geometry(mark["type"], mark.get("points") or []),
        )
        for one in mark["attributes"]:
            node(shape, "attribute", one["value"], name=keys[one["spec_id"]])
    return cvat.read_image(Path(title), image, notes)


def _geometry(kind: str, points: list[float]) -> Json:
    match kind:
        case "rectangle":
            return dict(zip(_CORNERS, points, strict=True))
        case "ellipse":  # its centre, then the top right corner of its box
            x, y, right, top = points
            return {"cx": x, "cy": y, "rx": right - x, "ry": y - top}
        case "mask":
            *runs, left, top, right, bottom = map(round, points)
            size = {"width": right - left + 1, "height": bottom - top + 1}
            return {"rle": ",".join(map(str, runs)), "left": left, "top": top, **size}
    return {"points": ",".join(map(str, points))}
