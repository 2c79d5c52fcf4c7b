"""`split`: a new split in which groups stay whole and rare classes get their share."""

from collections import Counter

import numpy as np

from fieldpick.errors import InputError
from fieldpick.results import Split
from fieldpick.workflows import grouping, splits
from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.workspace import Workspace


def split(space: Workspace, by: str | None, val: float, test: float, seed: int) -> Split:
    store, notes = space.store, list[str]()
    if not (val >= 0 <= test and 0 < val + test <= 0.9):
        raise InputError(f"Cannot hold out {val} and {test}. Give shares such as --val 0.1, together at most 0.9.")
    with store.actions.recorded(f"split{f' --by {by}' if by else ''}"):
        ids = {entry.id for entry in store.images.all()}
        if len(ids) < 3:
            raise InputError("There are too few images to split. `fieldpick add` some first.")
        grouping.set_groups(space, by, ids, notes)
        entries, labels, classes = store.images.all(), store.labels.current(), store.labels.classes()
        counts = [
            Counter(one.label for one in labels[entry.id].targets) if entry.id in labels else Counter()
            for entry in entries
        ]
        contents = np.array([[1, *(count[name] for name in classes)] for count in counts])
        # An image that a strategy chose, or a model pre-labelled, would bias a score.
        chosen = store.batches.chosen_images()
        pinned = np.array([entry.id in chosen for entry in entries])
        if sum(bool(entry.group) for entry in entries) >= len(entries) / 2:  # a stray may be from any group
            pinned |= [not entry.group for entry in entries]
        shares = {name: share for name, share in (("val", val), ("test", test)) if share}
        sides, blocks = splits.by_whole_blocks(
            entries, Likeness(entries), contents, pinned, shares, np.random.default_rng(seed)
        )
        if missing := shares.keys() - set(sides):
            raise InputError(
                f"No group is left for {min(missing)}: there are too few, or all were picked from. "
                "Group more finely with --by."
            )
        for entry, side, block in zip(entries, sides, blocks, strict=True):
            store.images.set_split(entry.id, side, "fieldpick", entries[block].id)
        store.set_fact("leaks", [])
    if chosen:
        notes.append(f"{len(chosen):,} images that were picked for training stay in the pool, with their groups.")
    objects = {name: store.labels.object_counts(name) for name in ("pool", *shares)}
    for name, own in objects.items():
        if lacking := [
            label for label, count in own.items() if not count and any(one[label] for one in objects.values())
        ]:
            notes.append(f"{name} has no {', '.join(lacking)}: too few groups hold it.")
    groups = {name: len({block for side, block in zip(sides, blocks, strict=True) if side == name}) for name in objects}
    return Split(dict(Counter(sides)), groups, objects, notes)
