"""LabelMe 3.0 XML, as CVAT exports it: one file beside each image. It is unrelated to LabelMe's JSON."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from fieldpick.formats import Files, Format, Holds, Reading, Record, Surroundings
from fieldpick.formats.fields import box_around, coordinates, image_name, png_bitmap, reading
from fieldpick.formats.marks import Sheet, as_text, from_text, marked
from fieldpick.formats.parsing import node, nodes, number, xml_text
from fieldpick.labels import Bitmap, Box, points
from fieldpick.labels.raster import ring

_PAIR = re.compile(r"\s*((?:\\.|[^,=])+)(?:=((?:\\.|[^,])*))?")
_SPECIAL = re.compile(r'([\\,="])')


def recognises(_path: Path, root: Element, _around: Surroundings) -> bool:
    return root.tag == "annotation" and any(
        root.find(key) is not None for key in ("imagesize", "object/polygon/pt", "object/segm")
    )


def read(path: Path, root: Element, around: Surroundings) -> Reading:
    sheet, used = Sheet(), []
    for count, one in enumerate(root.findall("object"), 1):
        with reading(path, f"object {count}"):
            if _text(one, "deleted") == "1":
                continue
            pairs = _PAIR.findall(one.findtext("attributes") or "")
            attributes = {_unescaped(key): from_text(_unescaped(value)) if value else True for key, value in pairs}
            attributes |= {"occluded": True} if _text(one, "occluded") == "yes" else {}
            label, group = one.findtext("name"), _text(one, "parts/ispartof") or _text(one, "id") or None
            xy = coordinates(_text(point, axis) for point in one.findall("polygon/pt") for axis in "xy")
            if name := PurePosixPath(image_name(_text(one, "segm/mask"))).name:
                files = [path.parent / "Masks" / name, path.parent / name]
                if path.parent.parent.name == "Annotations" and not around.ceilings & set(path.parents[:2]):  # datumaro
                    files.append(path.parents[2] / "Masks" / path.parent.name / name)
                used.append(next((file for file in files if file.is_file()), files[0]))
                sheet.add(label, png_bitmap(used[-1].read_bytes(), 0, 0), attributes=attributes, group=group)
            elif _text(one, "type") == "bounding_box":
                sheet.add(label, box_around(xy), attributes=attributes, group=group)
            else:
                sheet.outline(label, xy, attributes=attributes, group=group)
    with reading(path, "the image's entries"):
        name = _text(root, "filename") or f"{path.stem}.jpg"
        return Reading(
            [sheet.record(name, _text(root, "imagesize/ncols"), _text(root, "imagesize/nrows"))], True, used=used
        )


def _text(element: Element, key: str) -> str:
    return (element.findtext(key) or "").strip()


def _unescaped(text: str) -> str:
    return re.sub(
        r"\\(.)", r"\1", text.strip().removeprefix('"').removesuffix('"') if text[:1] == '"' else text.strip()
    )


def write(records: Iterable[Record], _classes: Sequence[str], _notes: list[str]) -> Files:
    for record in records:
        root, image, id = Element("annotation"), PurePosixPath(record.under_split), 0
        node(root, "filename", image.name)
        node(root, "folder", "")
        nodes(root, "imagesize", nrows=record.labels.height or "", ncols=record.labels.width or "")
        for one in record.labels.objects:
            pairs = ((_SPECIAL.sub(r"\\\1", as_text(text)) for text in pair) for pair in marked(one).items())
            attributes, first = ", ".join(map("=".join, pairs)), id
            for part in one.parts:
                assert not isinstance(part, Bitmap)
                element = nodes(root, "object", name=one.label, deleted=0, verified=0, occluded="no", id=id)
                rest = ",".join(map(str, range(first + 1, first + len(one.parts))))
                nodes(element, "parts", hasparts=rest if id == first else "", ispartof="" if id == first else first)
                if isinstance(part, Box):
                    node(element, "type", "bounding_box")
                polygon = node(element, "polygon")
                for x, y in points(ring(part)):
                    nodes(polygon, "pt", x=number(x), y=number(y))
                node(polygon, "username", "")
                node(element, "attributes", attributes)
                id += 1
        yield str(image.with_suffix(".xml")), xml_text(root)


FORMAT = Format(".xml", recognises, read, write, Holds.ALL & ~(Holds.MASKS | Holds.TAGS | Holds.STROKES))
