"""COCO: one JSON file for a set of images."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pycocotools import mask as coco_mask

from fieldpick.formats import Reading, Record
from fieldpick.formats.fields import certainty, class_name, coordinates, others, reading, side
from fieldpick.labels import IGNORE_LABEL, Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, bounds
from fieldpick.labels.raster import from_runs, image_rle, ring, to_bitmap, unpack_runs

_NAME = "coco"
_IMAGE_KEYS = {"id", "file_name", "width", "height", "license", "reviewed"}
_OBJECT_KEYS = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "score"}


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and bool({"annotations", "categories"} & content.keys())


def read(path: Path, content: dict[str, Any]) -> Reading:
    with reading(path, "categories"):
        names = {str(one["id"]): class_name(one["name"]) for one in content["categories"]}
        parents = {one.get("supercategory") for one in content["categories"]}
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
        from_cvat = any("occluded" in (one.get("attributes") or ()) for one in entries)
    objects, notes = defaultdict(list), set()
    for number, entry in enumerate(entries, 1):
        with reading(path, f"annotation {number}"):
            image, category = str(entry["image_id"]), str(entry["category_id"])
            if image not in images or category not in names:
                raise ValueError(f"there is no {f'image {image}' if image not in images else f'category {category}'}")
            dummies.discard(category)
            parts, crowd = _parts(entry, images[image]), bool(int(entry.get("iscrowd") or 0))
            if crowd:
                notes.add(
                    "In a file from CVAT, iscrowd marks a single brush mask, and was read so."
                    if from_cvat
                    else "A crowd (iscrowd) is neither trained on nor counted as a mistake."
                )
            if not parts:
                notes.add("An annotation with neither a box nor an outline was left out.")
                continue
            own = others(entry, _OBJECT_KEYS)
            extra = {_NAME: own} if own else {}
            objects[image].append(
                Annotation(
                    names[category],
                    parts,
                    certainty(entry.get("score")),
                    (crowd and not from_cvat) or names[category] == IGNORE_LABEL,
                    extra,
                )
            )
    records = []
    for key, image in images.items():
        with reading(path, f"image {key}"):
            own = others(image, _IMAGE_KEYS)
            size = side(image.get("width")), side(image.get("height"))
            labels = ImageLabels(*size, tuple(objects[key]), extra={_NAME: own} if own else {})
            records.append(Record(image["file_name"].replace("\\", "/"), labels, image.get("reviewed")))
    return Reading(records, False, [name for key, name in names.items() if key not in dummies], sorted(notes))


def _parts(entry: dict[str, Any], image: dict[str, Any]) -> tuple[Shape, ...]:
    segmentation = entry.get("segmentation") or []
    if isinstance(segmentation, dict):
        (height, width), counts = map(side, segmentation["size"]), segmentation["counts"]
        if (width, height) != (side(image.get("width")) or width, side(image.get("height")) or height):
            raise ValueError(f"its mask is {width} x {height}, which is not its image's size")
        return (to_bitmap(from_runs(unpack_runs(counts) if isinstance(counts, str) else counts, width, height)),)
    rings = [segmentation] if segmentation and not isinstance(segmentation[0], list) else segmentation
    if polygons := tuple(Polygon(coordinates(xy)) for xy in rings if len(xy) >= 6):
        return polygons
    if not entry.get("bbox"):
        return ()
    x, y, across, down = coordinates(entry["bbox"])
    return (Box(min(x, x + across), min(y, y + down), max(x, x + across), max(y, y + down)),)


def write(records: Iterable[Record], classes: Sequence[str], notes: list[str]) -> Iterator[tuple[str, str]]:
    ids = {name: number for number, name in enumerate(classes, 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, record in enumerate(records, 1):
        labels = record.labels
        size = {"width": labels.width, "height": labels.height}
        tick = {} if record.reviewed is None else {"reviewed": record.reviewed}
        images.append({**labels.extra.get(_NAME, {}), "id": number, "file_name": record.image, **size, **tick})
        if labels.strokes:
            notes.append("COCO cannot hold lines and points, so they were left out.")
        for one in labels.objects:
            place = {
                "id": len(annotations) + 1,
                "image_id": number,
                "category_id": ids.setdefault(one.label, len(ids) + 1),
            }
            score = {} if one.score is None else {"score": one.score}
            annotations.append({**one.extra.get(_NAME, {}), **place, **_geometry(one, labels), **score})
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in ids.items()]
    content = {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
    yield "annotations.json", json.dumps(content)


def _geometry(one: Annotation, labels: ImageLabels) -> dict[str, Any]:
    rle, box = image_rle(one.parts, labels.width, labels.height), bounds(*one.parts)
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
