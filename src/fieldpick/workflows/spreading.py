"""Work on each image: here, in a crew or on a cluster. It is the same function, and it never sees the store."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from fieldpick.features.encoder import FILES, Encoder
from fieldpick.features.reader import FeatureReader
from fieldpick.files import write_whole
from fieldpick.hardware import Hardware, choose_hardware
from fieldpick.images.views import View
from fieldpick.progress import SILENT
from fieldpick.workflows import crew
from fieldpick.workflows.cluster import node_folder
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.workflows.opening import Opened

type Job[T, R] = Callable[[Any, Sequence[T], FeatureReader], Iterable[R]]  # from a model, one result for each item
_CREW_FROM, _ENCODING = 6_000, 4  # views to be worth its start; one that is not cached counts as this many more
_OPEN: dict[str, tuple[object, Any]] = {}  # on a worker: its reader and its model, with what each was made from


def spread[T, R](
    space: Workspace,
    job: Job[T, R],
    items: Sequence[T],
    guide: Opened | None = None,
    views: Callable[[T], Sequence[View]] = lambda view: [view],  # type: ignore[list-item]
) -> Iterator[R]:
    """The results in order. An item whose `views` are in the project's cache is quicker done here than sent."""
    model, reader = guide and guide.model, space.reader
    if space.crew and crewed(space, (view for item in items for view in views(item)), guide):
        return space.crew.map(partial(_on_a_worker, Kit.of(space, guide, here=True), job), items)
    if space.cluster is None or (guide and guide.source is None):
        return iter(job(model, items, reader))
    near = [(not guide or guide.encoded) and all(map(reader.has, views(item))) for item in items]
    here = iter(job(model, list(compress(items, near)), reader))
    far = [item for item, at_hand in zip(items, near, strict=True) if not at_hand]
    there = space.cluster.map(partial(_on_a_worker, Kit.of(space, guide), job), far, card=True) if far else iter(())
    return (next(here if at_hand else there) for at_hand in near)


def crewed(space: Workspace, views: Iterable[View], guide: Opened | None) -> bool:
    """Whether the work goes to the crew, which is started if that is worth it. A model from elsewhere stays here."""
    if space.crew is None or (guide and not guide.stored):
        return False
    if not space.crew.started and (size := crew.room_for(space.reader.encoder.hardware)) > 1:
        work = accumulate(1 + _ENCODING * (not space.reader.has(view)) for view in views)
        if any(total >= _CREW_FROM for total in work):
            space.crew.start(size)
    return space.crew.started


def seeded[R](results: Iterator[R], views: Iterable[View], seed: int) -> Iterator[R]:
    """Each view's dropout depends on the view and the seed alone, wherever and in whatever order it is scored."""
    for view in views:
        torch.manual_seed(hash((int(view.image.digest[:15], 16), *map(round, view.window), seed)))
        yield next(results)


@dataclass(frozen=True)
class Parcel:
    """Files that travel with the work, so that a worker needs neither the project's folder nor the hub."""

    digest: str
    files: dict[str, bytes] = field(compare=False)

    @classmethod
    def of(cls, *paths: Path) -> Self:
        files = {path.name: path.read_bytes() for path in paths}
        return cls(hashlib.sha256(b"".join(files.values())).hexdigest()[:32], files)

    def unpacked(self) -> Path:
        folder = node_folder() / "weights" / self.digest
        for name, content in self.files.items():
            if not (folder / name).exists():
                write_whole(folder / name, content, shared=True)
        return folder


@dataclass(frozen=True)
class Kit:
    """What a worker needs to open the project's encoder and model on its own hardware."""

    encoder: Parcel | Path
    precision: str
    budget: int
    weights: Parcel | None = None
    source: object = None  # a model that is no file: its name, or the object itself
    outside: tuple[str, Sequence[str | None]] | None = None  # its task and classes, unless fieldpick trained it
    cache: Path | None = None  # the project's, for a worker on its machine
    evicts: bool = True

    @classmethod
    def of(cls, space: Workspace, guide: Opened | None = None, *, here: bool = False) -> Self:
        encoder, source = space.reader.encoder, guide and guide.source
        precision = "bf16" if encoder.hardware.dtype == torch.bfloat16 else "fp32"
        budget = int(space.settings.cache_gb * 1e9)
        if here:
            return cls(encoder.folder, precision, budget, source=source, cache=space.cache, evicts=space.reader.evicts)
        weights = Parcel.of(source) if isinstance(source, Path) and source.is_file() else None
        outside = (guide.model.task, guide.model.renamed) if guide and not guide.stored else None  # type: ignore[attr-defined]
        parcel = Parcel.of(*(encoder.folder / name for name in FILES))
        return cls(parcel, precision, budget, weights, None if weights else source, outside)

    def encoder_folder(self) -> Path:
        return self.encoder.unpacked() if isinstance(self.encoder, Parcel) else self.encoder

    def reader(self) -> FeatureReader:
        encoder = Encoder(str(self.encoder_folder()), choose_hardware(precision=self.precision))
        return FeatureReader(encoder, self.cache or node_folder() / "cache", self.budget, SILENT)

    def model(self, hardware: Hardware) -> object:
        from fieldpick.models.outside import open_outside
        from fieldpick.models.registry import load_model

        source: Any = self.weights.unpacked() / next(iter(self.weights.files)) if self.weights else self.source
        if outside := self.outside:
            return open_outside(source, hardware, outside[0], lambda _: outside[1])
        return source and load_model(source, hardware).model


def _on_a_worker[T, R](kit: Kit, job: Job[T, R], items: Sequence[T]) -> Iterable[R]:
    reader = _kept("reader", (kit.encoder, kit.precision, kit.budget), kit.reader)
    reader.evicts = kit.evicts
    recipe = kit.weights, kit.source, kit.outside, kit.precision
    return job(_kept("model", recipe, lambda: kit.model(reader.encoder.hardware)), items, reader)


def _kept[T](name: str, recipe: object, make: Callable[[], T]) -> T:
    if name not in _OPEN or _OPEN[name][0] != recipe:
        _OPEN[name] = recipe, make()
    return _OPEN[name][1]
