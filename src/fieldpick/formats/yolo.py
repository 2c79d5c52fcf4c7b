"""YOLO: one text file for each image, of boxes or of polygons, in shares of the image's size."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import cycle
from operator import mul, truediv
from pathlib import Path, PurePosixPath

import yaml

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings
from fieldpick.formats.fields import MALFORMED, certainty, malformed
from fieldpick.formats.surroundings import Table, is_table
from fieldpick.labels import NONE, Annotation, Bitmap, Box, ImageLabels, Polygon, bounds
from fieldpick.labels.raster import rasterise, ring
from fieldpick.labels.tracing import bridged, trace

_NOT_SHARES = "its coordinates must be shares of the image's size, from 0 to 1"
_ROW = re.compile(r"\d+(\.0*)?([\s,;]+[-+]?[\d.,]+(e[-+]?\d+)?){4}", re.IGNORECASE)


def recognises(path: Path, lines: list[str], around: Surroundings) -> bool:
    if is_table(path) or "ImageSets" in path.parts[-3:]:
        return False
    table, among_labels = around.table(path), "labels" in map(str.lower, path.parts[-3:-1])
    if among_labels and table and lines and lines[0][:1].isdigit():
        return True
    rows = [row for line in lines[:20] if (row := line.strip())]
    if not rows:  # an empty image, but only where YOLO labels are to be expected
        return among_labels or bool(table and path.stem.lower() not in ("train", "val", "valid", "test"))
    looks_like = [match[0] for row in rows if (match := _ROW.match(row))]
    # With neither sign, a log of readings must not be taken for labels.
    return bool(looks_like) and bool(
        table or among_labels or all(re.fullmatch(r"\d+(\s+[01](\.\d*)?){4}", row) for row in looks_like)
    )


def read(path: Path, lines: list[str], around: Surroundings) -> Reading:
    table, size, objects = around.table(path), around.size_of(path), []
    (width, height), posed = map(float, size or (1, 1)), bool(table and table.keypoints)
    names = table.by_text if table else {}
    try:
        for count, words in enumerate(map(str.split, lines), 1):  # noqa: B007 (it names the line below)
            if not (words and (name := names.get(words[0]) or _class(words[0], table))):
                continue
            score = certainty(words.pop()) if not (len(words) & 1 or posed) else None
            if len(words) == 5 or (posed and len(words) > 5):
                x, y, across, down = float(words[1]), float(words[2]), float(words[3]), float(words[4])
                if not (-0.5 <= x <= 1.5 and -0.5 <= y <= 1.5 and 0.0 <= across <= 1.5 and 0.0 <= down <= 1.5):
                    raise ValueError(_NOT_SHARES)
                x, y, across, down = x * width, y * height, across * width * 0.5, down * height * 0.5
                objects.append(
                    Annotation(name, (Box(x - across, y - down, x + across, y + down),), score, False, NONE, NONE)
                )
            else:
                objects.append(Annotation(name, (_polygon(words[1:], width, height),), score, False, NONE, NONE))
    except MALFORMED as error:
        cause = (
            ValueError("a row must be numbers with decimal points and spaces between them")
            if "float" in str(error)
            else error
        )
        raise malformed(path, f"line {count}", cause) from error
    notes = (
        [] if table else ["No data.yaml, classes.txt or obj.names was found, so YOLO's numbers are the class names."]
    )
    notes += ["YOLO keypoints were left out; their boxes were read."] * posed
    record = Record(f"{path.stem}.jpg", ImageLabels(*size or (0, 0), tuple(objects)), relative=True)
    return Reading([record], True, list(names.values()), notes)


def _class(word: str, table: Table | None) -> str | None:
    """Of a row that does not start with a plain number from the table; None for a comment."""
    if word[0] == "#":
        return None
    if not (match := re.fullmatch(r"(\d+)(\.0*)?", word)):
        raise ValueError("a row must start with a class number")
    if table and str(int(match[1])) not in table.by_text:
        raise ValueError(f"{table.file} has no class {word}")
    return table.names[int(match[1])] if table else str(int(match[1]))


def _polygon(words: list[str], width: float, height: float) -> Polygon:
    values = [*map(float, words)]
    if len(values) < 6:
        raise ValueError("a row needs a class number, then a box's 4 numbers or a polygon's 6 or more")
    if not (min(values) >= -0.5 and max(values) <= 1.5 and math.isfinite(sum(values))):
        raise ValueError(_NOT_SHARES)
    return Polygon(tuple(map(mul, values, cycle((width, height)))))


def write(records: Iterable[Record], classes: Sequence[str], notes: list[str]) -> Files:
    records, ids = list(records), {name: index for index, name in enumerate(classes)}
    boxes = [isinstance(one.parts[0], Box) for record in records for one in record.labels.objects]
    geometry = _box if all(boxes) else _outline
    if any(boxes) and not all(boxes):
        notes.append(
            f"{sum(boxes):,} objects have only a box. YOLO takes one kind of row, so they became rectangular polygons."
        )
    for record in records:
        rows, labels, predicted = [], record.labels, record.predicted
        for one in labels.objects:
            values = geometry(one, labels)
            shares = [
                *map(truediv, values, cycle((labels.width, labels.height))),
                *[one.score] * (predicted and one.score is not None),
            ]
            if values:
                rows.append(
                    " ".join([str(ids.setdefault(one.label, len(ids))), *(f"{share:.7g}" for share in shares)]) + "\n"
                )
        if outside := len(labels.objects) - len(rows):
            notes.append(f"{record.image}: {outside:,} objects lie outside the image and were left out.")
        yield str(PurePosixPath("labels", record.under_split).with_suffix(".txt")), "".join(rows)
    splits = {record.split for record in records}
    folders: dict[str, str] = {split: f"images/{split}" for split in ("train", "val", "test") if split in splits} or {
        "train": "images"
    }
    if "val" not in folders:
        notes.append("There is no val split. Ultralytics needs one: name it in data.yaml before you train.")
    yield "data.yaml", yaml.safe_dump({**folders, "names": dict(enumerate(ids))}, sort_keys=False, allow_unicode=True)


def _box(one: Annotation, labels: ImageLabels) -> tuple[float, ...]:
    box = bounds(*one.parts)
    left, top, right, bottom = (
        max(box.left, 0),
        max(box.top, 0),
        min(box.right, labels.width),
        min(box.bottom, labels.height),
    )
    return (
        ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top) if right >= left and bottom >= top else ()
    )


def _outline(one: Annotation, labels: ImageLabels) -> tuple[float, ...]:
    """Ultralytics drops an image with a point outside it, so such an outline is cut at the edge."""
    (part,), box = one.parts, bounds(*one.parts)
    assert not isinstance(part, Bitmap)
    if box.left >= 0 <= box.top and box.right <= labels.width and box.bottom <= labels.height:
        return ring(part)
    rings = [ring for piece in trace(rasterise(one.parts, labels.width, labels.height)) for ring in piece]
    return bridged(rings).xy if rings else ()


def place(record: Record) -> str:
    return f"images/{record.under_split}"


FORMAT = Format(".txt", recognises, read, write, Holds.POLYGONS | Holds.SCORES, place, relative=True, needs_size=True)
BOXES = Format(".txt", recognises, read, write, Holds.SCORES, place, relative=True, needs_size=True)
