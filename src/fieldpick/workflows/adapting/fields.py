"""The new field's images, taken into the project, and the old ones that the model came with."""

from dataclasses import dataclass

import numpy as np

from fieldpick.errors import InputError
from fieldpick.picking.novelty import FEWEST_IMAGES, Novelty
from fieldpick.store.images import Entry
from fieldpick.workflows import splits
from fieldpick.workflows.adapting import Wish
from fieldpick.workflows.adding import Options, added_with_ids
from fieldpick.workflows.evaluating import independent
from fieldpick.workflows.glancing import embeddings
from fieldpick.workflows.workspace import Workspace

_MOST_COMPARED = 2000


@dataclass
class Fields:
    space: Workspace
    new: set[int]  # ids
    said_empty: set[int]

    def labelled(self, split: str, *, new: bool) -> list[Entry]:
        return [
            one for one in self.space.store.images.all(split=split, state="labelled") if (one.id in self.new) == new
        ]


def taken_in(space: Workspace, wish: Wish, notes: list[str]) -> Fields:
    """The negatives get no label yet. A fifth of the new images is held out, of those with objects and of the rest."""
    store, ids = space.store, []
    for paths, empty in ((wish.paths, None), (wish.positives, None), (wish.negatives, "unlabelled")):
        added, own = added_with_ids(space, list(paths), Options(empty=empty)) if paths else (None, set())
        notes += [*(f"Left out {problem}" for problem in added.left_out), *added.notes] if added else []
        ids.append(own)
    others, positives, negatives = ids
    holding = {
        id for split in ("pool", *splits.HELD_OUT, "gap") for id, own in store.labels.counts(split).items() if own
    }
    if wish.positives and not positives & holding:
        raise InputError(
            f"{wish.positives[0]}: no labelled object was found there. "
            "To choose images to label, run `fieldpick adapt PATH --pick 20`."
        )
    if wrong := store.images.all(ids=negatives & holding):
        notes.append(
            f"{len(wrong):,} negatives have labelled objects, such as {wrong[0].image.name}. Those labels count."
        )
    fields = Fields(space, others | positives | negatives, negatives - holding)
    entries = [one for one in store.images.all(ids=fields.new) if one.state != "skipped"]
    kinds = {one.id: (one.id in holding, one.id in negatives or one.state == "labelled") for one in entries}
    for kind in sorted(set(kinds.values()), reverse=True):
        splits.settle_apart(space, {id for id, own in kinds.items() if own == kind}, notes)
    splits.settle_for_training(space, notes)
    return fields


def strangeness(fields: Fields) -> list[tuple[float, Entry]]:
    """Each new image's distance from the old labelled ones, the largest first. Empty if those are too few."""
    space, rng = fields.space, np.random.default_rng(0)
    sides = space.present(fields.labelled("pool", new=False), []), space.store.images.all(ids=fields.new)
    old, new = ([own[row] for row in np.sort(rng.permutation(len(own))[:_MOST_COMPARED])] for own in sides)
    if len(old) < FEWEST_IMAGES or not new:
        return []
    groups = np.array(independent(old))
    known, fresh = (embeddings(space, [one.image for one in own]) for own in (old, new))
    distances = Novelty(known, groups if len(set(groups.tolist())) > 1 else np.arange(len(old)))(fresh)
    return sorted(zip(distances.tolist(), new, strict=True), key=lambda pair: -pair[0])
