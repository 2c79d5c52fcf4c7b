"""Which images are held out, so that evaluation does not leak."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fieldpick.store.images import Entry
from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.workspace import Workspace

HELD_OUT = ("val", "test")
_FEWEST = 10  # with fewer images, none can be spared


def bring(space: Workspace, wanted: Sequence[tuple[int, Path, str]], notes: list[str]) -> None:
    """Keep the user's split. Of two copies of one image on different sides, the held-out one wins."""
    entries = (
        {entry.id: (entry.split, entry.split_by, entry.image.path) for entry in space.store.images.all()}
        if wanted
        else {}
    )
    clashes = set()
    with space.store.atomic():
        for id, path, split in wanted:
            now, by, home = entries[id]
            if split != now and path != home and (by == "user" or now == "pool"):
                clashes.add(id)
                if now in HELD_OUT:
                    continue
            if split != "pool" or (now != "pool" and by == "user"):
                space.store.images.set_split(id, split, "user")
                entries[id] = split, "user", home
    if clashes:
        notes.append(f"{len(clashes):,} images are in two splits. Each is held out, and not trained on.")


def leaks(space: Workspace) -> list[str]:
    """Notes on the user's held-out images that have a near-duplicate or a neighbouring frame in the pool."""
    entries = space.store.images.all()
    pool, likeness, notes = np.array([entry.split == "pool" for entry in entries]), Likeness(entries), []
    for split in HELD_OUT:
        rows = [row for row, entry in enumerate(entries) if (entry.split, entry.split_by) == (split, "user")]
        twins = [(row, near.argmax()) for row in rows if (near := likeness.near(np.array([row]))[0] & pool).any()]
        if twins:
            one, other = (entries[row].image.path.name for row in twins[0])
            notes.append(
                f"{len(twins):,} of your {len(rows):,} {split} images have a near-duplicate "
                f"or the next frame in the pool ({one} and {other}, for one). "
                "Your split is kept, but scores on it may be too high."
            )
    return notes


def settle_for_picking(space: Workspace, notes: list[str], *, look: bool) -> None:
    """Decide the split of every image that has none yet. With `look`, the encoder helps to find twins."""
    entries = space.store.images.all()
    brought = {entry.split for entry in entries if entry.split_by == "user"}
    shares = {} if "val" in brought else {split: 0.1 for split in HELD_OUT if split not in brought}
    _settle(space, entries, shares, notes, look)


def settle_for_training(space: Workspace, notes: list[str]) -> None:
    """The same for labelled images alone, so that training never waits for a look at the whole pool."""
    entries = space.store.images.all()
    shares = dict.fromkeys(HELD_OUT, 0.1)
    if any(entry.split_by == "user" and entry.split in HELD_OUT for entry in entries):
        shares = {}
    elif any(entry.state != "labelled" for entry in entries):
        shares = {"val": 0.15}  # labels are scarce, and a test set can still be drawn from the rest
    if any(entry.state == "labelled" and not entry.split_by for entry in entries):
        _settle(
            space, [one for one in entries if one.state == "labelled" or one.split_by], shares, notes, True, "labelled"
        )


def _settle(
    space: Workspace,
    entries: list[Entry],
    shares: Mapping[str, float],
    notes: list[str],
    look: bool,
    state: str | None = None,
) -> None:
    if all(entry.split_by for entry in entries):
        return
    entries = space.present(entries, [])
    needed = shares or any(entry.split_by == "fieldpick" and entry.split in HELD_OUT for entry in entries)
    embeddings = space.reader.embeddings([entry.image for entry in entries]) if look and needed else None
    splits, groups = assign(entries, Likeness(entries, embeddings), shares, state)
    with space.store.atomic():
        for entry, split, group in zip(entries, splits, groups, strict=True):
            if not entry.split_by:
                space.store.images.set_split(entry.id, split, "fieldpick")
                space.store.images.set_group(entry.id, entries[group].id)
    new = [split for entry, split in zip(entries, splits, strict=True) if not entry.split_by]
    aside = [f"{new.count(split):,} for {split}" for split in HELD_OUT if split in new]
    aside += [f"{new.count('gap'):,} that are too like held-out ones to train on"] * ("gap" in new)
    if aside:
        notes.append(f"Of {len(new):,} images, these were set aside: {', '.join(aside)}.")
    if shares and "val" not in splits:
        notes.append(
            "No image could be held out for val: there are too few, or all are alike. "
            "For a score, add images from another place or day with `fieldpick add PATH --split val`."
        )


def assign(
    entries: Sequence[Entry], likeness: Likeness, shares: Mapping[str, float], state: str | None = None
) -> tuple[list[str], np.ndarray]:
    """Each image's split, and the row that names its group. `shares` are of the images in `state`, gaps included."""
    splits = np.array([entry.split for entry in entries], "U4")
    free = np.array([not entry.split_by for entry in entries])
    ours = np.array([entry.split_by == "fieldpick" for entry in entries])
    counted = np.array([state in (None, entry.state) for entry in entries])
    groups, new = np.arange(len(entries)), int(free.sum())
    if not new:
        return splits.tolist(), groups
    splits[free & likeness.around(np.flatnonzero(ours & np.isin(splits, HELD_OUT)))] = "gap"
    free &= splits == "pool"
    taken = ~free & (splits != "gap")
    # A long group, such as a video, is cut into blocks; what borders a held-out block becomes a gap.
    longest = max(4, min(len(entries) // 70, 30))
    whole = likeness.groups(np.flatnonzero(free))
    blocks = [block for group in whole for block in np.array_split(group, -(-len(group) // longest))]
    for block in blocks:
        groups[block] = block[0]
    rng = np.random.default_rng(int(min(entry.image.digest for entry in entries)[:12], 16))
    strata, gaps = likeness.strata(rng), -(-int((splits[counted] == "gap").sum()) // max(len(shares), 1))
    for split, share in shares.items() if counted.sum() >= _FEWEST else ():
        room = min(
            int(share * counted.sum()) - int((splits[counted] == split).sum()) - gaps, max(1, int(2 * share * new))
        )
        for index in _in_proportion(blocks, strata, free, rng):
            if room <= 0:
                break
            block = blocks[index][:room]
            around = likeness.around(block)
            while len(block) > 1 and (around & free).sum() > room:  # the last block has to fit
                around = likeness.around(block := block[: len(block) // 2])
            cost = int((around & free).sum())
            if cost <= room and free[block].all() and not (around & taken & (splits != split)).any():
                splits[around & free] = "gap"
                splits[block], taken[block] = split, True
                free &= ~around
                room -= cost
    return splits.tolist(), groups


def _in_proportion(
    blocks: Sequence[np.ndarray], strata: np.ndarray, free: np.ndarray, rng: np.random.Generator
) -> list[int]:
    """The free blocks in a random order, any start of which holds each kind of scene in about its share."""
    sizes, drawn, turns = np.bincount(strata[free]), np.zeros(strata.max() + 1), {}
    for index in rng.permutation(len(blocks)).tolist():
        block = blocks[index]
        if free[block].all():
            stratum = strata[block[0]]
            turns[index] = (drawn[stratum] + rng.random() * len(block)) / sizes[stratum]
            drawn[stratum] += len(block)
    return sorted(turns, key=turns.__getitem__)
