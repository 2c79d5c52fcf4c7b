"""Images that the user says are empty: what the model sees in them, and their labels."""

from collections.abc import Sequence
from typing import NamedTuple

from fieldpick.labels import CONFIDENT, Annotation
from fieldpick.models import Model
from fieldpick.store.images import Entry
from fieldpick.workflows.guessing import predictions
from fieldpick.workflows.picking import blank
from fieldpick.workflows.workspace import Workspace

_SOURCE = "adapt --negatives"
_FAINT = 0.1
_MOST_WITHHELD = 0.1  # of the images: where more look real, it is the model that is wrong


class Alarm(NamedTuple):
    entry: Entry
    objects: tuple[Annotation, ...]
    withheld: bool = False  # it looks so real that it was not labelled as empty

    @property
    def score(self) -> float:
        return max((one.score or 0 for one in self.objects), default=0)


def alarms_in(space: Workspace, model: Model, entries: Sequence[Entry]) -> list[Alarm]:
    """For each image, the surest first."""
    found = predictions(space, model, [entry.image for entry in entries], _FAINT, polygons=False)
    found = space.progress.track(found, "Looking for false alarms", len(entries))
    return sorted(map(Alarm, entries, (labels.objects for labels in found), strict=True), key=lambda one: -one.score)


def labelled_empty(space: Workspace, alarms: Sequence[Alarm], real: float) -> list[Alarm]:
    """Store their labels, except for a few with an object as sure as `real`. Labels that exist stay."""
    most, bar = max(1, int(_MOST_WITHHELD * len(alarms))), max(real, CONFIDENT)
    alarms = [
        one._replace(withheld=row < most and one.score >= bar and one.entry.state != "labelled")
        for row, one in enumerate(alarms)
    ]
    with space.store.actions.recorded(_SOURCE):
        for entry in (one.entry for one in alarms if not one.withheld and one.entry.state != "labelled"):
            space.store.labels.save(entry.id, blank(space, entry), _SOURCE)
    return alarms
