"""Pascal VOC XML: boxes, one file for each image. Its masks are `formats.png`'s."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings, Tool
from fieldpick.formats.fields import box_around, coordinates, reading
from fieldpick.formats.marks import Sheet, from_text, is_yes, marked
from fieldpick.formats.parsing import node, nodes, number, xml_text
from fieldpick.labels import bounds

_SWITCHES = ("truncated", "difficult", "occluded")


def recognises(_path: Path, root: Element, _around: Surroundings) -> bool:
    return root.tag == "annotation"


def read(path: Path, root: Element, around: Surroundings, *, first_pixel: int = 1) -> Reading:
    if root.findtext("source/image") == root.findtext("source/annotation") == "Unknown":  # CVAT, which counts from 0
        first_pixel = 0
    sheet, notes = Sheet(), set()
    for count, one in enumerate(root.findall("object"), 1):
        with reading(path, f"object {count}"):
            corners = [one.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
            if None in corners:
                raise ValueError("its bndbox needs xmin, ymin, xmax and ymax")
            left, top, right, bottom = coordinates(corners)
            attributes = {key: True for key in _SWITCHES if is_yes(one.findtext(key))}
            attributes |= {action.tag: True for action in one.findall("actions/*") if is_yes(action.text)}
            texts = {key: one.findtext(key) for key in ("pose", "confidence", "score")}
            texts |= {pair.findtext("name", ""): pair.findtext("value") for pair in one.findall("attributes/attribute")}
            attributes |= {key: from_text(text) for key, text in texts.items() if text and text != "Unspecified"}
            # Many tools write 0 for an edge at the border, although VOC counts from 1.
            box = box_around((left - first_pixel * (left != 0), top - first_pixel * (top != 0), right, bottom))
            sheet.add(one.findtext("name"), box, attributes=attributes)
            if one.find("part") is not None:
                notes.add("The parts of VOC objects, such as heads, were left out.")
    with reading(path, "the image's entries"):
        record = sheet.record(
            (root.findtext("filename") or "").strip() or f"{path.stem}.jpg",
            root.findtext("size/width"),
            root.findtext("size/height"),
            reviewed=is_yes(root.get("verified")) or None,
            split=around.listed_split(path),
        )
    return Reading([record], True, notes=list(notes))


def write(records: Iterable[Record], classes: Sequence[str], _notes: list[str], *, first_pixel: int = 1) -> Files:
    stems = defaultdict(list)
    for record in records:
        root, stem = (
            Element("annotation", {"verified": "yes"} if record.reviewed else {}),
            PurePosixPath(record.image).stem,
        )
        node(root, "folder", "JPEGImages")
        node(root, "filename", record.image)
        if not first_pixel:
            nodes(root, "source", database="Unknown", annotation="Unknown", image="Unknown")
        nodes(root, "size", width=record.labels.width, height=record.labels.height, depth=3)
        for one in record.labels.objects:
            box, rest = bounds(*one.parts), marked(one)
            switches = {key: int(rest.get(key) is True and rest.pop(key)) for key in _SWITCHES}
            element = nodes(root, "object", name=one.label, pose=rest.pop("pose", "Unspecified"), **switches)
            edges = {
                "xmin": box.left + first_pixel,
                "ymin": box.top + first_pixel,
                "xmax": box.right,
                "ymax": box.bottom,
            }
            nodes(element, "bndbox", **{key: number(value) for key, value in edges.items()})
            listing = node(element, "attributes") if rest else element
            for name, value in rest.items():
                nodes(listing, "attribute", name=name, value=value)
        stems[record.split or "default"].append(stem)
        yield f"Annotations/{stem}.xml", xml_text(root)
    yield from image_sets("Main", stems)
    yield "labelmap.txt", "".join(f"{name}:::\n" for name in ("background", *classes))


def image_sets(task: str, stems: dict[str, list[str]]) -> Files:
    for split, listed in stems.items():
        yield f"ImageSets/{task}/{split}.txt", "".join(f"{stem}\n" for stem in listed)


def place(record: Record) -> str:
    return f"JPEGImages/{record.image}"


_HOLDS = Holds.ATTRIBUTES | Holds.SCORES | Holds.IGNORED
_TOOL = Tool(
    "open {folder}/JPEGImages in labelImg, and save to {folder}/Annotations", "verify it (space)", whole_pixels=True
)
FORMAT = Format(".xml", recognises, read, write, _HOLDS, place, _TOOL, flat=True)
FROM_ZERO = Format(
    ".xml", recognises, partial(read, first_pixel=0), partial(write, first_pixel=0), _HOLDS, place, flat=True
)
