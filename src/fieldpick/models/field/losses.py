"""Which cells answer for which object, and what their answers cost."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fieldpick.models.field.network import STRIDES, anchors, class_boxes, class_logits, level_shapes, object_logits

_NEAR = 4  # cells along the side of the block, around an object's centre, that may answer for it
_ANSWERS = 6
_BOX = 2.5
_FIND = 0.7
_NAME = 0.5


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
    scores = object_logits(answers).sigmoid()
    overlap = paired_iou(boxes, truth.boxes[:, None])
    off_centre = ((at[..., :2] - centres[:, None]) / (sides[:, None] / 2 + at[..., 2:] / 2)).square().sum(-1)
    fitness = scores.sqrt() * (overlap + 0.01) ** 4 * (-off_centre).exp() + 1e-30
    fitness, best = fitness.topk(_ANSWERS, 1)
    overlap, cells, labels = overlap.gather(1, best), cells.gather(1, best), labels.gather(1, best)
    quality = (fitness / fitness[:, :1]).sqrt() * overlap.amax(1, keepdim=True).clamp(min=0.1)

    # Where two objects of one class want a cell, the one that it fits better has it.
    distinct, slots = ((labels * len(outputs) + truth.rows[:, None]) * len(places) + cells).unique(return_inverse=True)
    strongest = outputs.new_zeros(len(distinct))
    strongest.scatter_reduce_(0, slots.flatten(), quality.flatten(), "amax")
    objects, ranks = (quality >= strongest[slots]).nonzero(as_tuple=True)
    return Matches(objects, cells[objects, ranks], quality[objects, ranks], boxes[objects, best[objects, ranks]])


def detection_loss(
    outputs: Tensor, votes: Tensor, truth: Truth, matches: Matches, counted: Tensor, places: Tensor, weights: Tensor
) -> Tensor:
    """`counted` is (B, A): false where a cell lies in a region to ignore. `weights` are by class."""
    rows, labels, places = truth.rows[matches.objects], truth.labels[matches.objects], places[matches.cells]
    logits, answers = object_logits(outputs), outputs[rows, matches.cells]
    slots = rows * logits.shape[1] + matches.cells
    wanted = logits.new_zeros(logits.numel()).scatter_reduce_(0, slots, matches.quality, "amax").view_as(logits)
    finding = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    emphasis = torch.ones_like(wanted).flatten().scatter_(0, slots, weights[labels]).view_as(wanted)
    finding = (finding * emphasis * (counted | (wanted > 0))).sum()
    present = logits.new_zeros(logits.numel(), len(weights)).index_put_((slots, labels), logits.new_ones(()))[slots]
    naming = functional.binary_cross_entropy_with_logits(
        class_logits(answers, places, votes, rows), present, reduction="none"
    )
    from torchvision.ops import generalized_box_iou_loss  # here, since predicting does without its slow import

    placing = generalized_box_iou_loss(class_boxes(answers, labels, places), truth.boxes[matches.objects])
    shares = matches.quality * weights[labels]
    return (_FIND * finding + ((_NAME * naming.sum(1) + _BOX * placing) * shares).sum()) / shares.sum().clamp(
        min=len(outputs)
    )


def mask_loss(logits: Tensor, fit: Tensor, wanted: Tensor, real: Tensor) -> Tensor:
    """`real` is (N,): whether the region holds an object of its class at all."""
    chances = logits.sigmoid()
    dice = 1 - (2 * (chances * wanted).sum((1, 2)) + 1) / ((chances + wanted).sum((1, 2)) + 1)
    pixels = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean((1, 2))
    drawn, true = logits > 0, wanted > 0.5
    overlap = (drawn & true).sum((1, 2)) / (drawn | true).sum((1, 2)).clamp(min=1)
    judging = functional.binary_cross_entropy_with_logits(fit, overlap * real)
    return ((2 * pixels + dice) * real).sum() / real.sum().clamp(min=1) + judging
