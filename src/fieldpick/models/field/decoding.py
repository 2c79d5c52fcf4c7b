"""From the network's outputs to objects in image pixels."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from fieldpick.images.views import TILE, View, warp
from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout
from fieldpick.models.field.losses import paired_iou
from fieldpick.models.field.network import MASK, anchors, class_boxes, class_logits, object_logits
from fieldpick.models.field.samples import onto

_FAINTEST = 0.02
_OBJECTS_PER_TILE = 100
_BOX_NMS = 0.6
_MASK_NMS = 0.5
_VOTERS, _VOTE_REACH, _VOTE_WIDTH = 3, 0.3, 0.05  # cells for each box; the least IoU, and how fast a vote fades


class Proposals(NamedTuple):
    cells: Tensor  # (N,) index into the anchors
    labels: Tensor
    presence: Tensor  # (N,) that there is an object, and that the box fits it
    chances: Tensor  # (N, classes) that such an object is of each class
    boxes: Tensor  # (N, 4) view pixels

    def where(self, rows: Tensor) -> Proposals:
        return Proposals(*(field[rows] for field in self))


def propose(
    outputs: Tensor,
    votes: Tensor,
    view: View,
    faintest: float = _FAINTEST,
    most: int | None = None,
    nms: float | None = None,
) -> list[Proposals]:
    """The distinct boxes in the (B, A, ...) outputs for views like this one, likeliest first. Each view has one."""
    most = most or round(_OBJECTS_PER_TILE * max(1, view.rows * view.columns / TILE**2))
    presence, cells = object_logits(outputs).sigmoid().topk(min(8 * most, outputs.shape[1]))
    live = presence > faintest
    live[:, 0] = True
    owners, presence, cells = live.nonzero()[:, 0], presence[live], cells[live]
    own, places = outputs[owners, cells], anchors(view.rows, view.columns, outputs.device)[cells]
    chances = class_logits(own, places, votes, owners).sigmoid()
    scores = presence[:, None] * chances
    best = scores.new_zeros(len(outputs)).scatter_reduce(0, owners, scores.amax(1), "amax")
    rows, labels = (scores >= best.clamp(max=faintest)[owners, None]).nonzero(as_tuple=True)
    every = Proposals(cells[rows], labels, presence[rows], chances[rows], class_boxes(own[rows], labels, places[rows]))
    boxes, chance, kind, owner = (
        one.cpu().numpy() for one in (every.boxes, scores[rows, labels], labels, owners[rows])
    )
    kept = [
        its[_distinct(boxes[its], chance[its], kind[its], _BOX_NMS if nms is None else nms)[:most]]
        for its in (np.flatnonzero(owner == row) for row in range(len(outputs)))
    ]
    order, counts = torch.from_numpy(np.concatenate(kept)).to(outputs.device), list(map(len, kept))
    return [Proposals(*one) for one in zip(*(field[order].split(counts) for field in every), strict=True)]


def _distinct(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, overlap: float) -> np.ndarray:
    """NMS within each class. It is OpenCV's, since importing torchvision takes over a second."""
    apart = boxes[:, :2] + labels[:, None] * (float(np.ptp(boxes)) + 1)
    sized = np.hstack([apart, boxes[:, 2:] - boxes[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(sized.tolist(), (scores + 1e-30).tolist(), 0, overlap), int).ravel()


def agreed(found: Proposals, outputs: Tensor, view: View) -> Proposals:
    """Each box moved to the weighted mean of the boxes that other cells give for the same object."""
    presence, cells = object_logits(outputs).sigmoid().topk(min(max(300, _VOTERS * len(found.cells)), len(outputs)))
    places, boxes = anchors(view.rows, view.columns, outputs.device)[cells], found.boxes.clone()
    for label in found.labels.unique():
        offered = class_boxes(outputs[cells], label.expand(len(cells)), places)
        for rows in (found.labels == label).nonzero()[:, 0].split(256):
            overlap = paired_iou(boxes[rows, None], offered)
            votes = (-((1 - overlap) ** 2) / _VOTE_WIDTH).exp() * presence * (overlap > _VOTE_REACH)
            boxes[rows] = (votes @ offered + 1e-6 * boxes[rows]) / (votes.sum(1, keepdim=True) + 1e-6)
    return found._replace(boxes=boxes)


def to_image(boxes: Tensor, view: View) -> np.ndarray:
    """Boxes of an upright view in its image's pixels."""
    return (boxes.cpu().numpy() / np.tile(view.scale, 2) + np.tile(view.window[:2], 2)).astype(np.float32)


def paste(logits: np.ndarray, region: np.ndarray, view: View) -> Cutout:
    """A region's mask logits at the image's own resolution."""
    left, top = max(math.floor(region[0]), 0), max(math.floor(region[1]), 0)
    right, bottom = min(math.ceil(region[2]), view.image.width), min(math.ceil(region[3]), view.image.height)
    if right <= left or bottom <= top:
        return Cutout(0, 0, np.zeros((0, 0), bool))
    matrix = np.linalg.inv(onto(region - (left, top, left, top), MASK))
    return Cutout(left, top, warp(logits, matrix, (right - left, bottom - top), None) > 0).trimmed()


def without_repeats(found: Detections, may_share: np.ndarray) -> Detections:
    """Drop masks that repeat a likelier one of their class, and doubt those that rival another class.

    `may_share` is (classes, classes): whether the labels show the two on the same pixels.
    """
    assert found.masks is not None
    found = found.where(np.argsort(-found.scores, kind="stable"))
    masks = found.masks or ()
    areas = np.array([np.count_nonzero(mask.pixels) for mask in masks])
    edges, scores, kept = np.array([mask.edges for mask in masks]), found.scores.copy(), areas > 0
    for row, mask in enumerate(masks):
        if not kept[row]:
            continue
        common = (np.minimum(edges[row, 2:], edges[:, 2:]) - np.maximum(edges[row, :2], edges[:, :2])).clip(0).prod(1)
        possible = np.minimum(common, np.minimum(areas, areas[row])) > _MASK_NMS * np.maximum(areas, areas[row])
        for other in np.flatnonzero((possible & kept)[row + 1 :]) + row + 1:
            if mask.iou(masks[other]) <= _MASK_NMS:
                continue
            if found.labels[row] == found.labels[other]:
                kept[other] = False
            elif not may_share[found.labels[row], found.labels[other]]:
                scores[other] *= 1 - scores[row]
    found = Detections(
        edges.astype(np.float32), found.labels, scores, found.class_scores, found.masks, found.embeddings
    )
    order = np.argsort(-scores, kind="stable")
    return found.where(order[kept[order]])
