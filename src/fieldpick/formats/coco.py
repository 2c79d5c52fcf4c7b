"""COCO: one JSON file for a set of images. Also its results files."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings
from fieldpick.formats.fields import (
    MALFORMED,
    certainty,
    class_name,
    coordinates,
    image_name,
    malformed,
    others,
    reading,
    shallow,
    side,
    sized_box,
)
from fieldpick.formats.losses import canvas
from fieldpick.formats.parsing import parse
from fieldpick.labels import IGNORE_LABEL, NONE, Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, bounds
from fieldpick.labels.raster import image_rle, ring
from fieldpick.labels.runs import from_columns, unpack_runs
from fieldpick.labels.runs_in_bulk import from_strings

_NAME = "coco"
_IMAGE_KEYS = {
    "id",
    "file_name",
    "width",
    "height",
    "license",
    "reviewed",
    "skip",
    "tags",
    "date_captured",
}
_PLAIN_KEYS = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation"}
_OBJECT_KEYS = _PLAIN_KEYS | {"score", "attributes"}
_AT_ONCE = 500  # masks; their arrays should fit the processor's cache


def _is_set(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and bool({"annotations", "categories"} & content.keys())


def recognises(_path: Path, content: Any, _around: Surroundings) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return _is_set(content) or (isinstance(first, dict) and {"image_id", "category_id", "score"} <= first.keys())


def read(path: Path, content: Any, _around: Surroundings) -> Reading:
    notes: set[str] = set()
    if isinstance(content, list):
        with reading(path, "its results"):
            content = _with_names(path, content, notes)
    with reading(path, "categories"):
        names = {str(one["id"]): class_name(one["name"]) for one in content["categories"]}
        parents = {one.get("supercategory") for one in content["categories"]}
        # Roboflow's parent of all classes
        dummies = {
            str(one["id"])
            for one in content["categories"]
            if one.get("supercategory") == "none" and one["name"] in parents
        }
    with reading(path, "images"):
        images = {str(one["id"]): one for one in content["images"]}
        if len(images) < len(content["images"]):
            raise ValueError("two images have the same id")
    with reading(path, "annotations"):
        entries = list(content.get("annotations") or [])
        # CVAT sets the crowd flag on every brush mask and ellipse. Its own attributes give its files away.
        from_cvat = any("occluded" in (one["attributes"] or ()) for one in entries if "attributes" in one)
        from_cvat |= _all_lone_masks(entries) or _flags_every_mask(content)
    objects: dict[str, list[Annotation]] = {key: [] for key in images}
    # An id may be a number in one list and text in another.
    homes = {id: (image, objects[key]) for key, image in images.items() for id in (key, _as_number(key))}
    labels_by_id = {id: name for key, name in names.items() for id in (key, _as_number(key))}
    for number, (entry, bitmap) in enumerate(zip(entries, _bitmaps(entries), strict=True), 1):
        try:
            home, name = homes.get(entry["image_id"]), labels_by_id.get(entry["category_id"])
            if not (home and name):
                raise ValueError(
                    f"there is no category {entry['category_id']}" if home else f"there is no image {entry['image_id']}"
                )
            if one := _annotation(entry, name, home[0], bitmap, from_cvat, notes):
                home[1].append(one)
        except MALFORMED as error:
            raise malformed(path, f"annotation {number}", error) from error
    dummies -= {str(entry["category_id"]) for entry in entries} if dummies else set()
    records = []
    for key, image in images.items():
        with reading(path, f"image {key}"):
            own, tags = others(image, _IMAGE_KEYS), image.get("tags")
            labels = ImageLabels(
                side(image.get("width")),
                side(image.get("height")),
                tuple(objects[key]),
                tags=shallow(tags if isinstance(tags, dict) else dict.fromkeys(map(str, tags or ()), True)),
                extra={_NAME: own} if own else {},
            )
            records.append(
                Record(
                    image_name(image["file_name"]),
                    labels,
                    image.get("reviewed"),
                    bool(image.get("skip")),
                    split=path.stem,
                )
            )
    return Reading(records, False, [name for key, name in names.items() if key not in dummies], sorted(notes))


def _as_number(id: str) -> int | str:
    return int(id) if id.removeprefix("-").isdecimal() and len(id) < 40 else id


def _flags_every_mask(content: dict[str, Any]) -> bool:
    """supervision and datumaro do as CVAT does. What they write in fields that nobody fills gives them away."""
    licences = content.get("licenses")
    parents = {one.get("supercategory") for one in content["categories"]}
    return licences == [{"name": "", "id": 0, "url": ""}] or parents == {"common-objects"}


def _all_lone_masks(entries: list[Any]) -> bool:
    """Crowds alone would leave nothing to learn, so in such a file the flag only says "this is RLE"."""
    return all(one.get("iscrowd") and isinstance(one.get("segmentation"), dict) for one in entries)


def _with_names(path: Path, results: list[Any], notes: set[str]) -> dict[str, Any]:
    """A results list has only ids. The names are in its ground truth, if that lies beside it."""
    sizes = {
        one["image_id"]: one["segmentation"]["size"] if isinstance(one.get("segmentation"), dict) else (0, 0)
        for one in results
    }
    for other in sorted(path.parent.glob("*.json")):
        if other != path and _is_set(truth := parse(other)) and sizes.keys() <= {one["id"] for one in truth["images"]}:
            images = [{**one, "reviewed": False} for one in truth["images"] if one["id"] in sizes]
            return {"images": images, "categories": truth["categories"], "annotations": results}
    notes.add("COCO results name nothing, so ids stand for images and classes. Put their ground truth beside them.")
    return {
        "images": [{"id": id, "file_name": f"{id}.jpg", "width": w, "height": h} for id, (h, w) in sizes.items()],
        "categories": [{"id": id, "name": id} for id in sorted({one["category_id"] for one in results})],
        "annotations": results,
    }


def _bitmaps(entries: list[Any]) -> Iterator[Bitmap | None]:
    """For each entry its compressed mask, or None where `_parts` has to look."""
    for start in range(0, len(entries), _AT_ONCE):
        some, masks = entries[start : start + _AT_ONCE], {}
        for row, entry in enumerate(some):
            if (
                type(entry) is dict
                and type(rle := entry.get("segmentation")) is dict
                and type(counts := rle.get("counts")) is str
            ):
                masks[row] = counts, rle.get("size")
        found = dict(zip(masks, from_strings(*zip(*masks.values(), strict=True)), strict=True)) if masks else {}
        yield from map(found.get, range(len(some)))


def _annotation(
    entry: dict[str, Any], name: str, image: dict[str, Any], bitmap: Bitmap | None, from_cvat: bool, notes: set[str]
) -> Annotation | None:
    fits = bitmap and entry["segmentation"]["size"] == [image.get("height"), image.get("width")]
    parts, ignore = (bitmap,) if bitmap and fits else _parts(entry, image), name == IGNORE_LABEL
    if parts and entry.keys() <= _PLAIN_KEYS and entry.get("iscrowd", 0) == 0:
        return Annotation(name, parts, None, ignore, NONE, NONE)
    if not parts:
        notes.add("An annotation with neither a box nor an outline was left out.")
        return None
    attributes = shallow(dict(entry["attributes"])) if entry.get("attributes") else {}
    if attributes.pop("ignore", False):
        ignore = True
    elif int(entry.get("iscrowd") or 0) and from_cvat:
        notes.add("In a file from CVAT, datumaro or supervision, iscrowd marks a single mask, and was read so.")
    elif int(entry.get("iscrowd") or 0):
        ignore = True
        notes.add("A crowd (iscrowd) is neither trained on nor counted as a mistake.")
    own = others(entry, _OBJECT_KEYS)
    return Annotation(name, parts, certainty(entry.get("score")), ignore, attributes, {_NAME: own} if own else {})


def _parts(entry: dict[str, Any], image: dict[str, Any]) -> tuple[Shape, ...]:
    segmentation = entry.get("segmentation") or []
    if isinstance(segmentation, dict):
        (height, width), counts = map(side, segmentation["size"]), segmentation["counts"]
        if (width, height) != (side(image.get("width")) or width, side(image.get("height")) or height):
            raise ValueError(f"its mask is {width} x {height}, which is not its image's size")
        return (from_columns(unpack_runs(counts) if isinstance(counts, str) else counts, width, height),)
    if len(segmentation) == 1 and type(xy := segmentation[0]) is list and len(xy) >= 6:
        return (Polygon(coordinates(xy)),)
    rings = [segmentation] if segmentation and not isinstance(segmentation[0], list) else segmentation
    if polygons := [Polygon(coordinates(xy)) for xy in rings if len(xy) >= 6]:
        return tuple(polygons)
    return (sized_box(entry["bbox"]),) if entry.get("bbox") else ()


def write(records: Iterable[Record], classes: Sequence[str], _notes: list[str]) -> Files:
    ids = {name: number for number, name in enumerate(classes, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, record in enumerate(records, 1):
        labels = record.labels
        marks: dict[str, Any] = {
            "reviewed": record.reviewed,
            "skip": record.skipped or None,
            "tags": labels.tags or None,
        }
        image = {"id": number, "file_name": record.under_split, "width": labels.width, "height": labels.height}
        images.append({**labels.extra.get(_NAME, {}), **image, **_given(marks)})
        for one in labels.objects:
            place = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": ids.setdefault(one.label, len(ids) + 1),
            }
            attributes = {**one.attributes, **({"ignore": True} if one.ignore else {})}  # iscrowd has two meanings
            marks = {"score": one.score, "attributes": attributes or None}
            annotations.append({**one.extra.get(_NAME, {}), **place, **_geometry(one, labels), **_given(marks)})
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in ids.items()]
    content = {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
    yield "annotations.json", json.dumps(content)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _geometry(one: Annotation, labels: ImageLabels) -> dict[str, Any]:
    rle, box = image_rle(one.parts, *canvas(labels, *one.parts)), bounds(*one.parts)
    rings = [list(ring(part)) for part in one.parts if not isinstance(part, Bitmap)]
    segmentation: Any = rings
    if len(rings) < len(one.parts):
        segmentation = {"size": rle["size"], "counts": rle["counts"].decode()}
    elif len(rings) == 1 and isinstance(one.parts[0], Box):
        segmentation = []
    return {
        "bbox": [box.left, box.top, round(box.right - box.left, 6), round(box.bottom - box.top, 6)],
        "area": int(coco_mask.area(rle)),
        "segmentation": segmentation,
        "iscrowd": int(one.ignore),
    }


FORMAT = Format(".json", recognises, read, write, Holds.ALL & ~Holds.STROKES | Holds.REVIEW, extra=_NAME)
