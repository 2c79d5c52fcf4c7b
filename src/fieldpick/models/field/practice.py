"""One training step: from a batch of samples to its loss."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fieldpick.images.views import Reader
from fieldpick.models import Lesson
from fieldpick.models.field.losses import Matches, Truth, detection_loss, mask_loss, match, paired_iou
from fieldpick.models.field.mixing import mirrored, mixed
from fieldpick.models.field.network import MASK, anchors, class_boxes, class_logits, object_logits, widened
from fieldpick.models.field.runner import Runner
from fieldpick.models.field.samples import IGNORED, Sample, batches, object_counts, true_mask

_REAL_REGIONS, _GUESSED_REGIONS = 18, 6  # masks learnt at each step
_BALANCE = 0.3  # the power of its rarity by which a class's loss is raised


class Regions(NamedTuple):
    """Where the mask head practises."""

    rows: Tensor  # (N,) which sample
    boxes: Tensor  # (N, 4)
    labels: Tensor  # (N,)
    objects: Tensor  # (N,) index into the truth, or -1 where there is no such object


def losses(
    runner: Runner, classes: Sequence[str], lesson: Lesson, reader: Reader, rng: np.random.Generator
) -> Iterator[Tensor]:
    counts = object_counts(lesson, classes)
    weights = torch.tensor((counts.max() / np.maximum(counts, 1)) ** _BALANCE, dtype=torch.float32).clamp(max=5)
    network = runner.network
    for samples in batches(lesson, classes, reader, rng, network.lite):
        if not network.masks:
            samples = (mirrored if network.lite else mixed)(samples, lesson.turning, rng)
        yield _loss(runner, samples, weights.to(runner.device))


def _loss(runner: Runner, samples: list[Sample], weights: Tensor) -> Tensor:
    device, looks = runner.device, [sample.features for sample in samples]
    shape = looks[0].codes.shape[:2]
    maps, outputs = runner.detect(looks)
    every = Truth(
        torch.tensor([row for row, sample in enumerate(samples) for _ in sample.labels], device=device).long(),
        torch.from_numpy(np.concatenate([sample.boxes for sample in samples])).to(device),
        torch.from_numpy(np.concatenate([sample.labels for sample in samples])).to(device),
    )
    wanted = every.labels != IGNORED
    truth, places = Truth(*(field[wanted] for field in every)), anchors(*shape, device)
    blind = every.boxes[~wanted, None]
    covered = ((places[:, :2] >= blind[..., :2]) & (places[:, :2] <= blind[..., 2:])).all(-1)
    counted = outputs.new_zeros(outputs.shape[:2]).index_add_(0, every.rows[~wanted], covered.float()) == 0
    matches = match(outputs, truth, shape)
    loss = detection_loss(outputs, maps.votes, truth, matches, counted, places, weights)
    if not (runner.network.masks and len(matches.objects)):
        return loss

    guessed = _guessed_regions(outputs, maps.votes, truth, matches, counted, places)
    rows, boxes, labels, objects = map(torch.cat, zip(_real_regions(truth, matches, weights), guessed, strict=True))
    regions = widened(boxes)
    hidden, fit = runner.segment(looks, maps, rows, regions, labels)
    owners = [(sample, int(index)) for sample in samples for index in np.flatnonzero(sample.labels != IGNORED)]
    chosen = zip((owners[one] for one in objects.clamp(min=0).tolist()), regions.cpu().numpy(), strict=True)
    true = np.stack([true_mask(sample, index, region, MASK) for (sample, index), region in chosen])
    return loss + mask_loss(runner.draw(hidden), fit, torch.from_numpy(true).to(device) / 255, objects >= 0)


def _real_regions(truth: Truth, matches: Matches, weights: Tensor) -> Regions:
    """The detector's boxes for labelled objects, shaken a little. Rare classes come up more often."""
    labels = truth.labels[matches.objects]
    chances = matches.quality * weights[labels] / torch.bincount(truth.labels)[labels].sqrt()
    drawn = torch.multinomial(chances, _REAL_REGIONS, replacement=len(chances) < _REAL_REGIONS)
    objects, boxes = matches.objects[drawn], matches.boxes[drawn]
    boxes = torch.where(paired_iou(boxes, truth.boxes[objects])[:, None] > 0.5, boxes, truth.boxes[objects])
    boxes = boxes + torch.randn_like(boxes) * 0.04 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return Regions(truth.rows[objects], boxes, truth.labels[objects], objects)


@torch.no_grad()
def _guessed_regions(
    outputs: Tensor, votes: Tensor, truth: Truth, matches: Matches, counted: Tensor, places: Tensor
) -> Regions:
    """The detector's other confident guesses, right or wrong, from which the mask head learns to judge."""
    scores = object_logits(outputs).sigmoid() * counted
    scores[truth.rows[matches.objects], matches.cells] = 0
    top = scores.flatten().topk(min(256, scores.numel()))
    guesses = top.indices[torch.multinomial(top.values.nan_to_num() + 1e-9, _GUESSED_REGIONS)]
    rows, cells = guesses // len(places), guesses % len(places)
    labels = class_logits(outputs[rows, cells], places[cells], votes, rows).argmax(1)
    boxes = class_boxes(outputs[rows, cells], labels, places[cells])
    alike = (rows[:, None] == truth.rows) & (labels[:, None] == truth.labels)
    overlap, nearest = (paired_iou(boxes[:, None], truth.boxes) * alike).max(1)
    return Regions(rows, boxes, labels, torch.where(overlap > 0.45, nearest, -1))
