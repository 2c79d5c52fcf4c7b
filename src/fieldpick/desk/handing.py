"""Who gets which image. A hold lives in memory, so a server that stops leaves none behind."""

import time

from fieldpick.store import Store
from fieldpick.store.batches import PAGE, Item
from fieldpick.workflows.picking import blank, create
from fieldpick.workflows.workspace import Workspace

_AHEAD = 2  # images held beyond the open one, so that they can be prepared
_LEASE = 180.0  # seconds; a hidden tab calls only once a minute
_AT_RANDOM = "drawn at random, so that you need not wait for the picker"


class Handing:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._store: Store = space.store
        self._held: dict[str, list[int]] = {}  # by labeller; the first is open
        self._seen: dict[str, float] = {}

    def touch(self, labeller: str, open: int | None = None) -> None:
        """`open` is the image on that one's screen, which a server that has started again does not know."""
        self._seen[labeller] = time.monotonic()
        if open and not self._held.get(labeller):
            self._held[labeller] = [open]

    def leave(self, labeller: str) -> None:
        self._held.pop(labeller, None)
        self._seen.pop(labeller, None)

    @property
    def labellers(self) -> list[str]:
        return [name for name, seen in self._seen.items() if time.monotonic() - seen < _LEASE]

    def next(self, labeller: str, *, or_random: bool) -> list[int]:
        """The labeller's image, and those that will follow it. Unfinished drafts come first."""
        self.touch(labeller)
        others = [self._held.get(name, []) for name in self.labellers if name != labeller]
        authors, queue = self._store.drafts.authors(), self._store.batches.queue()
        waiting = {*queue, *authors}
        own = [id for id, name in authors.items() if name == labeller] + self._held.get(labeller, [])
        own = [id for id in own if id in waiting] + [id for id, name in authors.items() if name] + queue + [*authors]
        open_elsewhere, held = {id for ids in others for id in ids[:1]}, {id for ids in others for id in ids}
        free = [id for id in dict.fromkeys(own) if id not in held]
        if or_random and len(free) < 2:
            free += self._drawn(2 - len(free))
        self._held[labeller] = free[: 1 + _AHEAD] or [id for id in own if id not in open_elsewhere][:1]
        return self._held[labeller]

    def open(self, labeller: str, id: int) -> None:
        self.touch(labeller)
        self._held[labeller] = list(dict.fromkeys([id, *self._held.get(labeller, [])]))[: 2 + _AHEAD]

    def _drawn(self, count: int) -> list[int]:
        """They have no pre-labels, so it does no harm if one is held out later."""
        space, store = self._space, self._store
        with store.atomic():
            entries = store.images.all(ids=store.images.drawn(count))
            items = [Item(one.id, one.image.name, 0.0, _AT_RANDOM, blank(space, one)) for one in entries]
            last = store.batches.all()[-1:]
            if last and (last[0].strategy, last[0].format) == ("random", PAGE):
                store.batches.create(last[0].id, "random", PAGE, None, items)
            elif items:
                create(space, "random", PAGE, None, items)
        return [entry.id for entry in entries]
