"""Files to trees and rows, within limits. Also the way back for XML."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

import orjson
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from fieldpick.errors import InputError
from fieldpick.files import read_text
from fieldpick.formats.fields import DEEPEST
from fieldpick.formats.marks import as_text

_MOST_BYTES = 10**9
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def parse(path: Path) -> Any:
    """By suffix: JSON values, an XML element, CSV rows or lines. A PNG is left to its format."""
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: over the limit of 1 GB for one label file. Split it.")
        match suffix:
            case ".json":
                return _json(path.read_bytes())
            case ".xml":
                return _xml(path)
            case ".csv":
                return read_rows(path)
            case ".txt":
                return read_text(path).splitlines()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except RecursionError as error:
        raise InputError(
            f"{path}: nested too deeply for a label file. Save it again from the labelling tool."
        ) from error
    except DefusedXmlException as error:
        raise InputError(f"{path}: declares XML entities, which are refused. Remove its DOCTYPE.") from error
    except (ValueError, ParseError, LookupError, csv.Error) as error:
        kind = suffix[1:].upper()
        raise InputError(f"{path}: not valid {kind} ({error}). Save it again from the labelling tool.") from error
    return None


def _json(content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:  # it is strict about NaN, byte-order marks and UTF-16, which tools do write
        return json.loads(content)


def read_rows(path: Path) -> list[list[str]]:
    """A table's rows without the blank ones, whichever separator the spreadsheet chose."""
    text = read_text(path)
    csv.field_size_limit(10**8)

    def rows(text: str, separator: str) -> list[list[str]]:
        every = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in every if "".join(row).strip()]

    def lines_split(separator: str) -> tuple[int, int]:
        widths = [len(row) for row in rows(text[:20_000], separator) if len(row) > 1]
        return max(((widths.count(width), -width) for width in set(widths)), default=(0, 0))

    return rows(text, max(",;\t|", key=lines_split))


def _xml(path: Path) -> Element:
    depth = 0
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end")):  # noqa: B007 (the last to end is the root)
            depth += 1 if event == "start" else -1
            if depth > DEEPEST:
                raise RecursionError
    return element


def node(parent: Element, tag: str, text: Any = None, /, **attributes: Any) -> Element:
    element = SubElement(parent, tag, {key: as_text(value) for key, value in attributes.items()})
    element.text = None if text is None else as_text(text)
    return element


def nodes(parent: Element, tag: str, /, **children: Any) -> Element:
    element = node(parent, tag)
    for name, text in children.items():
        node(element, name, text)
    return element


def xml_text(root: Element) -> str:
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_IN_XML.sub("?", tostring(root, "unicode")) + "\n"


def number(value: float) -> str:
    return f"{value:.4f}".rstrip("0").rstrip(".")
