"""Models. Each one predicts; training and stochastic passes are abilities that it may have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import Tensor, nn

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.views import Reader, View
from fieldpick.labels import ImageLabels
from fieldpick.labels.detections import Detections

Example = tuple[ImageRef, ImageLabels]


class Model(Protocol):
    classes: tuple[str, ...]
    network: nn.Module

    def describe(self) -> dict[str, Any]:
        """What, beside the network's weights, brings this model back. It is stored as JSON."""

    def span(self, image: ImageRef, reader: Reader) -> int:
        """How many cells along the image's longer side the model wants to see."""

    def predict(
        self, views: Sequence[View], reader: Reader, *, masks: bool = True, min_score: float = 0
    ) -> Iterator[Detections]:
        """What each upright view shows, in its image's pixels: with masks, or else with embeddings."""


@runtime_checkable
class Stochastic(Protocol):
    def passes(self, views: Sequence[View], reader: Reader, count: int) -> Iterator[list[Detections]]:
        """For each view, the confident objects of `count` passes with dropout on."""


@dataclass(frozen=True)
class Lesson:
    """Labelled views, and how often each should come up."""

    views: Sequence[View]
    weights: np.ndarray  # (len(views),) adding up to 1
    labels: Mapping[ImageRef, ImageLabels]


@runtime_checkable
class Trainable(Protocol):
    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        """The loss on one new batch after another, without end."""


@dataclass(frozen=True)
class Kind:
    """How a model of one name comes to be."""

    # From classes, labelled images, the features' depth, and the last round's model to start from.
    create: Callable[[Sequence[str], Sequence[Example], int, Hardware, Any], Model]
    restore: Callable[[dict[str, Any], Hardware], Model]  # from what `describe` gave


@dataclass(frozen=True)
class Stored:
    path: Path
    model: Model
    notes: dict[str, Any]
