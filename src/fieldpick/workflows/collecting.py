"""`collect` and `cancel`: taking a batch back."""

import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fieldpick.errors import InputError
from fieldpick.files import walk
from fieldpick.formats import Record
from fieldpick.formats.registry import LABEL_SUFFIXES
from fieldpick.images import ImageRef
from fieldpick.labels import ImageLabels
from fieldpick.labels.compare import same_labels
from fieldpick.results import Cancelled, Collected
from fieldpick.store.batches import PAGE, Item, Sending
from fieldpick.workflows import archives, sending
from fieldpick.workflows.classes import declare
from fieldpick.workflows.intake import Arrival, refuse, source_of, take_in
from fieldpick.workflows.pairing import fitted
from fieldpick.workflows.survey import Survey
from fieldpick.workflows.workspace import Workspace

_SKIPPED = "skipped"


class _Return(NamedTuple):
    source: str  # a file, or a place on a server
    record: Record
    only_listed: bool


@dataclass
class _Tally:
    arrivals: list[Arrival] = field(default_factory=list)
    skips: list[tuple[str, int]] = field(default_factory=list)
    audited: set[int] = field(default_factory=set)  # back from an open audit, changed or not
    matched: int = 0


def collect(
    space: Workspace,
    path: Path | None,
    accept_unchanged: bool,
    new_classes: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
) -> Collected:
    """Read every batch, old ones too, so that a later correction is never missed."""
    store, tally = space.store, _Tally()
    batches = {batch: store.batches.items(batch.id) for batch in store.batches.all() if batch.format != PAGE}
    sent = (item.image_id for items in batches.values() for item in items)
    images = {entry.id: entry.image for entry in store.images.all(ids=sent)}
    latest = next((batch for batch in reversed(batches) if batch.waiting), None)
    with tempfile.TemporaryDirectory() as scratch:
        survey = Survey([], Path(scratch), space.progress)
        if path:
            _sort(
                space,
                survey,
                _files(space, survey, path),
                list(chain(*batches.values())),
                images,
                accept_unchanged,
                tally,
            )
        for batch, items in () if path else batches.items():
            returns = chain(_files(space, survey, space.batch_folder(batch.id)), _fetched(space, survey, batch, items))
            # An older batch may never have been opened, so the user has to name it to accept it.
            _sort(space, survey, returns, items, images, accept_unchanged and batch == latest, tally)
    notes, problems = survey.notes, list(map(survey.shown, survey.problems))
    if path and not tally.matched and not problems:
        raise InputError(f"{path}: no labels here belong to a batch. For other labelled images, use `fieldpick add`.")
    command = f"collect {shlex.quote(str(path))}" if path else "collect"
    with store.actions.recorded(command):
        declare(store, new_classes, rename or {})
        sources, finished = store.labels.sources(), {one.image_id for one in tally.arrivals if not one.weak}
        # A skip overrules its own file's earlier labels, or those that an audit showed, and no one else's.
        skips = [
            (source, id)
            for source, id in tally.skips
            if id not in finished and (id in tally.audited or sources.get(id, (source,))[0] == source)
        ]
        for source, id in skips:
            store.batches.close(id, "skipped")
            store.labels.mark_read(source, id, _SKIPPED)
        finished |= {id for _, id in skips}
        arrivals = [one for one in tally.arrivals if not (one.weak and one.image_id in finished)]
        if blanks := len({one.image_id for one in arrivals if one.weak and not one.labels.objects}):
            notes.append(f"{blanks:,} blank images count as empty. If one is not, label it and collect again.")
        labelled, questions = take_in(space, arrivals, (), notes, command, open_to_new=False)
        held = {one.image_id for one in arrivals} if questions else set()  # a name may still await its answer
        for id in tally.audited - held:
            store.batches.mark_audited(id)
            if all(id != skipped for _, skipped in skips):
                store.batches.close(id, None)
        notes += [
            f"{len(tally.audited):,} images came back from an audit; only those that changed count as collected."
        ] * bool(tally.audited)
    if strays := sorted(set(space.root.glob("batches/[0-9]*")) - {space.batch_folder(batch.id) for batch in batches}):
        notes.append(f"{strays[0]} is not a batch of this store. Take its labels with `fieldpick add` on it.")
    for batch in (one for one in batches if one.waiting and one.written and not space.batch_folder(one.id).exists()):
        notes.append(
            f"{space.batch_folder(batch.id)} is gone. Collect it from its new place, "
            f"or run `fieldpick cancel {batch.id}`."
        )
    waiting = sum(batch.waiting for batch in store.batches.all())
    refuse([*problems, *questions], f"{labelled:,} images were collected; {waiting:,} are still out.", *notes)
    return Collected(labelled, waiting, len(skips), notes)


def cancel(space: Workspace, batch: int | None) -> Cancelled:
    """Give up on the unfinished images of one batch, or of all. Their files stay, and still count if edited."""
    store = space.store
    batches = [one.id for one in store.batches.all() if batch in (None, one.id)]
    if batch is not None and not batches:
        raise InputError(f"There is no batch {batch}. `fieldpick status` lists the open ones.")
    try:
        labelled, notes = collect(space, None, accept_unchanged=False).labelled, []
    except InputError as error:  # a server that is gone must not hold its images for ever
        labelled, notes = 0, [f"Not everything could be collected first; `collect` can still take it later. {error}"]
    waiting = [item for id in batches for item in store.batches.items(id) if item.open]
    with store.atomic():
        for item in waiting:
            store.batches.close(item.image_id, None)
    return Cancelled(len(waiting), labelled, notes)


def _files(space: Workspace, survey: Survey, root: Path) -> Iterator[_Return]:
    """What the label files under `root` say, those in zips too. The newest file comes last, and so counts."""
    survey.around.roots.add(root)
    for place in sorted(
        walk(root) if root.exists() else (), key=lambda file: (file.exists() and file.stat().st_mtime_ns, file)
    ):
        try:
            folder = survey.unpacked(place) if archives.is_zip(place) else place
        except InputError as error:
            survey.problems.append(str(error))
            continue
        for file in walk(folder):
            reading = survey.read(file) if file.suffix.lower() in LABEL_SUFFIXES else None
            source = source_of(space, place / file.relative_to(folder))
            yield from (
                (_Return(source, record, reading.only_lists(record)) for record in reading.records) if reading else ()
            )


def _fetched(space: Workspace, survey: Survey, batch: Sending, items: Sequence[Item]) -> Iterator[_Return]:
    for labeller in dict.fromkeys(item.labeller for item in items) if batch.url else ():
        title = sending.title(space, batch, labeller)
        try:
            records = sending.connect(batch.format, str(batch.url)).fetch(title, survey.notes)
        except InputError as error:
            if batch.written:  # one whose sending failed may not be there at all
                (survey.problems if batch.waiting else survey.notes).append(f"Batch {batch.id}: {error}")
        else:
            yield from (_Return(f"{batch.url} {title}", record, False) for record in records)


def _sort(
    space: Workspace,
    survey: Survey,
    returns: Iterator[_Return],
    items: Sequence[Item],
    images: Mapping[int, ImageRef],
    accept: bool,
    tally: _Tally,
) -> None:
    """Tell which of the `returns` a person has finished or skipped."""
    by_key = defaultdict(list)
    for item in (item for item in items if item.image_id in images):
        by_key[images[item.image_id].digest].append(item)
        by_key[item.stem.casefold()].append(item)
    for source, record, only_listed in returns:
        if not (sendings := _sendings(survey, source, record, by_key)):
            continue
        tally.matched += 1
        id, image = sendings[0].image_id, images[sendings[0].image_id]
        before = space.store.labels.last_read(source, id)
        audit = next((item for item in reversed(sendings) if item.audit), None)
        if record.skipped:
            tally.audited |= {id} if audit and audit.open else set()
            tally.skips += [(source, id)] * (before != _SKIPPED)
            continue
        try:
            labels = fitted(source, record, image.width, image.height)
        except InputError as error:
            survey.problems.append(str(error))
            continue
        if labels.strokes and not labels.objects and not record.reviewed:
            survey.notes.append(f"{source}: {record.image} has only lines or points, and keeps waiting. Draw polygons.")
            continue
        untouched = before in (None, _SKIPPED) and any(same_labels(labels, one.sent) for one in sendings)
        ours = {round(thing.score, 2) for one in sendings for thing in one.sent.objects if thing.score is not None}
        guessed = any(
            one.score is not None and round(one.score, 2) not in ours for one in labels.objects
        )  # by the tool's own model
        finished = record.reviewed or not (untouched or guessed or only_listed)
        if finished or (
            accept and any(item.open for item in sendings) and (untouched or not only_listed or record.reviewed is None)
        ):
            tally.audited |= {id} if audit and audit.open else set()
            confirmed = audit and untouched and same_labels(labels, audit.sent) and labels.tags == audit.sent.tags
            if not confirmed:
                arrival = Arrival(source, id, _as_labels(labels), not finished, bool(record.reviewed))
                tally.arrivals.append(replace(arrival, audited=audit.sent if audit else None))


def _sendings(survey: Survey, source: str, record: Record, by_key: dict[str, list[Item]]) -> list[Item]:
    """Each time that the record's image went out. Our own key settles it; a name has to be clear."""
    if record.origin in by_key:
        return by_key[record.origin]
    stems = (PurePosixPath(name).stem.casefold() for name in (record.image, source))
    named = [] if record.origin else next((by_key[stem] for stem in stems if stem in by_key), [])
    if len({item.image_id for item in named}) > 1:
        survey.problems.append(
            f"{source}: images called {record.image} are in several batches. Put this file in its batch's folder."
        )
        return []
    if not named:
        survey.notes.append(
            f"{source}: {record.image} is in no batch and was passed over. To bring it in, use `fieldpick add`."
        )
    return named


def _as_labels(labels: ImageLabels) -> ImageLabels:
    """Once a person has passed them, a model's certainties no longer apply."""
    return replace(labels, objects=tuple(replace(one, score=None) for one in labels.objects))
