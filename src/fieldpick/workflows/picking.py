"""`pick`: choosing the images of a batch."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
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
from fieldpick.picking import Evidence, Pick, Strategy, chance
from fieldpick.picking.registry import SIMULATED, STRATEGIES
from fieldpick.results import Batch
from fieldpick.store.batches import PAGE, Item
from fieldpick.store.images import Entry
from fieldpick.workflows import sending, splits
from fieldpick.workflows.examples import Example, ranked
from fieldpick.workflows.groups import first_unalike
from fieldpick.workflows.offering import Truth, offer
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
    like: Sequence[Example] = ()  # in place of a strategy
    own: Strategy | None = None  # in place of the one that `strategy` names
    truth: Truth | None = None  # in a simulation, for a strategy that may see it
    among: Collection[int] | None = None  # the ids of a new field, which gets val images of its own

    @property
    def rule(self) -> Strategy:
        return self.own or SIMULATED[self.strategy]

    def check(self, space: Workspace) -> None:
        """Refuse now what would otherwise fail after minutes of work."""
        check_task(self.strategy, choose("strategy", self.strategy, STRATEGIES), space.settings.task)
        choose("labelling tool", self.to, FORMATS)
        if self.count < 1:
            raise InputError(f"Cannot pick {self.count} images. Ask for 1 or more.")
        if len({name.casefold() for name in self.labellers if re.fullmatch(r"\w[\w-]{0,19}", name)}) < len(
            self.labellers
        ):
            raise InputError("Labellers' names become folders: each must be its own, of up to 20 letters and digits.")
        if self.like and (self.strategy != "auto" or self.split in splits.HELD_OUT):
            raise InputError("--like chooses the images by itself. Leave --strategy and --split out.")
        if self.within:
            selected(space.store.images.all(), self.within)
        if self.url:
            sending.connect(self.to, self.url).check()


def check_task(name: str, strategy: Strategy, task: str) -> None:
    if task not in strategy.tasks:
        fitting = ", ".join(other for other, one in STRATEGIES.items() if task in one.tasks)
        raise InputError(f"{name} needs objects, and this project is {task}. Choose from: {fitting}.")


def adopt(space: Workspace, request: Request) -> Opened | None:
    """The user's model, as the request names it or as it is remembered. It is refused now if it does not fit."""
    if request.model is None and not (space.lent or space.store.fact(BROUGHT)):
        return None
    from fieldpick.workflows import guiding

    return guiding.adopt(space, request.model, request.rename, request.rule.needs)


def pick(space: Workspace, request: Request, brought: Opened | None = None) -> Batch:
    """`brought` is what `adopt` gave. A batch with no folder means that nothing is left to pick."""
    notes, batches = list[str](), space.store.batches.all()
    if stopped := sending.resumed(space):
        return stopped
    items, guide = select(space, request, brought, notes)
    if not items:
        return Batch(None, [], notes)
    if len(items) < request.count:
        notes.append(f"Only {len(items):,} images were left to pick.")
    if waiting := sum(one.waiting for one in batches if one.format != PAGE):
        notes.append(
            f"{waiting:,} images of earlier batches are still out. Label them any time, or run `fieldpick cancel`."
        )
    return handed_out(space, request, items, guide, notes)


def handed_out(
    space: Workspace, request: Request, items: Sequence[Item], guide: Opened | None, notes: list[str]
) -> Batch:
    """These images as a batch, with the guide's pre-labels."""
    exact = Holds.CLASS_MAPS in FORMATS[request.to].holds
    return sending.send(space, record(space, request, prelabelled(space, items, guide, exact)), notes)


def select(
    space: Workspace, request: Request, brought: Opened | None, notes: list[str]
) -> tuple[list[Item], Opened | None]:
    """The images of the next batch, still blank, and the model that had a say."""
    store, count, split, batches = space.store, request.count, request.split, space.store.batches.all()
    guide = None if split in splits.HELD_OUT else guide_for(space, request, brought, notes)
    look = bool(guide or store.rounds.last()) or request.rule.needs in ("candidates", "embeddings")
    splits.settle_for_picking(space, notes, look=look)
    rng, entries = np.random.default_rng([request.seed, len(batches)]), store.images.all()
    offered = [
        one for one in (selected(entries, request.within) if request.within else entries) if one.state == "unlabelled"
    ]
    offered = [one for one in offered if request.among is None or one.id in request.among]
    pool = [] if split in splits.HELD_OUT else space.present([one for one in offered if one.split == "pool"], notes)
    # Val images from one folder alone would no longer be a fair draw.
    no_val = split == "pool" or ((request.within or request.like) and not split)
    held = [] if no_val else space.present([one for one in offered if one.split == (split or "val")], notes)
    held_count = min(
        len(held), max(_val_wanted(space, count) if request.among is None else count // 4, count - len(pool))
    )
    done = [entry.fingerprint for entry in entries if entry.state in ("labelled", "out")]
    items = _from_pool(space, pool, replace(request, count=count - held_count), guide, done, rng, notes) if pool else []
    for one in _unalike(lambda asked: chance.pick(Evidence(len(held)), asked, rng), held, held_count, done):
        entry = held[one.image]
        reason = f"drawn at random for {entry.split}; no pre-labels, so that the score stays unbiased"
        items.append(Item(entry.id, entry.image.name, 0.0, reason, blank(space, entry)))
    return items, guide


def record(space: Workspace, request: Request, items: Sequence[Item]) -> int:
    """Put a batch in the store, and return its number."""
    namer = Namer()
    items = [
        replace(
            item,
            stem=namer.distinct(PurePosixPath(safe_name(item.stem, flat=True))).stem,
            sent=sending.as_sent(item.sent, FORMATS[request.to], whole=item.audit),
            labeller=labeller,
        )
        for item, labeller in zip(items, cycle(request.labellers or [""]))
    ]
    return create(space, "like" if request.like else request.strategy, request.to, request.url, items)


def create(space: Workspace, strategy: str, format: str, url: str | None, items: Sequence[Item]) -> int:
    with space.store.atomic():
        id = space.store.batches.next_id()
        while space.batch_folder(id).exists():  # from before the store was restored from a backup
            id += 1
        space.store.batches.create(id, strategy, format, url, items)
    return id


def guide_for(space: Workspace, request: Request, brought: Opened | None, notes: list[str]) -> Opened | None:
    needs = request.rule.needs
    if not (brought or space.store.rounds.last() or (needs != "nothing" and space.store.labels.predicted())):
        return None
    # Imported here, so that a first batch drawn at random needs neither torch nor weights.
    from fieldpick.workflows.guiding import guide

    return guide(space, needs, notes, request.model, brought, request.insist)


def blank(space: Workspace, entry: Entry) -> ImageLabels:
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
    guide: Opened | None,
    done: list[int],
    rng: np.random.Generator,
    notes: list[str],
) -> list[Item]:
    rule, count = request.rule, request.count
    if request.like:
        alike = ranked(space, pool, request.like, guide.model if guide else None, count, notes)
        picks = _unalike(lambda asked: alike[:asked], pool, count, done)
    else:
        pool, evidence = offer(space, pool, rule.needs, guide, request.uncertainty, request.truth, count, rng, notes)
        picks = _unalike(lambda asked: rule.pick(evidence, asked, rng), pool, count, done)
    entries = [pool[one.image] for one in picks]
    return [
        Item(entry.id, entry.image.name, one.score, one.reason, blank(space, entry))
        for one, entry in zip(picks, entries, strict=True)
    ]


def prelabelled(
    space: Workspace, items: Sequence[Item], guide: Opened | None, class_maps: bool, least: float = CONFIDENT
) -> list[Item]:
    """With the objects whose certainty is at `least` that. Held-out images stay blank."""
    store, sent = space.store, dict[int, ImageLabels]()
    pool = {entry.id: entry.image for entry in store.images.all(split="pool", ids=(one.image_id for one in items))}
    ids = [item.image_id for item in items if item.image_id in pool]
    if guide:
        from fieldpick.workflows.guessing import predictions

        exact = space.settings.task == "semantic" and class_maps
        guesses = predictions(space, guide.model, [pool[id] for id in ids], least, polygons=not exact)
        sent = dict(zip(ids, space.progress.track(guesses, "Pre-labelling", len(ids)), strict=True))
    added = {} if space.lent or store.fact(BROUGHT) else store.labels.predicted(store.fact(BEATEN) or 0)
    for id in ids:
        if imported := id in added and store.labels.prediction(id):
            sure = tuple(one for one in imported.objects if one.score is None or one.score >= least)
            sent[id] = replace(imported, objects=sure)
    return [replace(item, sent=sent.get(item.image_id, item.sent)) for item in items]
