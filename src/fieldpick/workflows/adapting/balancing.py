"""How often each image comes up: the new field as often as the old, and its false alarms most."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images import ImageRef
from fieldpick.store.images import Entry
from fieldpick.workflows.destination import destination
from fieldpick.workflows.workspace import Workspace
from fieldpick.workflows.writing import write_set

_QUIET = 0.15  # the weight of an empty image with no alarm; one with a certain alarm has 1 more
_MOST_COPIES = 20


def emphasis(old: Sequence[Entry], new: Sequence[Entry], alarms: Mapping[int, float]) -> dict[ImageRef, float]:
    """An old image has 1. `alarms` has the surest one of each empty image."""
    weights = {one.image: _QUIET + alarms[one.id] if one.id in alarms else 1.0 for one in new}
    scale = max(1, len(old) / sum(weights.values())) if weights else 1
    return {one.image: 1.0 for one in old} | {image: weight * scale for image, weight in weights.items()}


def export(space: Workspace, weights: Mapping[ImageRef, float], dest: Path, format: str, notes: list[str]) -> Path:
    """A training set in which images are repeated by their weights, with the project's val images."""
    (entries, labels), copies = space.store.labelled(), list[tuple[Entry, str]]()
    for entry in entries:
        count = min(_MOST_COPIES, max(1, round(weights[entry.image]))) if entry.image in weights else 0
        copies += [(entry, "val")] if entry.split == "val" else [(entry, "train")] * count
    items = (
        (Record(entry.image.name, labels[entry.id], reviewed=True, split=split), entry.image)
        for entry, split in space.progress.track(copies, "Exporting", len(copies))
    )
    with destination(dest, f"adapt {space.store.fact('key')}") as out:
        notes += write_set(out.write, FORMATS[format], items, space.store.labels.classes()).notes
        out.withdraw_the_rest(lambda _: False)
    return out.path
