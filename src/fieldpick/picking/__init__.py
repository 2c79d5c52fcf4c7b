"""Strategies. They take arrays and give indices with reasons; they never see a model or a pool image's labels.

The two in `seeing` do see the labels, and run only in simulations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fieldpick.options import Uncertainty

Measure = Literal["entropy", "information", "certainty"]  # of doubt: plain, BALD, and one minus MaskAL's
Needs = Literal["nothing", "order", "embeddings", "candidates", "truth"] | Measure


@dataclass(frozen=True, eq=False)
class Candidates:
    """Objects that a model proposes in the images on offer."""

    images: np.ndarray  # (K,) which image, in rising order
    labels: np.ndarray  # (K,) class index
    scores: np.ndarray  # (K,) 0 to 1
    class_scores: np.ndarray  # (K, classes) 0 to 1 each
    embeddings: np.ndarray  # (K, D)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about the N images on offer. A strategy gets the parts that it asks for."""

    count: int
    classes: Sequence[str] = ()
    embeddings: np.ndarray | None = None  # (N, D) of whole images
    known_images: np.ndarray | None = None  # (M, D) of images that are labelled or out for labelling
    candidates: Candidates | None = None  # None until there is a model
    known_objects: np.ndarray | None = None  # (L, D) of the objects in those images
    known_labels: np.ndarray | None = None  # (L,) class index, or -1 for one that only the model sees
    known_counts: np.ndarray | None = None  # (M, classes) objects labelled in those images; NaN while one is out
    true_counts: np.ndarray | None = None  # (N, classes) hidden objects; only for a strategy that needs the truth
    places: np.ndarray | None = None  # (N,) in the order in which the N + M images were taken
    known_places: np.ndarray | None = None  # (M,)
    doubts: np.ndarray | None = None  # (N,) by the strategy's measure; NaN where nothing was detected
    settings: Uncertainty = field(default_factory=Uncertainty)


class Pick(NamedTuple):
    image: int
    score: float
    reason: str


@dataclass(frozen=True)
class Strategy:
    pick: Callable[[Evidence, int, np.random.Generator], list[Pick]]
    needs: Needs
    tasks: tuple[str, ...] = ("instance", "boxes", "semantic")
