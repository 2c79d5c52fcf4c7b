"""Another model's predictions, read from files, standing in for that model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fieldpick.images import ImageRef
from fieldpick.images.views import GLANCE, Reader, View
from fieldpick.labels import Annotation, bounds
from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import rasterise


class Recorded:
    def __init__(self, objects: Callable[[ImageRef], Sequence[Annotation]], classes: Sequence[str], task: str) -> None:
        self._objects, self.classes, self.task = objects, tuple(classes), task

    def span(self, image: ImageRef, reader: Reader) -> int:
        return GLANCE

    def predict(
        self, views: Sequence[View], reader: Reader, *, brief: bool = False, min_score: float = 0
    ) -> Iterator[Detections]:
        for image in (view.image for view in views):
            scored = ((1.0 if one.score is None else one.score, one) for one in self._objects(image))
            kept = sorted((pair for pair in scored if pair[0] >= min_score), key=lambda pair: -pair[0])
            scores, objects = np.array([score for score, _ in kept], np.float32), [one for _, one in kept]
            labels = np.array([self.classes.index(one.label) for one in objects], np.int64)
            masked = self.task == "instance" and not brief
            yield Detections(
                np.array([bounds(*one.parts).edges for one in objects], np.float32).reshape(-1, 4),
                labels,
                scores,
                np.eye(len(self.classes), dtype=np.float32)[labels] * scores[:, None],
                tuple(rasterise(one.parts, image.width, image.height) for one in objects) if masked else None,
            )
