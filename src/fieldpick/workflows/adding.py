"""`add`: images, and any labels found with them. It goes in whole, or changes nothing."""

import shlex
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.images import ImageRef, Inspection, Sampling, Window
from fieldpick.labels import IGNORE_LABEL
from fieldpick.results import Added
from fieldpick.urls import Status, Url, statuses
from fieldpick.workflows import brought, grouping
from fieldpick.workflows.classes import declare
from fieldpick.workflows.finding import inspections, no_images
from fieldpick.workflows.groups import count_twins
from fieldpick.workflows.intake import refuse, take_in
from fieldpick.workflows.sorting import Sorting
from fieldpick.workflows.survey import Find, Survey
from fieldpick.workflows.workspace import Workspace

_SAVE_EVERY = 5.0  # seconds
_NOTHING = "Nothing was added."


@dataclass(frozen=True)
class Options:
    split: str | None = None
    labels: bool = True
    format: str | None = None
    empty: str | None = None
    class_key: str | None = None
    group_by: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    new_classes: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)


def add(space: Workspace, paths: list[Path], options: Options) -> Added:
    return added_with_ids(space, paths, options)[0]


def added_with_ids(space: Workspace, paths: list[Path], options: Options) -> tuple[Added, set[int]]:
    """Also the images at these paths, new or not."""
    local = [path for path in paths if not isinstance(path, Url)]
    survey = Survey(local, space.root / "imports", space.progress, format=options.format, class_key=options.class_key)
    try:
        return _add(space, paths, options, survey)
    except InputError as error:
        survey.discard()
        raise InputError(survey.shown(str(error))) from error


def _add(space: Workspace, paths: list[Path], options: Options, survey: Survey) -> tuple[Added, set[int]]:
    store, notes, left_out, entries = space.store, survey.notes, list[str](), space.store.images.all()
    known = {entry.image.digest: entry.image for entry in entries}
    finds = survey.labels([image.path for image in known.values() if not image.piece]) if options.labels else []
    refuse(survey.problems, f"{_NOTHING} To add the images alone, use --no-labels.")
    copies = _copies(finds, known)
    if (unread := survey.include([path for path in paths if isinstance(path, Url)])) and options.labels:
        notes.append(
            f"Labels are not read from a URL: {len(unread):,} label files and masks were passed over ({unread[0]}). "
            "Copy them to a folder, and `fieldpick add` that."
        )
    files = statuses(file for file in dict.fromkeys([*survey.images, *(find.image for find in finds)]) if file)
    left_out += [f"{file}: no such file. Mend or remove the link." for file in survey.images if file not in files]
    found = _inspected(space, {file: files[file] for file in files if file not in copies}, options.sampling, left_out)
    _refuse_a_second_cut(found, known)
    found |= {file: [Inspection(image, 1, 0)] for file, image in copies.items() if file in files}
    lost = _lost([find for find in finds if find.image is None])
    if not found:
        refuse([*left_out, *lost], _NOTHING)
        raise no_images(paths)

    command, every = _command(paths, options.split), [one for pieces in found.values() for one in pieces]
    with store.actions.recorded(command):
        meanings = [name for name in options.rename.values() if name != IGNORE_LABEL]
        declare(store, [*options.new_classes, *meanings], options.rename)
        noted = [store.images.note(one, files[file].size) for file, pieces in found.items() for one in pieces]
        ids = {one.image: id for one, (id, _) in zip(every, noted, strict=True)}
        wanted = brought.wanted_splits(space, survey, finds, list(found), options.split, notes)
        brought.keep(
            space, [(ids[one.image], file, name) for file, name in wanted.items() for one in found[file]], notes
        )
        grouping.set_groups(space, options.group_by, set(ids.values()), notes)
        sorting = Sorting(space, options.empty)
        for find in finds:
            sorting.place(find, [(ids[one.image], one) for one in found.get(find.image or Path(), ())])
        labelled, questions = take_in(space, sorting.arrivals, list(survey.classes), notes, command, open_to_new=True)
        refuse([*sorting.problems, *questions], _NOTHING)
        for entry in entries if labelled else ():
            if entry.state == "skipped":  # it has its labels, for when it is restored
                store.batches.close(entry.id, "skipped")
        outcomes = Counter(outcome for _, outcome in noted)
        if outcomes["new"] or wanted or options.group_by:
            notes += brought.note_leaks(space)
    twins = count_twins([one.fingerprint for one, (_, outcome) in zip(every, noted, strict=True) if outcome == "new"])
    notes += [*sorting.notes, *lost, *survey.passed_over()]
    counts = outcomes["new"], outcomes["known"], outcomes["moved"], twins, labelled, sorting.predicted
    return Added(*counts, list(map(survey.shown, left_out)), list(map(survey.shown, notes))), set(ids.values())


def _copies(finds: Sequence[Find], known: Mapping[str, ImageRef]) -> dict[Path, ImageRef]:
    """Files that a batch or an export made of a frame, a window or a turned photo. They are no new images."""
    names = Counter(image.name for image in known.values())
    pieces = {image.name: image for image in known.values() if image.piece and names[image.name] == 1}
    meant = (
        (find.image, known.get(find.record.origin or "") or pieces.get(find.image.name)) for find in finds if find.image
    )
    return {file: image for file, image in meant if image}


def _command(paths: list[Path], split: str | None) -> str:
    return shlex.join(
        ["add", *map(str, paths[:3]), *["..."] * (len(paths) > 3), *(("--split", split) if split else ())]
    )


def _refuse_a_second_cut(found: Mapping[Path, list[Inspection]], known: Mapping[str, ImageRef]) -> None:
    """Windows that overlap could land on both sides of a split."""
    cut = {image.path for image in known.values() if isinstance(image.piece, Window)}
    for file in cut & found.keys():
        if any(one.image.digest not in known for one in found[file]):
            raise InputError(
                f"{file}: it is in the project in other windows or bands. Give the same --window and --bands, "
                "or `fieldpick undo` that import."
            )


def _inspected(
    space: Workspace, files: Mapping[Path, Status], sampling: Sampling, left_out: list[str]
) -> dict[Path, list[Inspection]]:
    """Read the files that are new or changed. What is found is remembered as it goes, so a kill loses little."""
    images, cut, fresh, saved = space.store.images, repr(sampling), list[Path](), time.monotonic()
    with space.store.atomic():  # or each query takes the file's lock anew
        found = {
            path: images.remembered(path, status, cut) or []
            for path, status in files.items()
            if _storable(path, left_out)
        }
    unseen = [path for path, pieces in found.items() if not pieces]

    def save() -> None:
        with space.store.atomic():
            for path in fresh:
                images.remember(files[path], cut, found[path])
        fresh.clear()

    stream = inspections(unseen, sampling, left_out, space.progress, space.cluster)
    try:
        for path, pieces in zip(unseen, space.progress.track(stream, "Reading images", len(unseen)), strict=True):
            found[path] = pieces
            fresh += [path] * bool(pieces)
            if time.monotonic() - saved > _SAVE_EVERY:
                save()
                saved = time.monotonic()
    finally:
        save()
    return {path: pieces for path, pieces in found.items() if pieces}


def _storable(path: Path, left_out: list[str]) -> bool:
    readable = str(path).encode(errors="replace").decode()
    if readable != str(path):
        left_out.append(f"{readable}: its name is not valid UTF-8. Rename it.")
    return readable == str(path)


def _lost(finds: list[Find]) -> list[str]:
    if not finds:
        return []
    example = f"{finds[0].record.image} in {finds[0].file}{', ...' * (len(finds) > 1)}"
    return [
        f"Labels for {len(finds):,} images were not taken, since the images are not there: {example}. "
        "Add the folder that holds both."
    ]
