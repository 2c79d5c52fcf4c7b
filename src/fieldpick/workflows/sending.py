"""A picked batch on its way to a person: its folder, and perhaps a labelling server."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fieldpick.errors import InputError, choose
from fieldpick.files import UNREVIEWED, write_whole
from fieldpick.formats import Format, Holds, Record
from fieldpick.formats.losses import reduced
from fieldpick.formats.registry import FORMATS
from fieldpick.images import Frame, Window
from fieldpick.labels import ImageLabels, Polygon
from fieldpick.labels.moving import cropped, snapped
from fieldpick.progress import SILENT
from fieldpick.results import Batch, Picked
from fieldpick.store.batches import Item, Sending
from fieldpick.store.images import Entry
from fieldpick.workflows.survey import Survey
from fieldpick.workflows.workspace import Workspace
from fieldpick.workflows.writing import write_set

if TYPE_CHECKING:
    from fieldpick.servers import Server


def connect(tool: str, url: str) -> Server:
    from fieldpick.servers.registry import SERVERS

    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc or address.query:
        raise InputError(
            "--url takes a server's address alone, such as http://localhost:8080. Its token goes in the environment."
        )
    return choose("labelling server", tool, SERVERS)(url.rstrip("/"))


def title(space: Workspace, batch: Sending, labeller: str) -> str:
    """What the batch is called on a server. The project's key tells it from other projects' batches."""
    return f"fieldpick {space.store.fact('key')}-{batch.id:03} {labeller}".strip()


def as_sent(labels: ImageLabels, format: Format, *, whole: bool = False) -> ImageLabels:
    """Pre-labels in shapes that the tool takes, and will not alter by itself. With `whole`, no part is dropped."""
    # One polygon is easier to mend than a brush mask.
    if not whole and Holds.PARTS not in format.holds and Holds.POLYGONS in format.holds:
        objects = (
            replace(one, parts=one.parts[:1]) if isinstance(one.parts[0], Polygon) else one for one in labels.objects
        )
        labels = replace(labels, objects=tuple(objects))
    labels = cropped(labels, 0, 0, labels.width, labels.height)  # tools refuse or move points outside the image
    labels = reduced(labels, format, Counter())
    return snapped(labels) if format.tool and format.tool.whole_pixels else labels


def resumed(space: Workspace) -> Batch | None:
    """The batch that a stopped command left half sent, now whole."""
    stopped = next((one for one in space.store.batches.all() if not one.written and one.waiting), None)
    return send(space, stopped.id, ["This batch was picked by a command that was stopped."]) if stopped else None


def send(space: Workspace, id: int, notes: list[str]) -> Batch:
    """The store has the batch first and each step can be repeated, so a kill loses and doubles nothing."""
    batch = next(one for one in space.store.batches.all() if one.id == id)
    folder, format, classes = space.batch_folder(batch.id), FORMATS[batch.format], space.store.labels.classes()
    every, shares = space.store.batches.items(batch.id), defaultdict(list)
    entries = {entry.id: entry for entry in space.store.images.all(ids=(item.image_id for item in every))}
    for item in every:
        shares[item.labeller].append(item)
    unfinished = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    outcomes = {}
    for labeller, items in shares.items():
        images = [entries[item.image_id].image for item in items]
        pairs = (
            (
                Record(item.stem + PurePosixPath(image.name).suffix, item.sent, reviewed=False, origin=image.digest),
                image,
            )
            for item, image in zip(items, images, strict=True)
        )
        write = partial(_write_into, unfinished / labeller)
        write(UNREVIEWED, "")
        outcomes[labeller] = write_set(
            write, format, space.progress.track(pairs, "Writing the batch", len(items)), classes
        )
    if folder.exists():
        shutil.rmtree(unfinished)
    else:
        _note_as_read(space, batch, unfinished)
        unfinished.rename(folder)

    picked, places = [], []
    for labeller, items in shares.items():
        outcome, own = outcomes[labeller], folder / labeller
        records = [replace(record, labels=item.sent) for record, item in zip(outcome.records, items, strict=True)]
        if batch.url:
            files = [own / format.place(record) for record in records]
            places.append(connect(batch.format, batch.url).send(title(space, batch, labeller), records, files, classes))
        by_stem = _label_files(outcome.files, format)
        first = next(iter(by_stem.values()))  # the one file of a format that has one for the set
        picked += [_picked(entries[item.image_id], item, own / by_stem.get(item.stem, first)) for item in items]
        notes += outcome.notes
    space.store.batches.mark_written(batch.id)
    opening = format.tool.opening if format.tool else f"edit the {batch.format} labels in {{folder}}"
    passing = format.tool.passing if format.tool else "collect with --accept-unchanged"
    passing = "set its job's state to completed" if batch.url and batch.format == "cvat" else passing
    return Batch(folder, picked, notes, places, opening, passing)


def _note_as_read(space: Workspace, batch: Sending, folder: Path) -> None:
    """A format may change shapes as it writes them, which must not pass for a person's correction."""
    with space.store.atomic():
        for find in Survey([folder], folder, SILENT).labels():
            space.store.batches.set_sent(batch.id, PurePosixPath(find.record.image).stem, find.record.labels)


def _write_into(folder: Path, name: str, content: bytes | str) -> None:
    write_whole(folder / name, content)


def _label_files(files: Sequence[str], format: Format) -> dict[str, str]:
    """By the stem of the image that each may be for: a.json and a.jpg.json are both a's."""
    by_stem: dict[str, str] = {}
    for name in (name for name in files if name.endswith(format.suffix)):
        stem = PurePosixPath(name).stem
        by_stem.setdefault(stem, name)
        by_stem.setdefault(PurePosixPath(stem).stem, name)
    return by_stem


def _picked(entry: Entry, item: Item, file: Path) -> Picked:
    image, piece = entry.image, entry.image.piece
    return Picked(
        *(
            image.path,
            item.stem + PurePosixPath(image.name).suffix,
            round(item.score, 5),
            item.reason,
            entry.split,
            file,
            len(item.sent.objects),
            item.labeller or None,
        ),
        piece.seconds if isinstance(piece, Frame) else None,
        (piece.left, piece.top, image.width, image.height) if isinstance(piece, Window) else None,
    )
