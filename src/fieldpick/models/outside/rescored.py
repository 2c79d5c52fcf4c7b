"""A detector from elsewhere, with a second stage that has learnt which of its objects to believe.

The detector itself stays frozen, and what it says of an image is cached. So adapting it takes seconds, and it
cannot forget where objects are: only their certainties change.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.views import GLANCE, Reader, View
from fieldpick.labels import CONFIDENT
from fieldpick.labels.detections import Detections
from fieldpick.models.outside import open_outside

_FAINTEST, _MOST = 0.03, 100  # of the objects that get a second look
_CELLS, _MARGIN = 6, 1.5
_BRIEF = 12
_LAYOUT = "cues 2"  # in the cache's keys: change it with the cues
_FIELDS = "boxes", "labels", "scores", "class_scores"


@dataclass(frozen=True)
class Design:
    source: str  # a hub name, a folder, ssd or ssdlite
    renamed: list[str | None]  # the project's class for each of the detector's
    depth: int
    stamp: str  # changes whenever the detector's answers may


class Rescored:
    task = "boxes"

    def __init__(self, design: Design, hardware: Hardware) -> None:
        """As it is made, it changes no certainty."""
        self.design, self._hardware = design, hardware
        self.classes = tuple(dict.fromkeys(name for name in design.renamed if name))
        self.network = nn.Linear(design.depth + 2, len(self.classes)).requires_grad_(False)
        for weights in self.network.parameters():
            weights.zero_()

    @classmethod
    def restore(cls, description: dict[str, Any], hardware: Hardware) -> Self:
        return cls(Design(**description), hardware)

    def describe(self) -> dict[str, Any]:
        return asdict(self.design)

    def span(self, image: ImageRef, reader: Reader) -> int:
        return GLANCE

    @cached_property
    def detector(self) -> Any:
        return open_outside(self.design.source, self._hardware, "boxes", lambda _: self.design.renamed)

    def proposals(self, views: Sequence[View], reader: Any) -> Iterator[tuple[Detections, np.ndarray]]:
        """The detector's own objects, likeliest first, and a row of cues for each of the first few."""

        tag, found = repr((self.design.stamp, self.design.renamed)), dict[View, Detections]()

        def detect(missing: list[View]) -> Generator[dict[str, np.ndarray]]:
            for one in self.detector.predict(missing, reader) if missing else ():
                yield {name: getattr(one, name) for name in _FIELDS}

        def look(missing: list[View]) -> Generator[dict[str, np.ndarray]]:
            for view in missing:
                yield {"cues": _cues(view.image, found[view].boxes[found[view].scores >= _FAINTEST][:_MOST], reader)}

        looks = reader.kept(views, tag + _LAYOUT, look)
        for view, arrays in zip(views, reader.kept(views, tag, detect), strict=True):
            found[view] = Detections(*(arrays[name] for name in _FIELDS))
            cues = next(looks)["cues"].astype(np.float32)
            yield found.pop(view), cues

    def predict(
        self, views: Sequence[View], reader: Reader, *, brief: bool = False, min_score: float = 0
    ) -> Iterator[Detections]:
        for found, cues in self.proposals(views, reader):
            labels, scores = found.labels[: len(cues)], found.scores.copy()
            scores[: len(cues)] = _chances(_logits(scores[: len(cues)]) + self._shifts(cues, labels))
            class_scores = (found.class_scores * (scores / found.scores.clip(1e-9))[:, None]).clip(0, 1)
            rows = np.argsort(-scores, kind="stable")
            rows = rows[scores[rows] >= min_score][: _BRIEF if brief else None]
            yield replace(found, scores=scores, class_scores=class_scores).where(rows)

    def learn(
        self,
        cues: np.ndarray,
        labels: np.ndarray,
        scores: np.ndarray,
        right: np.ndarray,
        weights: np.ndarray,
        stiffness: float,
    ) -> None:
        """Logistic regression on top of the detector's logits, by class. Each argument has a row for each object."""
        for label in np.unique(labels).tolist():
            own = labels == label
            slopes, bias = _fitted(cues[own], _logits(scores[own]), right[own], weights[own] / weights.sum(), stiffness)
            self.network.weight[label], self.network.bias[label] = torch.from_numpy(slopes), bias

    def _shifts(self, cues: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.network(torch.from_numpy(cues)).numpy()[np.arange(len(cues)), labels]


def _fitted(
    cues: np.ndarray, logits: np.ndarray, right: np.ndarray, weights: np.ndarray, stiffness: float
) -> tuple[np.ndarray, float]:
    from scipy.optimize import minimize

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, moved = guess[1:], logits + guess[0] + cues @ guess[1:]
        pull = weights * (_chances(moved) - right)
        value = weights @ (np.logaddexp(0, moved) - right * moved) + stiffness * slopes @ slopes / 2
        return value, np.append(pull.sum() * right.any(), cues.T @ pull + stiffness * slopes)

    best = minimize(loss, np.zeros(cues.shape[1] + 1), jac=True, method="L-BFGS-B").x
    slopes = best[1:]
    # At least as many true objects stay confident as were.
    true = np.sort((logits + cues @ slopes)[right])[::-1]
    kept = int((logits[right] >= (bar := _logits(np.array(CONFIDENT)))).sum())
    return slopes, float(max(best[0], bar + 1e-3 - true[kept - 1]) if kept else best[0])


def _logits(scores: np.ndarray) -> np.ndarray:
    return 2 * np.arctanh(2 * scores.astype(np.float64).clip(1e-7, 1 - 1e-7) - 1)


def _chances(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _cues(image: ImageRef, boxes: np.ndarray, reader: Any) -> np.ndarray:
    """(N, depth + 2) what sets each object apart from its surroundings, its size and its slimness."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1
    halves = np.maximum(_MARGIN / 2 * np.maximum(sizes, sizes.max(1, keepdims=True, initial=0) / 2), 8)
    views = [
        View(image, tuple(edges), _CELLS, _CELLS) for edges in np.hstack([centres - halves, centres + halves]).tolist()
    ]
    with reader.in_passing():
        grids = np.reshape([one.grid for one in reader.read(views, colours=False)], (-1, _CELLS, _CELLS, reader.depth))
    looks = _unit(_unit(grids[:, 1:-1, 2:-2].mean((1, 2))) - 0.8 * _unit(grids.mean((1, 2))))
    shapes = np.log([8 * sizes[:, 1] / image.height, sizes[:, 1] / sizes[:, 0] / 2]).T
    return np.hstack([looks, 0.3 * shapes]).astype(np.float16)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
