"""A user's model as the Detector or Segmenter that the workflows run, in the project's classes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch

from fieldpick.images import ImageRef
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import decode
from fieldpick.images.views import GLANCE, Reader, View
from fieldpick.labels.classmap import pixel_classes
from fieldpick.labels.detections import Detections
from fieldpick.models.outside.contract import read_chances, read_masks, read_objects

_BRIEF = 12


class _Outside:
    def __init__(self, name: str, model: Any, task: str, renamed: Sequence[str | None]) -> None:
        """`renamed` has the project's class, or None, for each of the model's own."""
        self.name, self.model, self.task, self.renamed = name, model, task, tuple(renamed)
        self.classes = tuple(dict.fromkeys(one for one in renamed if one is not None))

    def span(self, image: ImageRef, reader: Reader) -> int:
        return GLANCE

    def _outputs(self, views: Sequence[View]) -> Iterator[tuple[View, Any]]:
        for view, pixels in zip(views, ahead(_writable_pixels, views), strict=True):
            with torch.no_grad():
                output = self.model.predict(pixels)
            yield view, output


class OutsideDetector(_Outside):
    def predict(
        self, views: Sequence[View], reader: Reader, *, brief: bool = False, min_score: float = 0
    ) -> Iterator[Detections]:
        places = np.array([-1 if one is None else self.classes.index(one) for one in self.renamed])
        for view, output in self._outputs(views):
            own, image = read_objects(self.name, output, len(places)), view.image
            boxes = own.boxes.clip(0, np.array([image.width, image.height] * 2, np.float32))
            found, wanted = replace(own, boxes=boxes).regrouped(places, len(self.classes))
            wanted &= (found.scores >= min_score) & (boxes[:, 2:] > boxes[:, :2]).all(1)
            rows = np.argsort(-found.scores, kind="stable")
            rows = rows[wanted[rows]]
            if brief or self.task == "boxes":
                yield found.where(rows[: _BRIEF if brief else None])
            else:
                masks = read_masks(self.name, output, rows, (image.height, image.width))
                yield replace(found.where(rows), masks=masks).where(np.flatnonzero([one.pixels.size for one in masks]))


class OutsideSegmenter(_Outside):
    def chances(self, views: Sequence[View], reader: Reader, *, brief: bool = False) -> Iterator[np.ndarray]:
        names = pixel_classes(self.classes)
        places = [names.index(one) if one in names else 0 for one in self.renamed]
        for view, output in self._outputs(views):
            own = read_chances(self.name, output, len(places))
            if brief and own[0].size > view.size[0] * view.size[1]:
                own = np.stack([cv2.resize(one, view.size, interpolation=cv2.INTER_AREA) for one in own])
            chances = np.zeros((len(names), *own.shape[1:]), np.float32)
            for place, one in zip(places, own, strict=True):
                chances[place] += one
            # Sigmoids need not add up to 1: what no class claims is background, and rival claims share the pixel.
            chances[0] += (1 - chances.sum(0)).clip(0)
            yield chances / chances.sum(0)


def _writable_pixels(view: View) -> np.ndarray:
    """OpenCV's drawing and `torch.from_numpy` both object to an array that is read-only."""
    return np.require(decode(view.image), requirements=["C", "W"])
