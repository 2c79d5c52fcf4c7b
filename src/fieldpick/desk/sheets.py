"""What each image shows on the page, and the saving of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fieldpick.errors import InputError, StaleError
from fieldpick.labels import IGNORE_LABEL, Annotation, ImageLabels
from fieldpick.labels.moving import patches
from fieldpick.store import Store
from fieldpick.store.images import Entry

MOST_OBJECTS = 5_000
_SHOWN = 0.5  # below this certainty, more pre-labels have to be deleted than can be kept
_SOURCE = "the labelling page"


@dataclass(frozen=True)
class Sheet:
    """One image as a labeller gets it."""

    id: int
    name: str
    state: str
    split: str
    reason: str  # why it was picked
    revision: str  # names what is stored; a save has to give it back
    labels: ImageLabels  # its draft, or else its labels, or else its pre-labels
    draft: bool
    hints: tuple[Annotation, ...]  # all that the model saw, however faintly


class Sheets:
    def __init__(self, store: Store) -> None:
        self._store = store

    def entry(self, id: int) -> Entry:
        if not (entries := self._store.images.all(ids=[id])):
            raise InputError(f"The project has no image {id}.")
        return entries[0]

    def get(self, id: int) -> Sheet:
        store, entry = self._store, self.entry(id)
        revision = store.drafts.revision(id)  # first, so that a change by another process makes it old
        draft, queued = store.drafts.get(id), store.batches.queued(id)
        reason, sent = queued or ("", ImageLabels(entry.image.width, entry.image.height))
        sent = sent.renamed(aliases := store.labels.aliases())
        labels = draft.renamed(aliases) if draft else store.labels.of(id) or confident(sent)
        return Sheet(
            *(id, entry.image.name, entry.state, entry.split, reason, revision),
            patches(labels) if labels.class_map else labels,
            draft is not None,
            () if sent.class_map else sent.targets,
        )

    def save(self, id: int, revision: str, objects: Sequence[Annotation], labeller: str) -> str:
        with self._store.atomic():
            sheet = self.get(id)
            labels = self._filled(sheet, objects)
            if sheet.revision != revision and _same(labels, sheet.labels):  # it came twice
                return sheet.revision
            _check(sheet, revision)
            if self._is_stored(id, labels):
                self._store.drafts.drop(id)
            else:
                self._store.drafts.save(id, labeller, labels)
            return self._store.drafts.revision(id)

    def accept(self, id: int, revision: str, objects: Sequence[Annotation], seconds: float) -> None:
        store = self._store
        with store.atomic():
            sheet = self.get(id)
            labels = self._filled(sheet, [replace(one, score=None) for one in objects])
            if (unchanged := self._is_stored(id, labels)) and sheet.revision != revision:  # it came twice
                return
            _check(sheet, revision)
            if labels.objects and not unchanged:
                store.drafts.save(id, "", labels)  # so that `undo` leaves the work as a draft
            with store.actions.recorded(f"label {sheet.name}", only=[id]):
                if not unchanged:
                    store.labels.save(id, labels, _SOURCE)
                store.drafts.drop(id)
            store.drafts.spend(id, seconds)

    def skip(self, id: int, revision: str, seconds: float) -> None:
        """A skipped image keeps its draft. A labelled one keeps its labels, and drops the draft."""
        store = self._store
        with store.actions.recorded(f"skip {self.entry(id).image.name}", only=[id]):
            if (sheet := self.get(id)).state == "skipped":
                return
            _check(sheet, revision)
            if sheet.state == "labelled":
                store.drafts.drop(id)
            else:
                store.batches.close(id, "skipped")
            store.drafts.spend(id, seconds)

    def rewrite(self, sheet: Sheet, objects: Sequence[Annotation]) -> None:
        """Change objects and nothing else: a labelled image stays so, and one that waits gets a draft."""
        if sheet.state == "labelled" and not sheet.draft:
            self._store.labels.save(sheet.id, self._filled(sheet, objects), _SOURCE)
        else:
            self._store.drafts.save(sheet.id, "", self._filled(sheet, objects))

    def _is_stored(self, id: int, labels: ImageLabels) -> bool:
        stored = self._store.labels.of(id)
        return stored is not None and _same(labels, patches(stored) if stored.class_map else stored)

    def _filled(self, sheet: Sheet, objects: Sequence[Annotation]) -> ImageLabels:
        if len(objects) > MOST_OBJECTS:
            raise InputError(f"{sheet.name}: {len(objects):,} objects are over the page's limit of {MOST_OBJECTS:,}.")
        labels = replace(sheet.labels, objects=tuple(objects)).renamed(self._store.labels.aliases())
        classes = self._store.labels.classes()
        if strange := {one.label for one in labels.objects} - {*classes, IGNORE_LABEL}:
            raise InputError(f"{sheet.name}: there is no class {min(strange)!r}. They are: {', '.join(classes)}.")
        marked = (replace(one, ignore=True) if one.label == IGNORE_LABEL else one for one in labels.objects)
        return replace(labels, objects=tuple(marked))


def confident(sent: ImageLabels) -> ImageLabels:
    """The pre-labels that are shown."""
    sure = (one for one in sent.objects if sent.class_map or one.score is None or one.score >= _SHOWN)
    return replace(sent, objects=tuple(sure))


def _same(one: ImageLabels, other: ImageLabels) -> bool:
    def content(labels: ImageLabels) -> list[object]:
        return [(own.label, own.parts, own.score, own.ignore, dict(own.attributes)) for own in labels.objects]

    return content(one) == content(other)


def _check(sheet: Sheet, revision: str) -> None:
    if sheet.revision != revision:
        raise StaleError(
            f"{sheet.name} was changed elsewhere since you opened it, so this was not saved. Open it again."
        )
