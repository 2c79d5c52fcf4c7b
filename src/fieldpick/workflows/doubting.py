"""One number for each image: how much a model doubts it, by a strategy's measure."""

from collections.abc import Iterator, Sequence

import numpy as np

from fieldpick.errors import InputError
from fieldpick.images.views import Reader, View
from fieldpick.models import Detector, Model, Segmenter, Stochastic, StochasticSegmenter
from fieldpick.options import Uncertainty
from fieldpick.picking import Measure, auto, doubt, maskal
from fieldpick.workflows.spreading import seeded


def check_passes(model: Model, name: str, measure: str) -> None:
    if measure in ("certainty", "information") and not isinstance(model, Stochastic | StochasticSegmenter):
        raise InputError(f"{name} has no dropout, which this strategy needs. Use --strategy auto or entropy.")


def doubts(
    model: Model, looks: Sequence[Sequence[View]], reader: Reader, measure: Measure, settings: Uncertainty, seed: int
) -> Iterator[float]:
    """For each image's views. It is NaN where the model finds no object."""
    every = [view for views in looks for view in views]
    stream = seeded(_of_views(model, every, reader, measure, settings), every, seed)
    combined = doubt.over_pixels if isinstance(model, Segmenter) else doubt.over_objects
    for views in looks:
        yield combined(np.concatenate([next(stream).ravel() for _ in views]), settings)


def _of_views(
    model: Model, views: Sequence[View], reader: Reader, measure: Measure, settings: Uncertainty
) -> Iterator[np.ndarray]:
    """The doubt of each pixel, or of each object."""
    if isinstance(model, Segmenter) and measure == "entropy":
        return (doubt.entropy(chances, 0) for chances in model.chances(views, reader, brief=True))
    if isinstance(model, StochasticSegmenter):
        return map(doubt.information, model.pixel_passes(views, reader, settings.passes))
    if isinstance(model, Detector) and measure == "entropy":
        found = (auto.strongest(one) for one in model.predict(views, reader, brief=True))
        return (doubt.entropy(doubt.with_background(one.class_scores), 1) for one in found)
    assert isinstance(model, Stochastic)
    passes = model.passes(views, reader, settings.passes, min_score=settings.confidence, nms=settings.nms)
    if measure == "information":
        return map(maskal.informations, passes)
    return (1 - np.array(maskal.certainties(one, settings.term_weights)) for one in passes)
