"""`add`: images, and any labels found with them. It goes in whole, or changes nothing."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.images import Frame, Inspection, Sampling, Window
from fieldpick.labels import IGNORE_LABEL, ImageLabels
from fieldpick.labels.moving import cropped
from fieldpick.results import Added
from fieldpick.workflows import brought, grouping
from fieldpick.workflows.classes import declare
from fieldpick.workflows.finding import inspections, no_images
from fieldpick.workflows.groups import count_twins
from fieldpick.workflows.intake import Arrival, refuse, source_of, take_in
from fieldpick.workflows.pairing import fitted
from fieldpick.workflows.survey import Find, Survey
from fieldpick.workflows.workspace import Workspace

_FILES_PER_COMMIT = 200
_NOTHING = "Nothing was added."
_PREDICTED = "have confidences, so they came in as predictions: pre-labels for when they are picked, not labels"
_TAKEN_AS_EMPTY = (
    "are listed with no object and count as empty. "
    "If nobody has looked at them, `fieldpick undo` and use --empty unlabelled"
)
_UNSURE_TURN = (
    "are turned or mirrored by EXIF in a way that their size cannot show. Their labels were taken as drawn upright; "
    "check one with `fieldpick export`"
)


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
    survey = Survey(paths, space.root / "imports", space.progress, format=options.format, class_key=options.class_key)
    try:
        return _add(space, paths, options, survey)
    except InputError as error:
        survey.discard()
        raise InputError(survey.shown(str(error))) from error


def _add(space: Workspace, paths: list[Path], options: Options, survey: Survey) -> Added:
    store, notes, left_out = space.store, survey.notes, list[str]()
    known = {entry.image.digest: entry.image for entry in store.images.all()}
    finds = survey.labels([image.path for image in known.values() if not image.piece]) if options.labels else []
    refuse(survey.problems, f"{_NOTHING} To add the images alone, use --no-labels.")
    # A batch's copy of an image, perhaps turned upright, is no new image.
    copies = {find.image: known[find.record.origin] for find in finds if find.image and find.record.origin in known}
    files = [
        file for file in dict.fromkeys([*survey.images, *(find.image for find in finds)]) if file and file not in copies
    ]
    found = _inspected(space, files, options.sampling, left_out) | {
        file: [Inspection(image, 1, 0)] for file, image in copies.items()
    }
    lost = _lost([find for find in finds if find.image is None])
    if not found:
        refuse([*left_out, *lost], _NOTHING)
        raise no_images(paths)

    command = f"add {shlex.join(map(str, paths[:3]))}{' ...' * (len(paths) > 3)}" + f" --split {options.split}" * bool(
        options.split
    )
    with store.actions.recorded(command):
        declare(
            store,
            [*options.new_classes, *(name for name in options.rename.values() if name != IGNORE_LABEL)],
            options.rename,
        )
        noted = {one.image: store.images.note(one) for pieces in found.values() for one in pieces}
        ids, outcomes = (
            {image: id for image, (id, _) in noted.items()},
            Counter(outcome for _, outcome in noted.values()),
        )
        wanted = brought.wanted_splits(space, survey, finds, list(found), options.split, notes)
        brought.keep(
            space, [(ids[one.image], file, split) for file, split in wanted.items() for one in found[file]], notes
        )
        grouping.set_groups(space, options.group_by, set(ids.values()), notes)
        arrivals, counts = [], Counter[str]()
        for find in finds:
            for one, labels in _placed(find, found.get(find.image or Path(), []), survey.problems, counts):
                why = _why_not_labels(find, labels, options.empty)
                if why == _PREDICTED:
                    store.labels.save_prediction(ids[one.image], labels)
                elif not why:
                    weak = find.reading.only_lists(find.record)
                    arrivals.append(Arrival(source_of(space, find.file), ids[one.image], labels, weak))
                    why = _TAKEN_AS_EMPTY * (weak and not options.empty)
                counts[why] += 1
        labelled, questions = take_in(space, arrivals, list(survey.classes), notes, command, open_to_new=True)
        refuse([*survey.problems, *questions], _NOTHING)
        if outcomes["new"] or wanted or options.group_by:
            notes += brought.note_leaks(space)
    notes += [*(f"{count:,} images {why}." for why, count in counts.items() if why), *lost, *survey.passed_over()]
    fresh = {
        one.image.digest: one.fingerprint for pieces in found.values() for one in pieces if noted[one.image][1] == "new"
    }
    return Added(
        *(outcomes["new"], outcomes["known"], outcomes["moved"], count_twins(list(fresh.values())), labelled),
        *(counts[_PREDICTED], list(map(survey.shown, left_out)), list(map(survey.shown, notes))),
    )


def _inspected(
    space: Workspace, paths: list[Path], sampling: Sampling, left_out: list[str]
) -> dict[Path, list[Inspection]]:
    """Read the files that are new or changed. What is found is remembered as it goes, so a kill loses little."""
    images, found = space.store.images, dict[Path, list[Inspection]]()
    with space.progress.task("Reading images", len(paths)) as reach:
        for start in range(0, len(paths), _FILES_PER_COMMIT):
            chunk = [path for path in paths[start : start + _FILES_PER_COMMIT] if _storable(path, left_out)]
            seen = {path: images.remembered(path, repr(sampling)) for path in chunk}
            unseen, fresh = [path for path in chunk if not seen[path]], []
            try:
                for path, pieces in zip(unseen, inspections(unseen, sampling, left_out, space.progress), strict=True):
                    seen[path] = pieces
                    fresh += [(path.stat(), pieces)] if pieces else []
                    reach(start + len(fresh))
            finally:
                with space.store.atomic():
                    for status, pieces in fresh:
                        images.remember(status, repr(sampling), pieces)
            found |= {path: pieces for path, pieces in seen.items() if pieces}
    return found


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


def _placed(
    find: Find, pieces: list[Inspection], problems: list[str], counts: Counter[str]
) -> list[tuple[Inspection, ImageLabels]]:
    """The record's labels on its image or, for a whole mosaic, on each window that holds an object."""
    if not pieces:
        return []
    first, image = pieces[0], pieces[0].image
    whole_file = image.path == find.image  # and not a batch's copy of one piece
    try:
        if whole_file and isinstance(image.piece, Frame):
            raise InputError(
                f"{find.file}: its labels are for the video {image.path}. Export them with their frames as images."
            )
        if not (whole_file and isinstance(image.piece, Window)):
            unsure = first.orientation > 1 and (
                first.orientation < 5 or image.width == image.height or not find.record.labels.width
            )
            counts[_UNSURE_TURN * (unsure and not find.record.relative)] += 1
            return [(first, fitted(find.file, find.record, image.width, image.height, first.orientation))]
        labels = fitted(find.file, find.record, image.piece.mosaic_width, image.piece.mosaic_height)
    except InputError as error:
        problems.append(str(error))
        return []
    windows = ((one, one.image.piece) for one in pieces if isinstance(one.image.piece, Window))
    parts = ((one, cropped(labels, at.left, at.top, one.image.width, one.image.height)) for one, at in windows)
    return [(one, part) for one, part in parts if part.objects]


def _why_not_labels(find: Find, labels: ImageLabels, empty: str | None) -> str:
    record = find.record
    if record.skipped:
        return "were skipped by their labeller, and went in unlabelled"
    if record.predicted:
        return _PREDICTED
    if labels.objects or record.reviewed:
        return ""
    if labels.strokes:
        return "have only lines or points, which outline nothing, and went in unlabelled"
    if empty == "labelled":
        return ""
    if empty or record.reviewed is False or not (find.reading.one_image or find.reading.holds_objects):
        return (
            "are listed with no object and went in unlabelled. If they are truly empty, add them with --empty labelled"
        )
    return ""
