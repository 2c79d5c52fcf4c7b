"""Which images are held out, so that evaluation does not leak."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from fieldpick.store.images import Entry
from fieldpick.workflows.balancing import balanced
from fieldpick.workflows.glancing import embeddings
from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.workspace import Workspace

HELD_OUT = ("val", "test")
_FEWEST = 10  # with fewer images, none can be spared
_MOST_MISFITS = 500  # blocks in a row that cannot be held out


def settle_for_picking(space: Workspace, notes: list[str], *, look: bool) -> None:
    """Decide the split of every image that has none yet. With `look`, the encoder helps to find twins."""
    entries = space.store.images.all()
    brought = {entry.split for entry in entries if entry.split_by == "user"}
    shares = {} if "val" in brought else {split: 0.1 for split in HELD_OUT if split not in brought}
    _settle(space, entries, shares, notes, look)


def settle_for_training(space: Workspace, notes: list[str]) -> None:
    """The same for labelled images alone, so that training never waits for a look at the whole pool."""
    if all(entry.split_by for entry in space.store.images.all(state="labelled")):
        return
    entries = space.store.images.all()
    shares = dict.fromkeys(HELD_OUT, 0.1)
    if any(entry.split_by == "user" and entry.split in HELD_OUT for entry in entries):
        shares = {}
    elif any(entry.state != "labelled" for entry in entries):
        shares = {"val": 0.15}  # labels are scarce, and a test set can still be drawn from the rest
    entries = [one for one in entries if one.state == "labelled" or one.split_by]
    _settle(space, entries, shares, notes, True, lambda entry: entry.state == "labelled")


def settle_apart(space: Workspace, ids: Collection[int], notes: list[str]) -> None:
    """The same for images that need held-out ones of their own, such as a new field's."""
    entries = [one for one in space.store.images.all() if one.split_by or one.id in ids]
    _settle(space, entries, {"val": 0.2}, notes, True, lambda entry: entry.id in ids)


def _settle(
    space: Workspace,
    entries: list[Entry],
    shares: Mapping[str, float],
    notes: list[str],
    look: bool,
    counts: Callable[[Entry], bool] = lambda entry: True,
) -> None:
    if all(entry.split_by for entry in entries):
        return
    entries = space.present(entries, [])
    needed = shares or any(entry.split_by == "fieldpick" and entry.split in HELD_OUT for entry in entries)
    grouped = any(entry.group and not entry.split_by for entry in entries)
    likeness = Likeness(entries, embeddings(space, [entry.image for entry in entries]) if look and needed else None)
    splits, blocks = _assign_groups(entries, likeness, shares) if grouped else assign(entries, likeness, shares, counts)
    with space.store.atomic():
        for entry, split, block in zip(entries, splits, blocks, strict=True):
            if not entry.split_by:
                space.store.images.set_split(entry.id, split, "fieldpick", entries[block].id)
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
    entries: Sequence[Entry],
    likeness: Likeness,
    shares: Mapping[str, float],
    counts: Callable[[Entry], bool] = lambda entry: True,
) -> tuple[list[str], np.ndarray]:
    """Each image's split, and the row that names its block. `shares` are of those that `counts`, gaps included."""
    splits = np.array([entry.split for entry in entries], "U4")
    free = np.array([not entry.split_by for entry in entries])
    ours = np.array([entry.split_by == "fieldpick" for entry in entries])
    counted = np.array(list(map(counts, entries)))
    groups, new = np.arange(len(entries)), int(free.sum())
    if not new:
        return splits.tolist(), groups
    splits[free & likeness.beside(ours & np.isin(splits, HELD_OUT))] = "gap"
    free &= splits == "pool"
    taken = ~free & (splits != "gap")
    blocks = _blocks(likeness, np.flatnonzero(free))
    for block in blocks:
        groups[block] = block[0]
    rng = _own_rng(entries)
    strata, gaps = likeness.strata(rng), -(-int((splits[counted] == "gap").sum()) // max(len(shares), 1))
    for split, share in shares.items() if counted.sum() >= _FEWEST else ():
        room = min(
            int(share * counted.sum()) - int((splits[counted] == split).sum()) - gaps, max(1, int(2 * share * new))
        )
        misfits = 0
        for index in _in_proportion(blocks, strata, free, rng):
            if room <= 0 or (misfits := misfits + 1) > _MOST_MISFITS:
                break
            block = blocks[index][:room]
            around = likeness.around(block)
            while len(block) > 1 and free[around].sum() > room:  # the last block has to fit
                around = likeness.around(block := block[: len(block) // 2])
            cost = int(free[around].sum())
            if cost <= room and free[block].all() and not (taken[around] & (splits[around] != split)).any():
                splits[around[free[around]]] = "gap"
                splits[block], taken[block] = split, True
                free[around], room, misfits = False, room - cost, 0
    return splits.tolist(), groups


def _assign_groups(
    entries: Sequence[Entry], likeness: Likeness, shares: Mapping[str, float]
) -> tuple[list[str], np.ndarray]:
    """As `assign`, where new images have named groups. One that joins a group goes where that is."""
    splits = np.array([entry.split for entry in entries], "U4")
    homes = {
        entry.group: entry.split
        for entry in entries
        if entry.group and entry.split_by == "fieldpick" and entry.split != "gap"
    }
    for row, entry in enumerate(entries):
        splits[row] = entry.split if entry.split_by else homes.get(entry.group or "", "pool")
    free = np.array([not entry.split_by and entry.group not in homes for entry in entries])
    enough = len({entries[row].group or row for row in np.flatnonzero(free).tolist()}) >= _FEWEST
    shares = {
        split: share for split, share in shares.items() if free.sum() >= _FEWEST and (enough or split not in splits)
    }
    sides, blocks = by_whole_blocks(entries, likeness, free[:, None] * 1, ~free, shares, _own_rng(entries), 0.125)
    splits[free] = np.array(sides)[free]
    ours = np.array([entry.split_by != "user" for entry in entries])
    splits[likeness.beside(ours & np.isin(splits, HELD_OUT)) & (splits == "pool")] = "gap"
    return splits.tolist(), blocks


def by_whole_blocks(
    entries: Sequence[Entry],
    likeness: Likeness,
    contents: np.ndarray,
    pinned: np.ndarray,
    shares: Mapping[str, float],
    rng: np.random.Generator,
    largest: float = 0.6,
) -> tuple[list[str], np.ndarray]:
    """Splits and blocks in which each named group stays whole, unless it has over the `largest` share of the images.

    `contents` is (images, 1 + classes), as `balanced` takes it. `pinned` images, and their blocks, stay in the pool.
    """
    members = defaultdict(list)
    for row, entry in enumerate(entries):
        members[entry.group].append(row)
    whole = [rows for name, rows in members.items() if name and len(rows) <= largest * len(entries)]
    whole = whole if len(whole) > len(shares) or sum(map(len, whole)) < len(entries) else []
    loose = np.setdiff1d(np.arange(len(entries)), [row for rows in whole for row in rows])
    blocks = [*map(np.array, whole), *_blocks(likeness, loose)]
    movable = np.array([not pinned[block].any() for block in blocks])
    splits, names = np.full(len(entries), "pool"), np.arange(len(entries))
    for block, side in zip(
        blocks, balanced(np.array([contents[block].sum(0) for block in blocks]), movable, shares, rng), strict=True
    ):
        splits[block], names[block] = side, block[0]
    for split in reversed(HELD_OUT):
        splits[likeness.beside(splits == split) & (splits != split)] = "gap"
    return splits.tolist(), names


def _blocks(likeness: Likeness, rows: np.ndarray) -> list[np.ndarray]:
    """A long run of alike images, such as a video, is cut; what borders a held-out block becomes a gap."""
    longest = max(4, min(likeness.count // 70, 30))
    cut = (
        np.array_split(one, -(-len(one) // longest)) if len(one) > longest else [one] for one in likeness.groups(rows)
    )
    return [block for blocks in cut for block in blocks]


def _own_rng(entries: Sequence[Entry]) -> np.random.Generator:
    return np.random.default_rng(int(min(entry.image.digest for entry in entries)[:12], 16))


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
