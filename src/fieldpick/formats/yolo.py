"""YOLO: one text file for each image, of boxes or of polygons, in shares of the image's size."""

import re
from collections.abc import Iterable, Sequence
from itertools import cycle
from operator import truediv
from pathlib import Path, PurePosixPath

import yaml

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings
from fieldpick.formats.fields import MALFORMED, certainty, class_name, malformed
from fieldpick.formats.surroundings import Table, is_table
from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Polygon, Shape, bounds
from fieldpick.labels.raster import rasterise, ring
from fieldpick.labels.tracing import bridged, trace

_ROW = re.compile(r"\d+(\.0*)?([\s,;]+[-+]?[\d.,]+(e[-+]?\d+)?){4}", re.IGNORECASE)


def recognises(path: Path, lines: list[str], around: Surroundings) -> bool:
    if is_table(path) or "ImageSets" in path.parts[-3:]:
        return False
    rows = [row for line in lines[:20] if (row := line.strip())]
    table, among_labels = around.table(path.parent), "labels" in (part.lower() for part in path.parts[-3:-1])
    if not rows:  # an empty image, but only where YOLO labels are to be expected
        return among_labels or bool(table and path.stem.lower() not in ("train", "val", "valid", "test"))
    looks_like = [match[0] for row in rows if (match := _ROW.match(row))]
    if among_labels and table:
        return bool(looks_like) or rows[0][0].isdigit()
    # With neither sign, a log of readings must not be taken for labels.
    return bool(looks_like) and bool(
        table or among_labels or all(re.fullmatch(r"\d+(\s+[01](\.\d*)?){4}", row) for row in looks_like)
    )


def read(path: Path, lines: list[str], around: Surroundings) -> Reading:
    table, objects = around.table(path.parent), []
    size = around.size_of(path)
    for count, line in enumerate(lines, 1):
        if (words := line.split()) and words[0][0] != "#":
            try:
                objects.append(_annotation(words, table, size or (1, 1)))
            except MALFORMED as error:
                raise malformed(path, f"line {count}", error) from error
    notes = (
        [] if table else ["No data.yaml, classes.txt or obj.names was found, so YOLO's numbers are the class names."]
    )
    notes += ["YOLO keypoints were left out; their boxes were read."] * bool(table and table.keypoints)
    record = Record(f"{path.stem}.jpg", ImageLabels(*size or (0, 0), tuple(objects)), relative=True)
    return Reading([record], True, list(table.names.values()) if table else (), notes)


def _annotation(words: list[str], table: Table | None, size: tuple[int, int]) -> Annotation:
    try:
        index, *values = map(float, words[:5] if table and table.keypoints else words)
    except ValueError:
        raise ValueError("a row must be numbers with decimal points and spaces between them") from None
    score = certainty(values.pop()) if len(values) % 2 else None
    if len(values) < 4 or not index.is_integer() or index < 0:
        raise ValueError("a row needs a class number, then a box's 4 numbers or a polygon's 6 or more")
    if not -0.5 <= min(values) <= max(values) <= 1.5 or (total := sum(values)) != total:
        raise ValueError("its coordinates must be shares of the image's size, from 0 to 1")
    if table and index not in table.names:
        raise ValueError(f"{table.file} has no class {index:.0f}")
    width, height = size
    part: Shape
    if len(values) == 4:
        x, y, across, down = (
            values[0] * width,
            values[1] * height,
            abs(values[2]) * width / 2,
            abs(values[3]) * height / 2,
        )
        part = Box(x - across, y - down, x + across, y + down)
    else:
        values[0::2], values[1::2] = [x * width for x in values[0::2]], [y * height for y in values[1::2]]
        part = Polygon(tuple(values))
    return Annotation(class_name(table.names[int(index)] if table else int(index)), (part,), score)


def write(records: Iterable[Record], classes: Sequence[str], notes: list[str]) -> Files:
    records, ids = list(records), {name: index for index, name in enumerate(classes)}
    boxes = [isinstance(one.parts[0], Box) for record in records for one in record.labels.objects]
    if any(boxes) and not all(boxes):
        notes.append(
            f"{sum(boxes):,} objects have only a box. YOLO takes one kind of row, so they became rectangular polygons."
        )
    for record in records:
        rows, labels = [], record.labels
        for one in labels.objects:
            values = _box(one, labels) if all(boxes) else _outline(one, labels)
            shares = [
                *map(truediv, values, cycle((labels.width, labels.height))),
                *[one.score] * (record.predicted and one.score is not None),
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
