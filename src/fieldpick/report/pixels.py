"""Where a model that names pixels goes wrong, and where it is in doubt."""

import heapq
from dataclasses import dataclass

import numpy as np

from fieldpick.images.drawing import Mark, class_colour
from fieldpick.labels import ImageLabels
from fieldpick.labels.classmap import class_map, pixel_classes
from fieldpick.metrics.pixels import confusion
from fieldpick.models import StochasticSegmenter
from fieldpick.options import Uncertainty
from fieldpick.picking.doubt import entropy, information
from fieldpick.report.cards import Card, drawn
from fieldpick.report.chart import Histogram
from fieldpick.workflows.evaluating import Outcome, outcomes
from fieldpick.workflows.guessing import predictions, whole_views
from fieldpick.workflows.opening import Opened
from fieldpick.workflows.workspace import Workspace

_WORST, _MAPS = 4, 4
_SAMPLE_CELLS = 40_000  # of the pool that is looked at for the histograms


@dataclass(frozen=True)
class Doubt:
    where: str  # which images
    images: int
    histograms: dict[str, Histogram]
    maps: list[Card]


def worst(space: Workspace, opened: Opened, split: str) -> list[Card]:
    """A wrong pixel counts for more in a class that has few."""
    classes = space.store.labels.classes()
    names = pixel_classes(classes)
    found = list(outcomes(space, opened, split, []))
    pairs = ((class_map(one.truth, classes), class_map(one.predicted, classes)) for one in found)
    matrices = np.array([confusion(*pair, len(names)) for pair in pairs])
    true = matrices.sum((0, 2))
    weights = np.where(true, 1 / np.maximum(true, 1), 0)
    costs = matrices * (weights[:, None] + weights) * (1 - np.eye(len(names)))

    def card(one: Outcome, matrix: np.ndarray, cost: np.ndarray) -> Card:
        was, said = np.unravel_index(cost.argmax(), cost.shape)
        text = f"{matrix[was, said] / matrix[was].sum():.1%} of its {names[was]} is taken for {names[said]}"
        image = one.entry.image
        pictures = [drawn(image, _marks(labels, classes), 420) for labels in (one.truth, one.predicted)]
        return Card(image.name, text, [*pictures[0], *pictures[1]])

    rows = np.argsort(-costs.sum((1, 2)))[:_WORST]
    return [card(found[row], matrices[row], costs[row]) for row in rows if costs[row].any()]


def doubt(space: Workspace, opened: Opened) -> Doubt | None:
    """On a draw of the unlabelled pool or, if there is none, of val."""
    images, model, classes = space.store.images, opened.model, space.store.labels.classes()
    pool = [one for one in images.all(split="pool") if one.state in ("unlabelled", "out")]
    entries = sorted(pool or images.all(split="val"), key=lambda entry: entry.image.digest)[:100]
    views = whole_views(space, model, [entry.image for entry in space.present(entries, [])])
    if not views or not isinstance(model, StochasticSegmenter):
        return None
    views = views[: max(12, _SAMPLE_CELLS // (views[0].rows * views[0].columns))]
    with space.reader.in_passing():
        stream = space.progress.track(
            model.pixel_passes(views, space.reader, Uncertainty().passes), "Doubts", len(views)
        )
        grids = [(entropy(passes.mean(0), 0), information(passes)) for passes in stream]
        entropies, scores = np.array([[grid.mean() for grid in pair] for pair in grids]).T
        rows = heapq.nlargest(_MAPS, range(len(views)), key=scores.__getitem__)
        brightest = [max(float(np.percentile(grids[row][side], 99.8)) for row in rows) + 1e-9 for side in (0, 1)]
        guesses = predictions(space, model, [views[row].image for row in rows], 0, polygons=False)
        maps = []
        for row, labels in zip(rows, guesses, strict=True):
            image = views[row].image
            pictures = drawn(image, _marks(labels, classes), 380)
            for grid, top in zip(grids[row], brightest, strict=True):
                pictures += drawn(image, [], 380, grid / top)
            maps.append(Card(image.name, f"entropy {entropies[row]:.3g}, BALD {scores[row]:.3g}", pictures))
    histograms = {"mean entropy of an image": Histogram.of(entropies), "BALD score of an image": Histogram.of(scores)}
    return Doubt("unlabelled" if pool else "val", len(views), histograms, maps)


def _marks(labels: ImageLabels, classes: list[str]) -> list[Mark]:
    return [Mark(one, class_colour(classes.index(one.label)), filled=True) for one in labels.targets]
