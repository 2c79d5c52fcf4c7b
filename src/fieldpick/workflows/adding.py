"""`add`: images, and any labels found with them."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError
from fieldpick.files import walk, write_whole
from fieldpick.formats import Reading, Record
from fieldpick.formats.registry import LABEL_SUFFIXES
from fieldpick.images import Inspection
from fieldpick.results import Added
from fieldpick.workflows import splits
from fieldpick.workflows.finding import Pairing, images_near, inspections, is_image, no_images
from fieldpick.workflows.intake import Arrival, Intake
from fieldpick.workflows.workspace import Workspace

_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training", "pool"), "pool"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "gap": "gap",
}
_FILES_PER_COMMIT = 200
_FOREIGN = {".heic", ".heif", ".avif", ".gif", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".mp4", ".mov", ".avi"}
_TAKEN_AS_EMPTY = (
    "are listed with no object and count as empty. "
    "If nobody has looked at them, use a new project and --empty unlabelled"
)


@dataclass(frozen=True)
class _Pair:
    file: Path
    record: Record
    image: Path
    only_listed: bool


def add(
    space: Workspace, paths: list[Path], split: str | None, labels: bool, format: str | None, empty: str | None
) -> Added:
    intake = Intake(
        space, f"add {shlex.join(map(str, paths[:3]))}{' ...' * (len(paths) > 3)}{f' --split {split}' if split else ''}"
    )
    files = {file: path for path in paths for file in walk(path)}
    images = {file: path for file, path in files.items() if is_image(file) or (file == path and not _is_labels(file))}
    if foreign := Counter(
        file.suffix.lower() for file in files if file.suffix.lower() in _FOREIGN and file not in images
    ):
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in foreign.items())
        intake.notes.append(f"These files were passed over: {kinds}. Save them as JPEG, PNG or TIFF.")
    pairs, listed = _labels_with(intake, files, images, format, empty) if labels else ([], [])
    images |= {pair.image: pair.file.parent for pair in pairs if pair.image not in images}
    if not images:
        intake.finish("Nothing was added.")
        raise no_images(paths)

    left_out: list[str] = []
    noted, outcomes = _note_images(space, list(images), left_out)
    if not noted:
        raise InputError("\n".join([*left_out[:20], "Nothing was added."]))
    wanted = dict.fromkeys(images, split) if split else _splits_from_folders(space, images, intake.notes)
    splits.bring(
        space, [(id, path, name) for path, (id, _) in noted.items() if (name := wanted.get(path))], intake.notes
    )
    arrivals = []
    for pair in (pair for pair in pairs if pair.image in noted):
        id, found = noted[pair.image]
        if fitted := intake.fitted(pair.file, pair.record.labels, found.image, found.orientation):
            arrivals.append(Arrival(pair.file, id, fitted, pair.only_listed))
    labelled = intake.save(arrivals, listed, open_to_new=True)
    if outcomes["new"] or wanted:
        intake.notes += splits.leaks(space)
    intake.finish("\n".join([*left_out, f"{outcomes['new']:,} new images went in, and the labels of {labelled:,}."]))
    return Added(outcomes["new"], outcomes["known"], outcomes["moved"], labelled, left_out, intake.notes)


def _is_labels(file: Path) -> bool:
    return file.suffix.lower() in LABEL_SUFFIXES


def _note_images(
    space: Workspace, paths: list[Path], left_out: list[str]
) -> tuple[dict[Path, tuple[int, Inspection]], Counter[str]]:
    """Read the files that are new or changed, committing as it goes so that a kill loses little."""
    store, noted, outcomes = space.store, {}, Counter[str]()
    with space.progress.task("Reading images", len(paths)) as reach:
        for start in range(0, len(paths), _FILES_PER_COMMIT):
            chunk = [path for path in paths[start : start + _FILES_PER_COMMIT] if _storable(path, left_out)]
            seen = {path: store.images.unchanged(path, path.stat()) if path.exists() else None for path in chunk}
            unseen = [path for path in chunk if not seen[path]]
            for done, (path, found) in enumerate(zip(unseen, inspections(unseen, left_out), strict=True)):
                seen[path] = found
                reach(start + done)
            with store.atomic():
                for path, found in seen.items():
                    if found:
                        id, outcome = store.images.note(found, path.stat())
                        noted[path] = id, found
                        outcomes[outcome] += 1
    return noted, outcomes


def _storable(path: Path, left_out: list[str]) -> bool:
    readable = str(path).encode(errors="replace").decode()
    if readable != str(path):
        left_out.append(f"{readable}: its name is not valid UTF-8. Rename it.")
    return readable == str(path)


def _labels_with(
    intake: Intake, files: dict[Path, Path], images: dict[Path, Path], format: str | None, empty: str | None
) -> tuple[list[_Pair], list[str]]:
    """Each record that counts as labels with its image, and the classes that the files list."""
    named = [file for file in files if _is_labels(file)]
    alone = {file.parent: file for file in named if files[file] == file}
    pairing = Pairing({*images, *(path for file in alone.values() for path in images_near(file))})
    originals = {entry.image.digest: entry.image.path for entry in intake.space.store.images.all()}
    pairs, listed, lost, passed = [], [], [], Counter[str]()
    for file in [*named, *_beside_named_images(images, set(named))]:
        reading = intake.read(file, format)
        if reading is None:
            if files.get(file) == file and not intake.problems:
                intake.problems.append(
                    f"{file}: not a {format or 'COCO or LabelMe'} file. Export the labels in that format."
                )
            continue
        for record in reading.records:
            try:
                image = pairing.find(file, record.image, one_image=reading.one_image) or _unpacked(intake.space, record)
            except InputError as error:
                intake.problems.append(str(error))
                continue
            if file not in files and image not in images:
                continue
            if (original := originals.get(record.origin or "")) and image != original:
                images.pop(image or original, None)  # a batch's copy, perhaps turned upright, is no new image
                image = original
            if image is None:
                lost.append(f"{record.image} in {file}")
            elif why := _why_not_labels(record, reading, empty):
                passed[why] += 1
                images.setdefault(image, file.parent)
            else:
                pairs.append(_Pair(file, record, image, reading.only_lists(record)))
                if reading.only_lists(record) and not empty:
                    passed[_TAKEN_AS_EMPTY] += 1
        listed += reading.classes
    intake.notes += [f"{count:,} images {why}." for why, count in passed.items()]
    if lost:
        examples = lost[0] + ", ..." * (len(lost) > 1)
        message = f"Labels for {len(lost):,} images were not taken, since the images are not there: {examples}."
        (intake.notes if images or pairs else intake.problems).append(f"{message} Add the folder that holds both.")
    return pairs, listed


def _beside_named_images(images: dict[Path, Path], named: set[Path]) -> list[Path]:
    """The label files in the folders of images that were named one by one, less those of other images."""
    chosen = {file.with_suffix("") for file, path in images.items() if file == path}
    found = []
    for folder in sorted({stem.parent for stem in chosen}):
        listing = sorted(path for path in folder.iterdir() if path.name[0] != ".")
        others = {path.with_suffix("") for path in listing if is_image(path)} - chosen
        found += [
            path for path in listing if _is_labels(path) and path not in named and path.with_suffix("") not in others
        ]
    return found


def _why_not_labels(record: Record, reading: Reading, empty: str | None) -> str | None:
    objects = record.labels.objects
    if record.skipped:
        return 'have "skip" ticked, and went in unlabelled'
    if record.reviewed is False and all(one.score is not None for one in objects):
        return 'hold only a model\'s predictions, and went in unlabelled. Tick "reviewed" on those that are right'
    if record.labels.strokes and not objects and not record.reviewed:
        return "have only lines or points, which outline nothing, and went in unlabelled"
    if objects or record.reviewed or empty == "labelled":
        return None
    if empty == "unlabelled" or not (reading.one_image or any(one.labels.objects for one in reading.records)):
        return (
            "are listed with no object and went in unlabelled. If they are truly empty, add them with --empty labelled"
        )
    return None


def _unpacked(space: Workspace, record: Record) -> Path | None:
    """An image that exists only inside its label file gets a file in the project."""
    if not record.embedded:
        return None
    name = PurePosixPath(record.image)
    suffix = name.suffix if is_image(Path(name)) else ".jpg"
    path = (
        space.root
        / "images"
        / hashlib.sha256(record.embedded).hexdigest()[:12]
        / f"{name.stem[:100].lstrip('.')}{suffix}"
    )
    if not path.exists():
        write_whole(path, record.embedded)
    return path


def _splits_from_folders(space: Workspace, images: dict[Path, Path], notes: list[str]) -> dict[Path, str | None]:
    """A data set laid out as train/, val/ and test/ brings its split."""

    def named(parts: Sequence[str]) -> str | None:
        return next(
            (_SPLIT_FOLDERS[key] for part in parts if (key := part.lower().rstrip("0123456789")) in _SPLIT_FOLDERS),
            None,
        )

    wanted = {file: named(file.parts[len(root.parts) - 1 : -1][::-1]) for file, root in images.items()}
    counts = Counter(filter(None, wanted.values()))
    if "pool" not in counts:  # test/ alone may be any folder, unless train/ beside it was added before
        parents = {root.parent for root in images.values()}
        earlier = (entry.image.path for entry in space.store.images.all(split="pool"))
        beside = (
            path.relative_to(parent).parts[:1] for path in earlier for parent in parents if path.is_relative_to(parent)
        )
        if not counts or "pool" not in map(named, beside):
            return {}
    elif len(counts) < 2:
        return {}
    notes.append(f"The folders' split was kept: {', '.join(f'{count:,} {split}' for split, count in counts.items())}.")
    return wanted
