"""PNG masks of indices, palette entries or colours: a class map for each image, and perhaps a map of its objects."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from PIL import Image

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, voc
from fieldpick.formats.fields import MALFORMED, class_name, reading
from fieldpick.formats.surroundings import Table
from fieldpick.images.photo import open_picture
from fieldpick.labels import IGNORE_LABEL, Annotation, ImageLabels
from fieldpick.labels.classmap import painted
from fieldpick.labels.raster import Cutout, to_bitmap

_CLASSES, _OBJECTS = "SegmentationClass", "SegmentationObject"
_MASK_FOLDER = re.compile(
    r"(^|[ _-])(masks?|labels?|lbls?|gt|ann|annot|annotations?|segs?|segmentation\w*)($|[ _-])|masks$", re.I
)
_MASK_ENDING = re.compile(r"[ _.-](mask|label|lbl|gt|annotation|seg)$", re.I)
_BACKGROUND = ("background", "_background_", "__background__")
_IGNORED, _VOC_IGNORED = 255, (224, 224, 192)
_MOST_VALUES = 256
_VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "
    "pottedplant sheep sofa train tvmonitor"
)


def named_as_mask(path: Path, around: Surroundings) -> bool:
    return bool(_MASK_ENDING.search(path.stem)) or any(map(_MASK_FOLDER.search, around.folders_of(path)[-2:]))


def recognises(path: Path, _content: None, around: Surroundings) -> bool:
    """A PNG that is named as masks are, and is no photograph."""
    if not (named_as_mask(path, around) or around.masks_anywhere):
        return False
    if _twin(path, _OBJECTS, _CLASSES):
        return True
    try:
        picture = open_picture(path, ("PNG",))
        levels = picture.getcolors(_MOST_VALUES) if picture.mode != "I;16" else np.unique(np.asarray(picture))
    except MALFORMED:
        return True  # so that reading it says what is wrong
    table = around.table(path)
    return levels is not None and len(levels) <= max(40, len(table.names) + 1 if table else 0)


def read(path: Path, _content: None, around: Surroundings) -> Reading:
    if _twin(path, _OBJECTS, _CLASSES):
        return Reading([], True)  # it is read with its class map
    table, notes, objects_file = around.table(path), list[str](), _twin(path, _CLASSES, _OBJECTS)
    if table is None and path.parent.name == _CLASSES and (path.parents[1] / "Annotations").is_dir():
        table = Table(path.parents[1], dict(enumerate(_VOC_CLASSES.split())))
        notes.append("No labelmap.txt was found, so the masks' numbers were read as Pascal VOC's classes.")
    with reading(path, "its pixels"):
        values, coloured = _values(path, table)
        regions = dict(_regions(values))
        binary = not coloured and regions.keys() <= {0, _IGNORED} and _is_black_and_white(path.parent, table)
        names = {value: _name(value, coloured, binary, table, notes) for value in regions}
        found = [(names[value], mask) for value, mask in regions.items() if names[value] not in _BACKGROUND]
        if objects_file:
            numbers, _ = _values(objects_file, None)
            if numbers.shape != values.shape:
                raise ValueError(f"{objects_file} has another size")
            found = [(name, one) for name, mask in found for one in _instances(mask, numbers, name == IGNORE_LABEL)]
        objects = tuple(
            Annotation(class_name(name), (to_bitmap(mask),), ignore=name == IGNORE_LABEL) for name, mask in found
        )
    labels = ImageLabels(values.shape[1], values.shape[0], objects, class_map=not objects_file)
    listed = [*table.names.values(), *table.colours.values()] if table and table.file.is_file() else []
    record = Record(f"{_MASK_ENDING.sub('', path.stem)}.jpg", labels, split=around.listed_split(path))
    return Reading([record], True, [name for name in dict.fromkeys(listed) if name not in _BACKGROUND], notes)


def _twin(path: Path, folder: str, other: str) -> Path | None:
    twin = path.parent.with_name(other) / path.name if path.parent.name == folder else None
    return twin if twin and twin.is_file() else None


def _values(path: Path, table: Table | None) -> tuple[np.ndarray, bool]:
    """A number for each pixel, and whether those are colours."""
    picture = open_picture(path, ("PNG",))
    if picture.mode in ("L", "1", "I", "I;16", "LA") or (picture.mode == "P" and not _is_paint(picture, table)):
        return np.asarray(picture.getchannel(0) if picture.mode == "LA" else picture).astype(np.int32), False
    packed = np.asarray(picture.convert("RGBX")).view("<i4")[..., 0] & 0xFFFFFF
    greys = not (table and table.colours) and ((packed & 255) * 0x010101 == packed).all()
    return (packed & 255, False) if greys else (packed, True)


def _is_black_and_white(folder: Path, table: Table | None) -> bool:
    """Whether 255 is the one class in this folder's masks, and not a region to ignore."""
    if table and (
        len(set(table.names.values()) - set(_BACKGROUND)) > 1 or (table.colours and (255,) * 3 not in table.colours)
    ):
        return False
    return _only_0_and_255(folder, folder.stat().st_mtime_ns)


@lru_cache(16)
def _only_0_and_255(folder: Path, _changed: int) -> bool:
    files = sorted(folder.glob("*.[pP][nN][gG]"))
    files = [file for file in files if _MASK_ENDING.search(file.stem)] or files
    with suppress(*MALFORMED):
        return all(np.isin(_values(file, None)[0], (0, _IGNORED)).all() for file in files[:: len(files) // 20 + 1])
    return True


def _is_paint(picture: Image.Image, table: Table | None) -> bool:
    """An editor or optimiser may give a colour mask a palette in any order."""
    if not table or not table.colours:
        return False
    return all(
        colour in table.colours or colour in ((0, 0, 0), _VOC_IGNORED)
        for _, colour in picture.convert("RGB").getcolors() or ()
    )


def _regions(values: np.ndarray, left: int = 0, top: int = 0) -> Iterator[tuple[int, Cutout]]:
    flat = values.ravel()
    for value in np.unique(flat[np.flatnonzero(np.diff(flat, prepend=-1))]).tolist():  # each run once
        pixels = values == value
        x, y, across, down = cv2.boundingRect(pixels.view(np.uint8))
        yield value, Cutout(left + x, top + y, pixels[y : y + down, x : x + across].copy())


def _instances(mask: Cutout, numbers: np.ndarray, whole: bool) -> list[Cutout]:
    if whole:
        return [mask]
    own = np.where(mask.pixels, Cutout(0, 0, numbers).within(*mask.edges) + 1, 0)
    return [cutout for number, cutout in _regions(own, mask.left, mask.top) if number]


def _name(value: int, coloured: bool, binary: bool, table: Table | None, notes: list[str]) -> str:
    if coloured:
        colour = value & 255, value >> 8 & 255, value >> 16
        known: dict[tuple[int, ...], str] = {(0, 0, 0): _BACKGROUND[0], _VOC_IGNORED: IGNORE_LABEL}
        known |= (table.colours or {_colour(index): name for index, name in table.names.items()}) if table else {}
        if colour in known:
            return known[colour]
        if table:
            raise ValueError(f"the colour {colour[0]},{colour[1]},{colour[2]} is not in {table.file}")
        notes.append("No labelmap.txt was found, so colours are the class names. Name them with --map.")
        return f"#{bytes(colour).hex()}"
    things = [name for name in table.names.values() if name not in _BACKGROUND] if table else []
    if binary:
        return (things[0] if things else "object") if value else _BACKGROUND[0]
    if table and len(table.names) == 1 == len(things) and value <= 1:
        return things[0] if value else _BACKGROUND[0]
    if table and value in table.names:
        return table.names[value]
    if value == _IGNORED:
        return IGNORE_LABEL
    if table:
        raise ValueError(f"{table.file} has no class {value}")
    notes.append(
        "No classes.txt or labelmap.txt was found, so the masks' numbers are the class names. Name them with --map."
    )
    return str(value) if value else _BACKGROUND[0]


def _colour(index: int) -> tuple[int, ...]:
    """Pascal VOC's palette, which deals an index's bits out to red, green and blue."""
    return tuple(sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(8)) for channel in range(3))


_PALETTE = np.array([_colour(index) for index in range(256)], np.uint8)


def write(records: Iterable[Record], classes: Sequence[str], notes: list[str], *, mode: str) -> Files:
    records, stems, hidden = list(records), defaultdict(list), 0
    # Class maps that name every pixel have no background, and keep their numbers.
    full = all(record.labels.class_map and painted(record.labels)[0].all() for record in records)
    used = (one.label for record in records for one in record.labels.targets)
    ids = {name: index for index, name in enumerate(dict.fromkeys([*_BACKGROUND[: not full], *classes, *used]))}
    if lost := sum(one.label in _BACKGROUND for record in records for one in record.labels.objects):
        notes.append(f"{lost:,} objects of the class background were lost: in a mask, that is where there is none.")
    if len(ids) > _IGNORED:
        notes.append(f"A mask has room for 254 classes. The last {len(ids) - _IGNORED:,} became regions to ignore.")
    for record in records:
        (numbers, covered), stem = painted(record.labels), PurePosixPath(record.image).stem
        kinds = np.array(
            [0, *(_IGNORED if one.ignore else min(ids[one.label], _IGNORED) for one in record.labels.objects)]
        )
        stems[record.split or "default"].append(stem)
        hidden += covered
        yield f"{_CLASSES}/{stem}.png", _png(kinds.astype(np.uint8)[numbers], mode)
        if not record.labels.class_map:
            few = len(kinds) <= _IGNORED
            instances = np.where(kinds == _IGNORED, _IGNORED * few, np.arange(len(kinds))).astype(
                np.uint8 if few else np.uint16
            )
            yield f"{_OBJECTS}/{stem}.png", _png(instances[numbers], mode if few else "index")
    if hidden:
        notes.append(f"{hidden:,} objects lost pixels to a smaller one on top: in a mask, a pixel has one owner.")
    yield from voc.image_sets("Segmentation", stems)
    yield "labelmap.txt", "".join(f"{name}:{','.join(map(str, _colour(index)))}::\n" for name, index in ids.items())


def _png(values: np.ndarray, mode: str) -> bytes:
    picture, content = Image.fromarray(_PALETTE[values] if mode == "colour" else values), io.BytesIO()
    if mode == "palette":
        picture.putpalette(_PALETTE.tobytes())
    picture.save(content, "PNG", compress_level=3)
    return content.getvalue()


def _format(mode: str) -> Format:
    holds = Holds.POLYGONS | Holds.MASKS | Holds.PARTS | Holds.IGNORED | Holds.CLASS_MAPS
    return Format(".png", recognises, read, partial(write, mode=mode), holds, voc.place, flat=True, needs_size=True)


FORMAT, INDEX, COLOUR = map(_format, ("palette", "index", "colour"))
