"""Label Studio: a JSON list of tasks, in percent of each image's size."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree.ElementTree import Element, indent, tostring

from fieldpick.errors import InputError
from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool, brush
from fieldpick.formats.fields import certainty, coordinates, ellipse, paired, reading, rotated, side, sized_box
from fieldpick.formats.marks import CONFIDENCE, CURVES, Sheet, as_text, from_text, marked
from fieldpick.formats.parsing import node
from fieldpick.images.drawing import class_hex
from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Polygon, points
from fieldpick.labels.raster import rasterise, ring

ORIGIN = "fieldpick"  # our key in a task's data
MODEL_VERSION = "fieldpick"
_CONTROLS = {"polygon": "PolygonLabels", "rectangle": "RectangleLabels", "brush": "BrushLabels"}
_UPLOAD_PREFIX = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+$)")
_LOCAL_FILES = "/data/local-files/?d="

type Result = dict[str, Any]


def _tasks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content]


def recognises(path: Path, content: Any, _around: Surroundings) -> bool:
    first = next(iter(_tasks(content)), None)
    if isinstance(first, dict) and {"annotation_id", "annotator"} <= first.keys():
        raise InputError(f"{path}: this is Label Studio's JSON-MIN, which drops things. Export as JSON.")
    if not isinstance(first, dict) or not isinstance(first.get("data"), dict):
        return False
    return "image" in first["data"] or bool({"annotations", "completions", "predictions"} & first.keys())


def read(path: Path, content: Any, _around: Surroundings) -> Reading:
    records, notes = [], set[str]()
    for count, task in enumerate(_tasks(content), 1):
        with reading(path, f"task {count}"):
            records.append(read_task(task, notes))
    return Reading(records, False, notes=sorted(notes))


def read_task(task: dict[str, Any], notes: set[str]) -> Record:
    """The submitted annotation that counts or, with none, the latest prediction."""
    every = task.get("annotations") or task.get("completions") or []
    submitted = [one for one in every if not one.get("was_cancelled")]
    if len(submitted) > 1:
        notes.add(
            "Of a task's several annotations, the ground truth counts, or else the latest. The rest were left out."
        )
    if submitted:
        chosen = max(
            reversed(submitted), key=lambda one: (bool(one.get("ground_truth")), str(one.get("updated_at") or ""))
        )
    else:
        chosen = next((one for one in reversed(task.get("predictions") or []) if isinstance(one, dict)), {})
    regions: dict[Any, list[Result]] = defaultdict(list)
    for count, result in enumerate(chosen.get("result") or []):
        regions[result.get("id", count)] += [result] if "value" in result else []
    sizes = [
        (one["original_width"], one["original_height"]) for one in chain(*regions.values()) if one.get("original_width")
    ]
    size = next(iter(sizes), (task["data"].get("width"), task["data"].get("height")))
    sheet, (width, height) = Sheet(), map(side, size)
    for results in regions.values():
        score = next((one["score"] for one in (*results, chosen) if one.get("score") is not None), 1.0)
        _read_region(results, sheet, (width or 1, height or 1), None if submitted else certainty(score), notes)
    origin = task["data"].get(ORIGIN)
    ticks: dict[str, Any] = {"reviewed": bool(submitted), "skipped": bool(every and not submitted)}
    return sheet.record(image_of(task["data"]), width, height, origin=origin and str(origin), relative=True, **ticks)


def image_of(data: dict[str, Any]) -> str:
    address = urlsplit(data.get("image") or next((one for one in data.values() if isinstance(one, str)), ""))
    local = parse_qs(address.query).get("d")
    if not (local or address.path):
        raise ValueError("its data names no image")
    return (
        local[0]
        if local
        else _UPLOAD_PREFIX.sub("", unquote(address.path))
        if "/upload/" in address.path
        else unquote(address.path)
    )


def _read_region(
    results: list[Result], sheet: Sheet, size: tuple[int, int], score: float | None, notes: set[str]
) -> None:
    value = {key: one for result in results for key, one in result["value"].items()}
    label = next((names[0] for key, names in value.items() if key.endswith("labels") and names), None)
    answers = {
        one.get("from_name", key): one["value"][key]
        for one in results
        for key in ("choices", "text", "number", "rating")
        if key in one["value"]
    }
    attributes = {key: ", ".join(map(str, one)) if isinstance(one, list) else one for key, one in answers.items()}
    for line in (line for one in results for line in (one.get("meta") or {}).get("text") or ()):
        key, is_pair, text = line.partition(" = ")
        attributes |= {key: from_text(text)} if is_pair else {"description": line}
    if not value.keys() & {"rle", "points", "x"}:
        sheet.tags |= attributes
        return
    if label is None:
        label = "object"
        notes.add('Regions with no label were given the class "object".')

    def pixel(percent: Any, axis: int) -> float:
        return round(float(percent) * size[axis % 2] / 100, 7)  # or 17.5 returns as 17.4999..., and fills other pixels

    def pixels(*keys: str) -> tuple[float, ...]:
        return coordinates(pixel(value[key], axis) for axis, key in enumerate(keys))

    known: dict[str, Any] = {"attributes": attributes, "score": score}
    turn = float(value.get("rotation") or 0)
    if turn or "radiusX" in value:
        notes.add(CURVES)
    if "rle" in value:
        sheet.add(label, brush.decode(value["rle"], *size), **known)
    elif "points" in value:
        sheet.outline(label, paired((pixel(x, 0), pixel(y, 1)) for x, y in value["points"]), **known)
    elif "radiusX" in value:
        x, y, across, down = pixels("x", "y", "radiusX", "radiusY")
        sheet.add(label, ellipse(x, y, across, down, turn), **known)
    elif "height" in value:
        box = sized_box(pixels("x", "y", "width", "height"))
        sheet.add(label, rotated(ring(box), box.left, box.top, turn) if turn else box, **known)
    else:
        sheet.stroke(label, pixels("x", "y"), False, attributes)


def write(records: Iterable[Record], classes: Sequence[str], notes: list[str]) -> Files:
    tasks, names = [], dict.fromkeys(classes)
    for record in records:
        names |= dict.fromkeys(one.label for one in record.labels.objects)
        tasks.append(task_of(record, _LOCAL_FILES + quote(f"images/{record.under_split}")))
    yield "tasks.json", json.dumps(tasks)
    yield "label_config.xml", label_config(list(names))


def task_of(record: Record, image: str) -> dict[str, Any]:
    """A person's labels are an annotation. Anything else is a prediction, which Label Studio offers as pre-labels."""
    labels = record.labels
    size = {} if record.relative else {"width": labels.width, "height": labels.height}
    original = {f"original_{key}": value for key, value in size.items()}
    results = [{"id": f"r{count}", **original, **_result(one, labels)} for count, one in enumerate(labels.objects, 1)]
    task: dict[str, Any] = {"data": {"image": image, **size, **({ORIGIN: record.origin} if record.origin else {})}}
    scores = [one.score for one in labels.objects if one.score is not None]
    if record.skipped or not (record.predicted or record.reviewed is False):
        task["annotations"] = [{"result": results, "was_cancelled": record.skipped}]
    elif results:
        task["predictions"] = [{"model_version": MODEL_VERSION, "score": min(scores, default=1), "result": results}]
    return task


def _result(one: Annotation, labels: ImageLabels) -> Result:
    def percent(x: float, y: float) -> list[float]:
        # In this order the far edge is exactly 100. Label Studio refuses a prediction that goes past it.
        return [x / labels.width * 100, y / labels.height * 100]

    value: dict[str, Any]
    match one.parts[0]:
        case Polygon(xy):
            kind, value = "polygon", {"points": [percent(x, y) for x, y in points(xy)], "closed": True}
        case Box(left, top, right, bottom):
            (x, y), (across, down) = percent(left, top), percent(right - left, bottom - top)
            kind, value = "rectangle", {"x": x, "y": y, "width": across, "height": down, "rotation": 0}
        case Bitmap():
            mask = rasterise(one.parts, labels.width, labels.height)
            kind, value = "brush", {"format": "rle", "rle": brush.encode(mask, labels.width, labels.height)}
    lines = [f"{key} = {as_text(text)}" for key, text in marked(replace(one, score=None)).items() if key != CONFIDENCE]
    return {
        "type": f"{kind}labels",
        "from_name": kind,
        "to_name": "image",
        "image_rotation": 0,
        "value": {**value, f"{kind}labels": [one.label]},
        **({} if one.score is None else {"score": one.score}),
        **({"meta": {"text": lines}} if lines else {}),
    }


def label_config(classes: Sequence[str]) -> str:
    view = Element("View")
    node(view, "Image", name="image", value="$image", zoom=True)
    for kind, control in _CONTROLS.items():
        node(view, "Header", value=kind.title(), size=5)
        labels = node(view, control, name=kind, toName="image")
        for index, name in enumerate(classes or ["object"]):
            node(labels, "Label", value=name, background=class_hex(index))
    indent(view)
    return tostring(view, "unicode")


FORMAT = Format(
    ".json",
    recognises,
    read,
    write,
    Holds.ALL & ~(Holds.PARTS | Holds.TAGS | Holds.STROKES) | Holds.REVIEW,
    place=lambda record: f"images/{record.under_split}",
    tool=Tool(
        "make a Label Studio project from {folder}/label_config.xml, serve that folder as local files, "
        "import tasks.json, and put the JSON export back in the folder",
        "submit it",
    ),
    relative=True,
    needs_size=True,
)
