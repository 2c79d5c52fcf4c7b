"""The MaskAL baseline: our own plain rendering of Blok and others' sampling, on torchvision's Mask R-CNN.

One image at a time in fp32: the trunk, the proposals and their RoIAlign once, then the heads, NMS and full-size masks
for each pass. It shares no code with fieldpick.
"""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops import batched_nms, box_iou, clip_boxes_to_image

PASSES, DROPOUT = 20, 0.25
_CONFIDENCE, _NMS = 0.5, 0.01
Drop = Callable[[Tensor, int, int], Tensor]  # from values, the pass and which of the four dropouts it is


def untrained(classes: int) -> MaskRCNN:
    """ResNeXt-101 32x8d FPN at a short side of 800."""
    torch.manual_seed(0)
    model = MaskRCNN(resnet_fpn_backbone(backbone_name="resnext101_32x8d", weights=None), classes + 1)
    for name, tensor in model.state_dict().items():
        if name.endswith("bn3.weight"):  # or the values overflow on the way through 101 layers
            tensor.fill_(0.1)
    return model.eval()


def trained(file: Path, backbone: str, classes: int, size: int, **proposals: int) -> MaskRCNN:
    trunk = resnet_fpn_backbone(backbone_name=backbone, weights=None)
    model = MaskRCNN(trunk, classes + 1, min_size=size, **proposals)
    model.load_state_dict(load_file(file))
    return model.eval()


def timed(model: MaskRCNN, files: Sequence[Path], objects: int | None = None) -> float:
    """Seconds for an image, after one to warm up."""
    certainty(model, files[0], objects)
    started = time.perf_counter()
    for file in files:
        certainty(model, file, objects)
    return (time.perf_counter() - started) / len(files)


@torch.inference_mode()
def certainty(
    model: MaskRCNN,
    file: Path,
    objects: int | None = None,
    drop: Drop = lambda values, turn, layer: functional.dropout(values, DROPOUT),
) -> float:
    """The mean over the image's instance sets, or NaN. With `objects`, each pass finds just that many."""
    device = next(model.parameters()).device
    pixels = torch.from_numpy(np.array(Image.open(file).convert("RGB"))).to(device).permute(2, 0, 1) / 255
    batch, _ = model.transform([pixels])
    levels = model.backbone(batch.tensors)
    proposals, _ = model.rpn(batch, levels)
    pooled = model.roi_heads.box_roi_pool(levels, proposals, batch.image_sizes).flatten(1)
    sets: list[list[dict[str, Any]]] = []
    for turn in range(PASSES):
        found = _heads(model.roi_heads, levels, pooled, proposals, batch.image_sizes, objects, drop, turn)
        (found,) = model.transform.postprocess([found], batch.image_sizes, [pixels.shape[1:]])
        for box, chances, mask in zip(found["boxes"], found["chances"], found["masks"][:, 0] > 0.5, strict=True):
            if mask.any():
                home = next((one for one in sets if any(_iou(mask, other["mask"]) > 0.5 for other in one)), None)
                if home is None:
                    sets.append(home := [])
                home.append({"turn": turn, "box": box, "chances": chances, "mask": mask})
    return float(np.mean([_hybrid(one) for one in sets])) if sets else math.nan


def _heads(
    heads: Any, levels: Any, hidden: Tensor, proposals: Any, sizes: Any, objects: int | None, drop: Drop, turn: int
) -> dict[str, Tensor]:
    for layer, linear in enumerate((heads.box_head.fc6, heads.box_head.fc7)):
        hidden = drop(linear(hidden).relu(), turn, layer)
    logits, corrections = heads.box_predictor(hidden)
    chances = logits.softmax(1)[:, 1:]
    boxes = clip_boxes_to_image(heads.box_coder.decode(corrections, proposals)[:, 1:], sizes[0])
    least = chances.flatten().topk(10 * objects).values[-1] if objects else _CONFIDENCE
    rows, labels = (chances >= least).nonzero(as_tuple=True)
    kept = batched_nms(boxes[rows, labels], chances[rows, labels], labels, 0.9 if objects else _NMS)[:objects]
    rows, labels = rows[kept], labels[kept]
    hidden = heads.mask_roi_pool(levels, [boxes[rows, labels]], sizes)
    for layer, convolve in enumerate(heads.mask_head):
        hidden = drop(convolve(hidden), turn, layer) if layer >= 2 else convolve(hidden)
    masks = heads.mask_predictor(hidden)[torch.arange(len(rows)), labels + 1].sigmoid()
    return {"boxes": boxes[rows, labels], "chances": chances[rows], "masks": masks[:, None]}


def _iou(first: Tensor, second: Tensor) -> float:
    return float((first & second).count_nonzero() / (first | second).count_nonzero())


def _hybrid(members: list[dict[str, Any]]) -> float:
    boxes, chances, masks = (torch.stack([one[key] for one in members]) for key in ("box", "chances", "mask"))
    shares, agreed = chances / chances.sum(1, keepdim=True), masks.sum(0) >= 0.25 * len(masks)
    semantic = 1 - torch.special.entr(shares).sum(1).mean() / math.log(shares.shape[1])
    spatial = box_iou(boxes, boxes.mean(0, keepdim=True)).mean() * np.mean([_iou(mask, agreed) for mask in masks])
    return float(semantic * spatial) * len({one["turn"] for one in members}) / PASSES
