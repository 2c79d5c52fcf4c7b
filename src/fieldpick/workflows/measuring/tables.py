"""The rows of all scenes: joined to the user's table, with intervals, by group, and as CSV."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from fieldpick.errors import InputError
from fieldpick.files import spreadsheet_text
from fieldpick.metrics.calibration import corrected
from fieldpick.results import Widths
from fieldpick.traits import Row
from fieldpick.workflows.measuring.checking import Errors
from fieldpick.workflows.measuring.scenes import Line
from fieldpick.workflows.plot_table import Design, plain

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
_OWN_LABELS, _FEWEST_LABELS = 10, 5  # held-out values that correct a group by its own bias, and by the project's
_NO_MEAN = {"object", "score", "x", "y", "map_x", "map_y", "hue", "ratio_low", "ratio_high"}
type Biases = Mapping[str, Mapping[tuple[str, object], float]]  # by trait, then by image and object


def join(design: Design, lines: Sequence[Line], groups: Mapping[str, str | None]) -> list[Line]:
    """The user's columns come after `image`. Returns the lines that the table does not name."""
    lacking, ours = [], {name for line in lines for name in line.cells} - {"plot"}
    names = {name: f"{name}_given" if name in ours else name for name in design.columns}
    for line in lines:
        cells = line.cells
        plot = str(cells.get("plot") or groups.get(line.image.digest) or "")
        found = design.joined(line.image.path, plot, str(cells["side"]) if cells.get("side") else None)
        given: Row = {names[name]: (found or {}).get(name) or None for name in design.columns}
        line.cells = {"image": cells["image"], **given, **cells}
        lacking += [line] * (found is None)
    return lacking


def add_intervals(lines: Sequence[Line], errors: Errors, level: float) -> Widths | None:
    """An image's own label never calibrates its interval."""
    every, own, widths = errors.conformal(level), defaultdict(list), []
    for row, digest in enumerate(errors.digests):
        own[digest].append(row)
    for line in lines:
        ratio, bounds = line.cells.get("ratio"), (None, None)
        conformal = every.without(own[line.image.digest]) if line.image.digest in own else every
        if isinstance(ratio, float) and conformal.possible:
            both = [conformal.interval(ratio, doubt) for doubt in (line.doubt, None)]
            widths.append([high - low for low, high in both])
            line.cells = _after(line.cells, "ratio", dict(zip(("ratio_low", "ratio_high"), both[0], strict=True)))
        elif "ratio" in line.cells:
            line.cells = _after(line.cells, "ratio", dict(zip(("ratio_low", "ratio_high"), bounds, strict=True)))
    return Widths(level, len(errors.errors), *np.mean(widths, 0).tolist()) if widths else None


def column(name: str, lines: Sequence[Line], option: str, *, numbers: bool = False) -> str:
    """The one that the user means."""
    numeric = _numeric(lines)
    names = [own for own in columns([line.cells for line in lines]) if not numbers or own in numeric]
    known = {plain(own): own for own in reversed(names)}
    if plain(name) not in known:
        raise InputError(f"{option} {name}: there is no such column. They are: {', '.join(reversed(known.values()))}.")
    return known[plain(name)]


def grouped(lines: Sequence[Line], by: Sequence[str], biases: Biases) -> list[Row]:
    """Means over the lines that have a value. Lines in different units are never mixed."""
    groups = defaultdict(list)
    for line in lines:
        groups[tuple(line.cells.get(name) for name in by)].append(line)
    numbers = _numeric(lines)
    means = [name for name in columns([line.cells for line in lines]) if name in numbers - _NO_MEAN - {*by}]
    rows = []
    for key, own in groups.items():
        row: Row = {**dict(zip(by, key, strict=True)), "images": len({line.cells["image"] for line in own})}
        units = {line.cells.get("unit") for line in own} - {None}
        row |= {"unit": " and ".join(sorted(map(str, units)))} if units else {}
        for name in means:
            values = np.array([value for line in own if isinstance(value := line.cells.get(name), int | float)])
            mixed = len(units) > 1 and bool(re.search("area|length|width|perimeter", name))
            row[name] = float(values.mean()) if len(values) and not mixed else None
            if name in biases and len(values):
                row |= _corrected(name, values, own, biases[name])
        rows.append(row | {"reason": None if any(row[name] is not None for name in means) else "no image has a value"})
    return rows


def _numeric(lines: Sequence[Line]) -> set[str]:
    return {name for line in lines for name, value in line.cells.items() if isinstance(value, int | float)}


def _corrected(name: str, values: np.ndarray, lines: Sequence[Line], biases: Mapping[tuple[str, object], float]) -> Row:
    keys = ((line.image.digest, line.cells.get("object")) for line in lines)
    own = [biases[key] for key in keys if key in biases]
    errors = own if len(own) >= _OWN_LABELS else list(biases.values())
    if len(errors) < _FEWEST_LABELS:
        return {}
    mean, interval = corrected(values, np.array(errors), own=errors is own)
    mean, low, high = np.clip([mean, *interval], 0, np.inf if name.startswith("count") else 1).tolist()
    source = "its own labels" if errors is own else "the project's labels"
    return {f"{name}_corrected": mean, f"{name}_low": low, f"{name}_high": high, "corrected_by": source}


def columns(rows: Sequence[Row]) -> list[str]:
    """In the order of the fullest row, with the reason last."""
    shapes = sorted(dict.fromkeys(map(tuple, rows)), key=len, reverse=True)
    return sorted(dict.fromkeys(name for shape in shapes for name in shape), key=lambda name: name == "reason")


def as_csv(rows: Sequence[Row], least: Sequence[str]) -> str:
    """`least` are the columns of a table with no row."""
    text, names = io.StringIO(), list(dict.fromkeys([*columns(rows), *least]))
    writer = csv.writer(text)
    writer.writerow(map(spreadsheet_text, names))
    writer.writerows([_cell(name, row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _cell(name: str, value: str | float | None) -> str:
    if isinstance(value, str):
        return value if _NUMBER.fullmatch(value) else spreadsheet_text(value)
    if isinstance(value, float):
        return f"{value:.12g}" if name.startswith("map_") or abs(value) >= 1e6 else f"{value:.6g}"
    return "" if value is None else str(value)


def _after(cells: Row, name: str, more: Mapping[str, float | None]) -> Row:
    items = list(cells.items())
    at = list(cells).index(name) + 1
    return dict([*items[:at], *more.items(), *items[at:]])
