"""Taking labels from files into the store, for `add` and `collect` alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.labels import Box, ImageLabels
from fieldpick.labels.compare import same_labels
from fieldpick.labels.moving import patches
from fieldpick.labels.restoring import restored
from fieldpick.store.labels import reading_digest
from fieldpick.workflows import classes
from fieldpick.workflows.workspace import Workspace

_STROKES = "Lines and points are kept for export, but not trained on."
_BOXES = "These labels are boxes, so the model will learn rectangles and not outlines."
_PATCHES = "The masks name classes, not objects, so each connected patch became one object."


@dataclass(frozen=True)
class Arrival:
    source: str
    image_id: int
    labels: ImageLabels
    weak: bool = False  # it may never have been looked at, so it gives way to any other file's labels
    insists: bool = False  # it counts even if it repeats an older version
    audited: ImageLabels | None = None  # the stored labels as they were sent out for a second look


def source_of(space: Workspace, file: Path) -> str:
    return file.relative_to(space.root).as_posix() if file.is_relative_to(space.root) else str(file)


def take_in(
    space: Workspace,
    arrivals: Sequence[Arrival],
    listed: Sequence[str],
    notes: list[str],
    command: str,
    *,
    open_to_new: bool,
) -> tuple[int, list[str]]:
    """Store what is new. Returns how many images that changed, and a question on each name that is no class."""
    store, changed, held, replaced = space.store, set(), defaultdict(list), []
    unknown = classes.admit(store, listed, (one.labels for one in arrivals), notes, open_to_new=open_to_new)
    sources, old = store.labels.sources(), list[str]()
    # Two copies of one image in one file have one entry between them.
    last = {(one.source, one.image_id): one for one in sorted(arrivals, key=lambda one: not one.weak)}
    for one in sorted(last.values(), key=lambda one: one.weak):
        names = {thing.label for thing in one.labels.objects} & unknown
        for name in names:
            held[name].append(one.source)
        source, holds_objects = sources.get(one.image_id, (one.source, False))
        if not names and not (one.weak and source != one.source) and _save(space, one, old):
            replaced += [one.source] * (holds_objects and source != one.source and not one.audited)
            sources[one.image_id] = one.source, bool(one.labels.objects)
            changed.add(one.image_id)
    if replaced:
        notes.append(
            f"{len(replaced):,} images had labels from another file, which are kept as older versions. "
            f"The ones just read count ({replaced[0]}{', ...' * (len(replaced) > 1)}); "
            "`fieldpick undo` takes that back."
        )
    if old:
        notes.append(
            f"{len(old):,} images' labels repeat a version that was corrected since, and were passed over ({old[0]})."
        )
    notes += [_STROKES] * any(one.labels.strokes for one in arrivals)
    shapes = {type(part) for one in arrivals for thing in one.labels.targets for part in thing.parts}
    notes += [_BOXES] * (shapes == {Box} and space.settings.task == "instance")
    notes += [_PATCHES] * any(one.labels.class_map and space.settings.task != "semantic" for one in arrivals)
    questions = [
        classes.question(name, files[0], len(files), store.labels.classes(), command) for name, files in held.items()
    ]
    return len(changed), questions


def refuse(problems: Sequence[str], *after: str) -> None:
    if problems:
        more = [f"... and {len(problems) - 20:,} more."] if len(problems) > 20 else []
        raise InputError("\n".join([*problems[:20], *more, *after]))


def _save(space: Workspace, one: Arrival, old: list[str]) -> bool:
    stored, digest = space.store.labels, reading_digest(one.labels)
    before = stored.last_read(one.source, one.image_id)
    if before == digest:
        return False
    stored.mark_read(one.source, one.image_id, digest)
    labels = patches(one.labels) if one.labels.class_map and space.settings.task != "semantic" else one.labels
    if one.audited and (others := stored.history(one.image_id, without=one.source)):
        labels, one = restored(labels, one.audited, others[-1]), replace(one, insists=True)
    # A moved or copied old file must not undo the corrections made since.
    history = stored.history(one.image_id) if before is None or one.audited else []
    same = [
        same_labels(labels, other) and (labels.tags, labels.strokes) == (other.tags, other.strokes) for other in history
    ]
    if same and (same[-1] or (any(same) and not one.insists)):
        old += [one.source] * (not same[-1])
        return False
    stored.save(one.image_id, labels, one.source)
    return True
