"""Models. Each one finds objects or names pixels; training and stochastic passes are abilities that it may have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import Reader, Turning, View
from fieldpick.labels import ImageLabels
from fieldpick.labels.detections import Detections
from fieldpick.options import Recipe

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fieldpick.hardware import Hardware

type Example = tuple[ImageRef, ImageLabels]


class Model(Protocol):
    classes: tuple[str, ...]
    task: str  # instance, boxes or semantic

    def span(self, image: ImageRef, reader: Reader) -> int:
        """How many cells along the image's longer side the encoder should see.

        A model that does not use the encoder says GLANCE. Its views are then whole images, and it reads their
        pixels at a size of its own.
        """


@runtime_checkable
class Detector(Model, Protocol):
    def predict(
        self, views: Sequence[View], reader: Reader, *, brief: bool = False, min_score: float = 0
    ) -> Iterator[Detections]:
        """What each upright view shows, in its image's pixels, with masks if the task is instance.

        If `brief`, the likeliest few will do, without masks.
        """


@runtime_checkable
class Stochastic(Protocol):
    def passes(
        self,
        views: Sequence[View],
        reader: Reader,
        count: int,
        *,
        min_score: float | None = None,
        nms: float | None = None,
    ) -> Iterator[list[Detections]]:
        """For each view, the confident objects of `count` passes with dropout on."""

    def with_passes(
        self, views: Sequence[View], reader: Reader, count: int, min_score: float
    ) -> Iterator[tuple[Detections, list[Detections]]]:
        """What `predict` and `passes` give, from one run of the trunk. Neighbours that touch are in every pass."""


@runtime_checkable
class Segmenter(Model, Protocol):
    def chances(self, views: Sequence[View], reader: Reader, *, brief: bool = False) -> Iterator[np.ndarray]:
        """For each view, (len(pixel_classes(classes)), H, W) float32 that add up to 1 on a grid over its window.

        If `brief`, a coarser grid will do.
        """


@runtime_checkable
class StochasticSegmenter(Protocol):
    def pixel_passes(self, views: Sequence[View], reader: Reader, count: int) -> Iterator[np.ndarray]:
        """For each view, (count, ...) brief `chances` with dropout on."""


@dataclass(frozen=True)
class Lesson:
    """Labelled views, and how often each should come up."""

    views: Sequence[View]
    weights: np.ndarray  # (len(views),) adding up to 1
    labels: Mapping[ImageRef, ImageLabels]
    turning: Turning  # how the images may be turned and still look like the user's

    def drawn(self, count: int, rng: np.random.Generator) -> list[View]:
        return [self.views[row] for row in np.searchsorted(self._shares, rng.random(count) * self._shares[-1])]

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.cumsum(self.weights)


class Pace(NamedTuple):
    rate: float
    orthogonal: bool  # Muon on the convolutions; without it, AdamW on everything
    decay: float = 0.05


class Rows(NamedTuple):
    """How a tensor's first axis is laid out by class."""

    shared: int  # rows before those of the first class
    each: int


class Trainable(Model, Protocol):
    network: nn.Module
    pace: Pace

    @property
    def by_class(self) -> Mapping[str, Rows]:
        """For each of the network's tensors that grows with the classes."""

    def describe(self) -> dict[str, Any]:
        """What, beside the network's weights, brings this model back. It is stored as JSON."""

    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        """The loss on one new batch after another, without end."""


@dataclass(frozen=True)
class Order:
    """What a new model is made for."""

    task: str
    classes: Sequence[str]
    examples: Sequence[Example]
    depth: int  # of the encoder's features
    hardware: Hardware
    recipe: Recipe = field(default_factory=Recipe)
    before: Any = None  # a model of the same kind, whose weights the new one is about to inherit


@dataclass(frozen=True)
class Kind:
    """How a model of one name comes to be."""

    create: Callable[[Order], Trainable]
    restore: Callable[[dict[str, Any], Hardware], Trainable]  # from what `describe` gave
    tasks: tuple[str, ...]
    encoded: bool = False  # whether it learns from the encoder's features
    takes: tuple[str, ...] = ()  # the fields of a recipe that mean something to it
    check: Callable[[Recipe], None] = lambda recipe: None  # refuses a recipe that it cannot follow


@dataclass(frozen=True)
class Stored:
    path: Path
    kind: str
    model: Trainable
    notes: dict[str, Any]

    @property
    def seen(self) -> set[str]:
        """The digests of the images that its weights learnt from: in its round, or inherited."""
        return {*self.notes["learnt"], *self.notes.get("inherited", ())}
