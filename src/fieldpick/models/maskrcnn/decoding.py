"""From the heads' outputs to objects in image pixels."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torchvision.ops import batched_nms, clip_boxes_to_image

from fieldpick.images import ImageRef
from fieldpick.images.views import View, warp
from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout
from fieldpick.models.maskrcnn.samples import onto_mask


class Found(NamedTuple):
    """One view's objects, likeliest first."""

    boxes: Tensor  # (N, 4) view pixels
    labels: Tensor  # (N,) counted from 0
    scores: Tensor
    class_scores: Tensor  # (N, classes); the background has the rest

    def first(self, count: int) -> Found:
        return Found(*(field[:count] for field in self))


def distinct(chances: Tensor, boxes: Tensor, view: View, faintest: float, nms: float) -> Found:
    """From (R, classes) chances and (R, classes, 4) boxes. The best one is there even if it is too faint."""
    boxes = clip_boxes_to_image(boxes, view.size[::-1])
    scores = chances.where((boxes[..., 2:] > boxes[..., :2]).all(-1), -1)
    rows, labels = (scores >= scores.max().clamp(0, faintest)).nonzero(as_tuple=True)
    kept = batched_nms(boxes[rows, labels], scores[rows, labels], labels, nms)
    rows, labels = rows[kept], labels[kept]
    return Found(boxes[rows, labels], labels, scores[rows, labels], chances[rows])


def in_image(found: Found, view: View, logits: np.ndarray | None) -> Detections:
    """With the masks of (N, MASK, MASK) `logits`, if given. An object whose mask is empty is none."""
    boxes, labels, scores, class_scores = (field.cpu().numpy() for field in found)
    boxes = np.minimum(boxes / np.tile(view.scale, 2), np.tile(view.window[2:], 2)).astype(np.float32)
    if logits is None:
        return Detections(boxes, labels, scores, class_scores)
    masks = tuple(_pasted(one, box, view.image) for one, box in zip(logits, boxes, strict=True))
    drawn = np.array([mask.pixels.size > 0 for mask in masks], bool)
    return Detections(boxes, labels, scores, class_scores, masks).where(drawn)


def _pasted(logits: np.ndarray, box: np.ndarray, image: ImageRef) -> Cutout:
    """On the pixels whose centres lie in the box, or on one if there are none."""
    left, top = min(math.ceil(box[0] - 0.5), image.width - 1), min(math.ceil(box[1] - 0.5), image.height - 1)
    size = max(1, math.floor(box[2] + 0.5) - left), max(1, math.floor(box[3] + 0.5) - top)
    matrix = np.linalg.inv(onto_mask(box - np.array([left, top, left, top])))
    return Cutout(left, top, warp(logits, matrix, size, None) > 0).trimmed()
