"""Mask R-CNN's losses on one batch after another."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection.roi_heads import fastrcnn_loss

from fieldpick.models import Lesson
from fieldpick.models.maskrcnn.design import Design
from fieldpick.models.maskrcnn.network import Network, Pyramid
from fieldpick.models.maskrcnn.samples import Sample, samples

_BATCH = 2
_CPU_MASKS, _GPU_MASKS = 4, 128  # in a batch; one mask costs as much as forty boxes


def losses(network: Network, design: Design, lesson: Lesson, rng: np.random.Generator) -> Iterator[Tensor]:
    device, heads = network.hardware.device, network.roi_heads
    on_cpu = device.type == "cpu"
    stream = samples(design, lesson, rng, cropped=on_cpu)
    while batch := list(islice(stream, _BATCH)):
        # torchvision's sampler insists on a key for masks, but does not read it.
        targets = [
            {
                "boxes": torch.from_numpy(one.boxes).to(device),
                "labels": torch.from_numpy(one.labels).to(device),
                "masks": None,
            }
            for one in batch
        ]
        pyramid = network.pyramid([one.pixels for one in batch])
        proposals, proposing = network.rpn(pyramid.images, pyramid.levels, targets)
        boxes, matches, labels, corrections = heads.select_training_samples(proposals, targets)
        outputs = network.box_outputs(network.box_features(pyramid, boxes), dropout=True)
        terms = [*proposing.values(), *fastrcnn_loss(*outputs, labels, corrections)]
        hits = torch.cat(labels).nonzero()[:, 0].cpu().numpy()
        if heads.has_mask() and len(hits):
            chosen = np.sort(rng.permutation(hits)[: _CPU_MASKS if on_cpu else _GPU_MASKS])
            terms.append(_mask_loss(network, pyramid, batch, boxes, torch.cat(matches), torch.cat(labels), chosen))
        yield torch.stack(terms).sum()


def _mask_loss(
    network: Network,
    pyramid: Pyramid,
    batch: Sequence[Sample],
    boxes: list[Tensor],
    matches: Tensor,
    labels: Tensor,
    chosen: np.ndarray,
) -> Tensor:
    """`chosen` are rising indices into all the batch's boxes, of which `matches` gives the objects."""
    owners = np.repeat(np.arange(len(batch)), [len(one) for one in boxes])[chosen]
    rows = torch.from_numpy(chosen).to(labels.device)
    regions = torch.cat(boxes)[rows]
    wanted = [
        batch[owner].mask(match, box)
        for owner, match, box in zip(owners, matches[rows].tolist(), regions.cpu().numpy(), strict=True)
    ]
    by_image = list(regions.split(np.bincount(owners, minlength=len(batch)).tolist()))
    logits = network.mask_logits(pyramid, by_image, labels[rows], dropout=True)
    return functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(np.stack(wanted)).to(logits.device))
