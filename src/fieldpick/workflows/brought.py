"""A split that the user brings: it is kept, and its leaks are reported."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.pairing import split_named
from fieldpick.workflows.splits import HELD_OUT
from fieldpick.workflows.survey import Find, Survey
from fieldpick.workflows.workspace import Workspace


def wanted_splits(
    space: Workspace, survey: Survey, finds: Sequence[Find], files: list[Path], split: str | None, notes: list[str]
) -> dict[Path, str]:
    """The split that was asked for, or that a data set's layout shows."""
    if split:
        return dict.fromkeys(files, split)
    named = survey.splits(finds)
    wanted = {file: named[file].replace("train", "pool") for file in files if file in named}
    counts = Counter(wanted.values())
    if len(counts) < 2 and not (counts.keys() - {"pool"} and _train_is_beside(space, survey)):
        return {}
    notes.append(f"The set's own split was kept: {', '.join(f'{count:,} {name}' for name, count in counts.items())}.")
    return wanted


def _train_is_beside(space: Workspace, survey: Survey) -> bool:
    """test/ alone may be any folder, unless train/ beside it was added before."""
    folders = {entry.image.path.parent for entry in space.store.images.all(split="pool")}
    parents = {root.parent for root in survey.around.roots}
    return any(
        split_named(folder.relative_to(parent).parts[:1]) == "train"
        for folder in folders
        for parent in parents
        if folder.is_relative_to(parent)
    )


def keep(space: Workspace, wanted: Sequence[tuple[int, Path, str]], notes: list[str]) -> None:
    """Of two copies of one image on different sides, the held-out one wins."""
    every = space.store.images.all() if wanted else []
    entries, clashes = {entry.id: (entry.split, entry.split_by, entry.image.path) for entry in every}, set()
    for id, path, split in wanted:
        now, by, home = entries[id]
        if split != now and path != home and (by == "user" or now == "pool"):
            clashes.add(id)
            if now in HELD_OUT:
                continue
        if (split, "user") != (now, by) and (split != "pool" or by == "user"):
            space.store.images.set_split(id, split, "user")
            entries[id] = split, "user", home
    if clashes:
        notes.append(f"{len(clashes):,} images are in two splits. Each is held out, and not trained on.")


def note_leaks(space: Workspace) -> list[str]:
    """Held-out images that have a twin, the next frame or their group in another split. `status` repeats it."""
    held_out = any(split in HELD_OUT for split, _ in space.store.images.counts())
    entries, notes = space.store.images.all() if held_out else [], []
    splits, likeness = np.array([entry.split for entry in entries]), cache(lambda: Likeness(entries))
    for split in HELD_OUT if held_out else ():
        rows, others = np.flatnonzero(splits == split).tolist(), (splits != split) & (splits != "gap")
        groups = {
            entry.group: row for row, entry in enumerate(entries) if entry.group and entry.split_by and others[row]
        }
        if any(entries[row].split_by == "user" for row in rows):  # otherwise a new image will follow its group
            groups |= {entry.group: row for row, entry in enumerate(entries) if entry.group and others[row]}
        brought = [row for row in rows if entries[row].split_by == "user"]
        twins = {row: groups[group] for row in rows if (group := entries[row].group) and group in groups}
        alike = np.flatnonzero(likeness().beside(others)[brought]).tolist() if brought else []
        if leaking := {*twins, *(brought[at] for at in alike)}:
            first = min(leaking)
            twin = (
                twins[first]
                if first in twins
                else next(row for row in likeness().around(np.array([first])) if others[row])
            )
            one, other = entries[first].image.name, entries[twin].image.name
            notes.append(
                f"{len(leaking):,} of your {len(rows):,} {split} images have a near-duplicate, "
                "the next frame or their group "
                f"in another split ({one} and {other}, for one). Scores on them may be too high; "
                "`fieldpick split` splits anew."
            )
    space.store.set_fact("leaks", notes)
    return notes
