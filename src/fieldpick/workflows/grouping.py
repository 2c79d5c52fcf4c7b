"""Naming each image's group: its video, folder, a part of its name, its place, its time or its plot."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.images import Frame, Window
from fieldpick.store.images import Entry
from fieldpick.workflows.groups import FRAME_NAME
from fieldpick.workflows.plot_table import by_image, read_lines
from fieldpick.workflows.workspace import Workspace

_WAYS = "video, folder, name:PATTERN, gps[:METRES], time[:MINUTES] or a CSV file"
_WINDOWS_PER_BLOCK = 3
_METRES_PER_DEGREE = 111_320


def set_groups(space: Workspace, way: str | None, ids: Iterable[int], notes: list[str]) -> None:
    """With no `way`, only the windows of mosaics get a group: their block."""
    entries = space.store.images.all(ids=ids)
    names = group_names(entries, way) if way else [entry.group for entry in entries]
    names = [name or block for name, block in zip(names, _blocks(entries), strict=True)]
    if way and not any(names):
        raise InputError(f"No image has a group by {way}. Check it, or group by one of: {_WAYS}.")
    if way:
        without = f"; {names.count(None):,} images have none" * (None in names)
        notes.append(f"There are {len(set(names) - {None}):,} groups by {way}{without}.")
    for entry, name in zip(entries, names, strict=True):
        if name != entry.group:
            space.store.images.set_group(entry.id, name)


def group_names(entries: Sequence[Entry], way: str) -> Sequence[str | None]:
    kind, _, detail = way.partition(":")
    paths = [entry.image.path for entry in entries]
    match kind:
        case "video":
            names = Counter(path.name for path in set(paths))  # cameras use a name again
            return [_video(entry, names[entry.image.path.name] > 1) for entry in entries]
        case "folder":
            folders = [path.parts[:-1] for path in paths]
            shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of parts, not of letters)
            return ["/".join(parts[shared:] or parts[-1:]) for parts in folders]
        case "name" if detail:
            try:
                matches = [re.search(detail, entry.image.name) for entry in entries]
            except re.error as error:
                raise InputError(
                    f"{detail} is not a regular expression ({error}). Try one such as name:plot(\\d+)."
                ) from error
            return [match and ("-".join(filter(None, match.groups())) or match[0]) for match in matches]
        case "gps":
            return _places(entries, _amount(way, detail or "10"))
        case "time":
            return _visits(entries, 60 * _amount(way, detail or "10"))
    if not Path(way).expanduser().is_file():
        raise InputError(f"Cannot group by {way}: it is no file. Give {_WAYS}.")
    return _plots(Path(way).expanduser(), paths)


def _amount(way: str, text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*", text) or not float(text):
        raise InputError(f"Cannot group by {way}: after the colon comes a number over 0.")
    return float(text)


def _video(entry: Entry, repeats: bool) -> str | None:
    if isinstance(entry.image.piece, Frame):
        return str(entry.image.path) if repeats else entry.image.path.name
    frame = FRAME_NAME.match(entry.image.path.stem)
    return frame and (frame[1].strip("_- ") or entry.image.path.parent.name)


def _blocks(entries: Sequence[Entry]) -> list[str | None]:
    """Squares of windows, as large as still leaves a mosaic enough of them to split."""
    windows = defaultdict(list)
    for entry in entries:
        if isinstance(entry.image.piece, Window):
            windows[entry.image.path].append((entry.id, entry.image.piece))
    names: dict[int, str] = {}
    for path, own in windows.items():
        side = max(1, min(_WINDOWS_PER_BLOCK, math.isqrt(len(own) // 12)))
        columns, rows = (
            {at: count // side + 1 for count, at in enumerate(sorted({getattr(one, edge) for _, one in own}))}
            for edge in ("left", "top")
        )
        names |= {id: f"{path.stem} block {rows[one.top]}-{columns[one.left]}" for id, one in own}
    return [names.get(entry.id) for entry in entries]


def _places(entries: Sequence[Entry], metres: float) -> list[str | None]:
    """An image within `metres` of a place's first image belongs to it. Chains would join a whole walk into one."""
    firsts: dict[tuple[int, int], list[tuple[complex, str]]] = defaultdict(list)
    names: list[str | None] = []
    narrowing = math.cos(math.radians(next((one.latitude for one in entries if one.latitude is not None), 0)))
    for entry in entries:
        if entry.latitude is None or entry.longitude is None:
            names.append(None)
            continue
        spot = complex(entry.longitude * narrowing, entry.latitude) * _METRES_PER_DEGREE / metres
        x, y = math.floor(spot.real), math.floor(spot.imag)
        around = (first for cell in product((x - 1, x, x + 1), (y - 1, y, y + 1)) for first in firsts.get(cell, ()))
        distance, name = min(((abs(place - spot), name) for place, name in around), default=(2.0, ""))
        if distance > 1:
            firsts[x, y].append((spot, name := f"{entry.latitude:.6f},{entry.longitude:.6f}"))
        names.append(name)
    return names


def _visits(entries: Sequence[Entry], pause: float) -> list[str | None]:
    """A longer pause between two photos starts a new group."""
    names, last, name = {}, -math.inf, ""
    for taken in sorted({entry.taken for entry in entries if entry.taken is not None}):
        if taken - last > pause:
            name = datetime.fromtimestamp(taken, UTC).strftime("%Y-%m-%dT%H:%M:%S")
        names[taken], last = name, taken
    return [None if entry.taken is None else names[entry.taken] for entry in entries]


def _plots(file: Path, paths: Sequence[Path]) -> list[str | None]:
    lines, plots = (
        [line for line in read_lines(file, ["image", "plot"]) if line["image"] and line["plot"]],
        dict[str, str](),
    )
    for line in lines:
        first = plots.setdefault(line["image"].replace("\\", "/").casefold(), line["plot"])
        if first != line["plot"]:
            raise InputError(
                f"{file}: {line['image']} is in both {first} and {line['plot']}. Keep one row, or add its folder."
            )
    return [own[0]["plot"] if own else None for own in by_image(lines, paths)]
