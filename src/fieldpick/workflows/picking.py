"""`pick`: choosing the images of a batch."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from fieldpick.errors import InputError, choose
from fieldpick.files import Namer
from fieldpick.formats import Holds
from fieldpick.formats.registry import FORMATS
from fieldpick.labels import CONFIDENT, ImageLabels
from fieldpick.options import Uncertainty
from fieldpick.picking import Evidence, Pick, chance
from fieldpick.picking.registry import STRATEGIES
from fieldpick.results import Batch
from fieldpick.store.batches import Item
from fieldpick.store.images import Entry
from fieldpick.workflows import sending, splits
from fieldpick.workflows.groups import first_unalike
from fieldpick.workflows.selection import selected
from fieldpick.workflows.workspace import BEATEN, BROUGHT, Workspace
from fieldpick.workflows.writing import safe_name

if TYPE_CHECKING:
    from fieldpick.workflows.opening import Opened

_ENOUGH_VAL = 30  # and a tenth of the training images, once that is more


@dataclass(frozen=True)
class Request:
    count: int
    strategy: str = "auto"
    to: str = "labelme"
    split: str | None = None
    seed: int = 0
    url: str | None = None
    labellers: Sequence[str] = ()
    within: Sequence[str] = ()
    uncertainty: Uncertainty = field(default_factory=Uncertainty)
    model: object = None  # a kind, or the user's own
    rename: Mapping[str, str] = field(default_factory=dict)  # the classes of the user's model
    insist: bool = False  # on that model, even where the project's is better

    def check(self, space: Workspace) -> None:
        """Refuse now what would otherwise fail after minutes of work."""
        if (task := space.settings.task) not in choose("strategy", self.strategy, STRATEGIES).tasks:
            fitting = ", ".join(name for name, one in STRATEGIES.items() if task in one.tasks)
            raise InputError(f"{self.strategy} needs objects, and this project is {task}. Choose from: {fitting}.")
        choose("labelling tool", self.to, FORMATS)
        if self.count < 1:
            raise InputError(f"Cannot pick {self.count} images. Ask for 1 or more.")
        if len({name.casefold() for name in self.labellers if re.fullmatch(r"\w[\w-]{0,19}", name)}) < len(
            self.labellers
        ):
            raise InputError("Labellers' names become folders: each must be its own, of up to 20 letters and digits.")
        if self.within:
            selected(space.store.images.all(), self.within)
        if self.url:
            sending.connect(self.to, self.url).check()


def adopt(space: Workspace, request: Request) -> "Opened | None":
    """The user's model, as the request names it or as it is remembered. It is refused now if it does not fit."""
    if request.model is None and not (space.lent or space.store.fact(BROUGHT)):
        return None
    from fieldpick.workflows import guiding

    return guiding.adopt(space, request.model, request.rename, STRATEGIES[request.strategy].needs)


def pick(space: Workspace, request: Request, brought: "Opened | None" = None) -> Batch:
    """`brought` is what `adopt` gave. A batch with no folder means that nothing is left to pick."""
    store, notes, count, split = space.store, list[str](), request.count, request.split
    batches = store.batches.all()
    if stopped := next((one for one in batches if not one.written and one.waiting), None):
        return sending.send(space, stopped, ["This batch was picked by a command that was stopped."])
    guide = None if split in splits.HELD_OUT else _guide(space, request, brought, notes)
    splits.settle_for_picking(
        space, notes, look=bool(guide or store.rounds.last()) or STRATEGIES[request.strategy].needs == "candidates"
    )
    rng, entries = np.random.default_rng([request.seed, len(batches)]), store.images.all()
    offered = [
        one for one in (selected(entries, request.within) if request.within else entries) if one.state == "unlabelled"
    ]
    pool = [] if split in splits.HELD_OUT else space.present([one for one in offered if one.split == "pool"], notes)
    # Val images from one folder alone would no longer be a fair draw.
    no_val = split == "pool" or (request.within and not split)
    held = [] if no_val else space.present([one for one in offered if one.split == (split or "val")], notes)
    held_count = min(len(held), max(_val_wanted(space, count), count - len(pool)))
    done = [entry.fingerprint for entry in entries if entry.state in ("labelled", "out")]
    items = _from_pool(space, pool, replace(request, count=count - held_count), guide, done, rng, notes) if pool else []
    for one in _unalike(lambda asked: chance.pick(Evidence(len(held)), asked, rng), held, held_count, done):
        entry = held[one.image]
        reason = f"drawn at random for {entry.split}; no pre-labels, so that the score stays unbiased"
        items.append(Item(entry.id, entry.image.name, 0.0, reason, _blank(space, entry)))
    if not items:
        return Batch(None, [], notes)
    if len(items) < count:
        notes.append(f"Only {len(items):,} images were left to pick.")
    if waiting := sum(one.waiting for one in batches):
        notes.append(
            f"{waiting:,} images of earlier batches are still out. Label them any time, or run `fieldpick cancel`."
        )

    id, namer = batches[-1].id + 1 if batches else 1, Namer()
    while space.batch_folder(id).exists():  # from before the store was restored from a backup
        id += 1
    items = [
        replace(
            item,
            stem=namer.distinct(PurePosixPath(safe_name(item.stem, flat=True))).stem,
            sent=sending.as_sent(item.sent, FORMATS[request.to]),
            labeller=labeller,
        )
        for item, labeller in zip(items, cycle(request.labellers or [""]))
    ]
    store.batches.create(id, request.strategy, request.to, request.url, items)
    return sending.send(space, store.batches.all()[-1], notes)


def _guide(space: Workspace, request: Request, brought: "Opened | None", notes: list[str]) -> "Opened | None":
    needs = STRATEGIES[request.strategy].needs
    if not (brought or space.store.rounds.last() or (needs != "nothing" and space.store.labels.predicted())):
        return None
    # Imported here, so that a first batch drawn at random needs neither torch nor weights.
    from fieldpick.workflows.guiding import guide

    return guide(space, needs, notes, request.model, brought, request.insist)


def _blank(space: Workspace, entry: Entry) -> ImageLabels:
    return ImageLabels(entry.image.width, entry.image.height, class_map=space.settings.task == "semantic")


def _val_wanted(space: Workspace, count: int) -> int:
    counts = space.store.images.counts()
    have, training = (counts.get((split, "labelled"), 0) + counts.get((split, "out"), 0) for split in ("val", "pool"))
    return max(0, min(count // 4, max(_ENOUGH_VAL, (training + count) // 10) - have))


def _unalike(
    ranking: Callable[[int], list[Pick]], offered: Sequence[Entry], count: int, done: Sequence[int]
) -> list[Pick]:
    """The ranking's first `count` that are no twins of each other or of `done`; twins only where those run out."""
    for asked in (2 * count, 50 * count) if count else ():
        picks = ranking(asked)
        rows = first_unalike([offered[one.image].fingerprint for one in picks], done, count)
        if len(rows) == count or len(picks) < asked or asked > 2 * count:
            twins = sorted(set(range(len(picks))) - set(rows))
            return [picks[row] for row in [*rows, *twins][:count]]
    return []


def _from_pool(
    space: Workspace,
    pool: list[Entry],
    request: Request,
    guide: "Opened | None",
    done: list[int],
    rng: np.random.Generator,
    notes: list[str],
) -> list[Item]:
    strategy, evidence = STRATEGIES[request.strategy], Evidence(len(pool))
    if strategy.needs == "candidates" or (guide and strategy.needs != "nothing"):
        from fieldpick.workflows.evidence import gather

        pool, evidence = gather(space, pool, strategy.needs, request.uncertainty, guide, request.count, rng, notes)
    picks = _unalike(lambda asked: strategy.pick(evidence, asked, rng), pool, request.count, done)
    entries, items = [pool[one.image] for one in picks], []
    guesses: Iterable[ImageLabels] = (_blank(space, entry) for entry in entries)
    if guide:
        from fieldpick.workflows.guessing import predictions

        exact = space.settings.task == "semantic" and Holds.CLASS_MAPS in FORMATS[request.to].holds
        guesses = predictions(space, guide.model, [entry.image for entry in entries], CONFIDENT, polygons=not exact)
    store = space.store
    added = {} if space.lent or store.fact(BROUGHT) else store.labels.predicted(store.fact(BEATEN) or 0)
    for one, entry, guess in zip(
        picks, entries, space.progress.track(guesses, "Pre-labelling", len(picks)), strict=True
    ):
        if imported := entry.id in added and space.store.labels.prediction(entry.id):
            guess = replace(
                imported,
                objects=tuple(thing for thing in imported.objects if thing.score is None or thing.score >= CONFIDENT),
            )
        items.append(Item(entry.id, entry.image.name, one.score, one.reason, guess))
    return items
