"""Work on each image, here or on a cluster. Either way it is the same function, and it never sees the store."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import torch

from fieldpick.features.encoder import FILES, Encoder
from fieldpick.features.reader import FeatureReader
from fieldpick.files import write_whole
from fieldpick.hardware import Hardware, choose_hardware
from fieldpick.images.views import View
from fieldpick.progress import SILENT
from fieldpick.workflows.cluster import node_folder
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.workflows.opening import Opened

T = TypeVar("T")
R = TypeVar("R")
Job = Callable[[Any, Sequence[T], FeatureReader], Iterable[R]]  # from a model, one result for each item
_OPEN: dict[str, tuple[object, Any]] = {}  # on a worker: its reader and its model, with what each was made from


def spread(
    space: Workspace,
    job: Job[T, R],
    items: Sequence[T],
    guide: "Opened | None" = None,
    views: Callable[[T], Sequence[View]] = lambda view: [view],  # type: ignore[list-item]
) -> Iterator[R]:
    """The results in order. An item whose `views` are in the project's cache is quicker done here than sent."""
    model, reader = guide and guide.model, space.reader
    if space.cluster is None or (guide and guide.source is None):
        return iter(job(model, items, reader))
    near = [(not guide or guide.encoded) and all(map(reader.has, views(item))) for item in items]
    here = iter(job(model, list(compress(items, near)), reader))
    far = [item for item, at_hand in zip(items, near, strict=True) if not at_hand]
    there = space.cluster.map(partial(_on_a_worker, Kit.of(space, guide), job), far, card=True) if far else iter(())
    return (next(here if at_hand else there) for at_hand in near)


def seeded(results: Iterator[R], views: Iterable[View], seed: int) -> Iterator[R]:
    """Each view's dropout depends on the view and the seed alone, wherever and in whatever order it is scored."""
    for view in views:
        torch.manual_seed(hash((int(view.image.digest[:15], 16), *map(round, view.window), seed)))
        yield next(results)


@dataclass(frozen=True)
class Parcel:
    """Files that travel with the work, so that a worker needs neither the project's folder nor the hub."""

    digest: str
    files: dict[str, bytes]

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

    encoder: Parcel
    precision: str
    budget: int
    weights: Parcel | None = None
    source: object = None  # a model that is no file: its name, or the object itself
    outside: tuple[str, Sequence[str | None]] | None = None  # its task and classes, unless fieldpick trained it

    @classmethod
    def of(cls, space: Workspace, guide: "Opened | None" = None) -> Self:
        encoder, source = space.reader.encoder, guide and guide.source
        precision = "bf16" if encoder.hardware.dtype == torch.bfloat16 else "fp32"
        weights = Parcel.of(source) if isinstance(source, Path) and source.is_file() else None
        outside = (guide.model.task, guide.model.renamed) if guide and not guide.stored else None  # type: ignore[attr-defined]
        parcel, budget = Parcel.of(*(encoder.folder / name for name in FILES)), int(space.settings.cache_gb * 1e9)
        return cls(parcel, precision, budget, weights, None if weights else source, outside)

    def reader(self) -> FeatureReader:
        encoder = Encoder(str(self.encoder.unpacked()), choose_hardware(precision=self.precision))
        return FeatureReader(encoder, node_folder() / "cache", self.budget, SILENT)

    def model(self, hardware: Hardware) -> object:
        from fieldpick.models.outside import open_outside
        from fieldpick.models.registry import load_model

        source: Any = self.weights.unpacked() / next(iter(self.weights.files)) if self.weights else self.source
        if outside := self.outside:
            return open_outside(source, hardware, outside[0], lambda _: outside[1])
        return source and load_model(source, hardware).model


def _on_a_worker(kit: Kit, job: Job[T, R], items: Sequence[T]) -> Iterable[R]:
    reader = _kept("reader", (kit.encoder.digest, kit.precision, kit.budget), kit.reader)
    recipe = kit.weights and kit.weights.digest, kit.source, kit.outside, kit.precision
    return job(_kept("model", recipe, lambda: kit.model(reader.encoder.hardware)), items, reader)


def _kept(name: str, recipe: object, make: Callable[[], T]) -> T:
    if name not in _OPEN or _OPEN[name][0] != recipe:
        _OPEN[name] = recipe, make()
    return _OPEN[name][1]
