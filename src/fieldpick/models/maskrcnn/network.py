"""torchvision's Mask R-CNN, run stage by stage so that dropout passes repeat only the heads.

Dropout is a function here and no layer, so every tensor keeps torchvision's name.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import AnchorGenerator, RPNHead
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from fieldpick.hardware import Hardware
from fieldpick.models import Rows
from fieldpick.models.maskrcnn.design import BACKBONES, Design
from fieldpick.models.maskrcnn.pooling import Table

MASK = 28  # cells along the side of a mask
BY_CLASS = {
    f"roi_heads.{layer}.{kind}": Rows(rows, rows)  # the background comes first, laid out like a class
    for layer, rows in (
        ("box_predictor.cls_score", 1),
        ("box_predictor.bbox_pred", 4),
        ("mask_predictor.mask_fcn_logits", 1),
    )
    for kind in ("weight", "bias")
}
_STRIDE = 32
_MEAN, _SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_FEWER_ON_CPU = {
    "rpn_pre_nms_top_n_train": 300,
    "rpn_post_nms_top_n_train": 200,
    "rpn_pre_nms_top_n_test": 600,
    "rpn_post_nms_top_n_test": 300,
    "box_batch_size_per_image": 48,
}


class Pyramid:
    """A batch after the trunk."""

    def __init__(self, images: ImageList, levels: dict[str, Tensor]) -> None:
        self.images, self.levels = images, levels
        *pooled_from, _ = levels.values()  # the coarsest only proposes
        self._table = Table(pooled_from) if images.tensors.is_cpu else None

    def pooled(self, pool: MultiScaleRoIAlign, boxes: list[Tensor]) -> Tensor:
        if self._table:
            return self._table.pooled(boxes, pool.output_size[0])
        wide = {name: level.float() for name, level in self.levels.items()}
        return pool(wide, boxes, [tuple(self.images.tensors.shape[2:])])


class Network(MaskRCNN):
    def __init__(self, design: Design, hardware: Hardware) -> None:
        fresh = design.weights == "none"
        # Two images are too few for batch statistics. The COCO weights were made with no epsilon.
        frozen = partial(_FrozenNorm, eps=1e-20 if design.weights == "coco" else 1e-5)
        trunk = resnet_fpn_backbone(
            backbone_name=BACKBONES[design.backbone].architecture,
            weights=None,
            norm_layer=partial(nn.GroupNorm, 32) if fresh else frozen,
            trainable_layers=5 if fresh else 3,
        )
        counts = _FEWER_ON_CPU if hardware.device.type == "cpu" else {}
        head = _ProposalHead(trunk.out_channels, hardware)
        super().__init__(trunk, len(design.classes) + 1, rpn_anchor_generator=_Anchors(), rpn_head=head, **counts)
        self.hardware, self.dropout = hardware, design.dropout
        heads = self.roi_heads
        if design.task == "boxes":
            heads.mask_roi_pool = heads.mask_head = heads.mask_predictor = None
        for name, tensor in self.named_parameters():
            if name in BY_CLASS:  # small, so that a new class starts with no opinion
                nn.init.normal_(tensor, std=1e-3)
        hardware.placed(self)

    def pyramid(self, images: Sequence[np.ndarray]) -> Pyramid:
        """From (H, W, 3) uint8 images of any sizes."""
        sizes = [pixels.shape[:2] for pixels in images]
        height, width = (-(-max(side) // _STRIDE) * _STRIDE for side in zip(*sizes, strict=True))
        batch = torch.zeros(len(images), height, width, 3, device=self.hardware.device)
        mean, spread = batch.new_tensor([_MEAN, _SPREAD])
        for slot, pixels in zip(batch, images, strict=True):
            slot[: len(pixels), : pixels.shape[1]] = (torch.from_numpy(pixels).to(batch.device) - mean) / spread
        batch = batch.permute(0, 3, 1, 2)
        with self.hardware.autocast():
            levels = self.backbone(batch)
        return Pyramid(ImageList(batch, sizes), levels)

    def box_features(self, pyramid: Pyramid, boxes: list[Tensor]) -> Tensor:
        """(N, 1024) all of the box head that comes before its first dropout."""
        pooled = pyramid.pooled(self.roi_heads.box_roi_pool, boxes)
        with self.hardware.autocast():
            return self.roi_heads.box_head.fc6(pooled.flatten(1)).relu()

    def box_outputs(self, features: Tensor, *, dropout: bool) -> tuple[Tensor, Tensor]:
        """(N, 1 + classes) logits, and four box corrections for each of them."""
        with self.hardware.autocast():
            hidden = self.roi_heads.box_head.fc7(functional.dropout(features, self.dropout, dropout)).relu()
        return self.roi_heads.box_predictor(functional.dropout(hidden.float(), self.dropout, dropout))

    def mask_logits(self, pyramid: Pyramid, boxes: list[Tensor], labels: Tensor, *, dropout: bool) -> Tensor:
        """(N, MASK, MASK) over each box, for its label; 0 is the background's."""
        heads = self.roi_heads
        hidden = pyramid.pooled(heads.mask_roi_pool, boxes)
        with self.hardware.autocast():
            for depth, layer in enumerate(heads.mask_head):
                hidden = functional.dropout(layer(hidden), self.dropout, dropout and depth >= len(heads.mask_head) - 2)
            logits = heads.mask_predictor(hidden)
        return logits[torch.arange(len(labels), device=labels.device), labels].float()


class _FrozenNorm(FrozenBatchNorm2d):
    """One kernel that stays in bf16, where torchvision's takes two and widens its input."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


class _Anchors(AnchorGenerator):
    """torchvision's usual ones, in float32 whatever the features are: bf16 cannot tell pixel 512 from 514."""

    def __init__(self) -> None:
        super().__init__([(32 << level,) for level in range(5)], [(0.5, 1.0, 2.0)] * 5)

    def set_cell_anchors(self, dtype: torch.dtype, device: torch.device) -> None:
        super().set_cell_anchors(torch.float32, device)


class _ProposalHead(RPNHead):
    """Convolutions in bf16, and results in float32 like the anchors."""

    def __init__(self, channels: int, hardware: Hardware) -> None:
        super().__init__(channels, num_anchors=3)
        self._hardware = hardware

    def forward(self, x: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        with self._hardware.autocast():
            logits, corrections = super().forward(x)
        return [one.float() for one in logits], [one.float() for one in corrections]
