"""Which cells answer for which object, and what their answers cost."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from fieldpick.models.field.network import STRIDES, anchors, class_boxes, class_logits, level_shapes

_NEAR = 4  # cells along the side of the block, around an object's centre, that may answer for it
_ANSWERS = 6
_FOCAL = 0
_BOX = 2.5


class Truth(NamedTuple):
    """The objects of a whole batch."""

    rows: Tensor  # (N,) which sample
    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,)


class Matches(NamedTuple):
    objects: Tensor  # (M,) index into the truth
    cells: Tensor  # (M,) index into the anchors
    quality: Tensor  # (M,) the score that the cell should give
    boxes: Tensor  # (M, 4) what the cell predicts now


def paired_iou(first: Tensor, second: Tensor) -> Tensor:
    shared = (torch.minimum(first[..., 2:], second[..., 2:]) - torch.maximum(first[..., :2], second[..., :2])).relu()
    areas = [(box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second)]
    return shared.prod(-1) / (areas[0] + areas[1] - shared.prod(-1) + 1e-6)


@torch.no_grad()
def match(outputs: Tensor, truth: Truth, shape: tuple[int, int]) -> Matches:
    """Task-aligned assignment (Feng and others, "TOOD"), class by class so that two classes may share a cell."""
    places = anchors(*shape, outputs.device)
    centres, sides = (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2, truth.boxes[:, 2:] - truth.boxes[:, :2]
    block, first, near = torch.arange(_NEAR, device=outputs.device), 0, []
    for (height, width), stride in zip(level_shapes(*shape), STRIDES, strict=True):
        corner = (centres / stride - _NEAR / 2).round().long()
        x = (corner[:, :1].clamp(0, max(width - _NEAR, 0)) + block).clamp(max=width - 1)
        y = (corner[:, 1:].clamp(0, max(height - _NEAR, 0)) + block).clamp(max=height - 1)
        near.append((first + y[:, :, None] * width + x[:, None]).flatten(1))
        first += height * width
    cells = torch.cat(near, 1)
    labels = truth.labels[:, None].expand_as(cells)
    answers, at = outputs[truth.rows[:, None], cells], places[cells]
    boxes = class_boxes(answers.flatten(0, 1), labels.flatten(), at.flatten(0, 1)).view(*cells.shape, 4)
    scores = class_logits(answers).gather(2, labels[..., None])[..., 0].sigmoid()
    overlap = paired_iou(boxes, truth.boxes[:, None])
    off_centre = ((at[..., :2] - centres[:, None]) / (sides[:, None] / 2 + at[..., 2:] / 2)).square().sum(-1)
    fitness = scores.sqrt() * (overlap + 0.01) ** 4 * (-off_centre).exp() + 1e-30
    fitness, best = fitness.topk(_ANSWERS, 1)
    overlap, cells, labels = overlap.gather(1, best), cells.gather(1, best), labels.gather(1, best)
    quality = (fitness / fitness[:, :1]).sqrt() * overlap.amax(1, keepdim=True).clamp(min=0.1)

    # Where two objects of one class want a cell, the one that it fits better has it.
    slots = (truth.rows[:, None] * len(places) + cells) * class_logits(outputs).shape[-1] + labels
    strongest = outputs.new_zeros(class_logits(outputs).numel())
    strongest.scatter_reduce_(0, slots.flatten(), quality.flatten(), "amax")
    objects, ranks = (quality >= strongest[slots]).nonzero(as_tuple=True)
    return Matches(objects, cells[objects, ranks], quality[objects, ranks], boxes[objects, best[objects, ranks]])


def detection_loss(outputs: Tensor, truth: Truth, matches: Matches, counted: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    """`counted` is (B, A): false where a cell lies in a region to ignore."""
    rows, labels = truth.rows[matches.objects], truth.labels[matches.objects]
    logits = class_logits(outputs)
    wanted = torch.zeros_like(logits).index_put_((rows, matches.cells, labels), matches.quality)
    scoring = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    if _FOCAL:
        scoring = scoring * (logits.sigmoid() - wanted).abs() ** _FOCAL * 2
    scoring = (scoring * (counted[..., None] | (wanted > 0)) * weights).sum()
    boxes = class_boxes(outputs[rows, matches.cells], labels, places[matches.cells])
    placing = (generalized_box_iou_loss(boxes, truth.boxes[matches.objects]) * matches.quality * weights[labels]).sum()
    return (scoring * 0.5 + placing * _BOX) / (matches.quality * weights[labels]).sum().clamp(min=len(outputs))


def mask_loss(logits: Tensor, fit: Tensor, wanted: Tensor, real: Tensor) -> Tensor:
    """`real` is (N,): whether the region holds an object of its class at all."""
    chances = logits.sigmoid()
    dice = 1 - (2 * (chances * wanted).sum((1, 2)) + 1) / ((chances + wanted).sum((1, 2)) + 1)
    pixels = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean((1, 2))
    drawn, true = logits > 0, wanted > 0.5
    overlap = (drawn & true).sum((1, 2)) / (drawn | true).sum((1, 2)).clamp(min=1)
    judging = functional.binary_cross_entropy_with_logits(fit, overlap * real)
    return ((2 * pixels + dice) * real).sum() / real.sum().clamp(min=1) + judging
