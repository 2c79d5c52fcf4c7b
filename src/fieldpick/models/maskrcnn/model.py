"""The `maskrcnn` model: how it is made, and how it predicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.rendering import at_size, rendered
from fieldpick.images.views import GLANCE, Reader, View
from fieldpick.labels.detections import Detections
from fieldpick.models import Lesson, Order, Pace, Rows
from fieldpick.models.maskrcnn import practice
from fieldpick.models.maskrcnn.decoding import Found, distinct, in_image
from fieldpick.models.maskrcnn.design import RATES, Design, design_for
from fieldpick.models.maskrcnn.network import BY_CLASS, MASK, Network, Pyramid
from fieldpick.models.maskrcnn.weights import load_pretrained

_FAINTEST, _NMS, _LOOSE_NMS = 0.02, 0.5, 0.6
_PASS_SCORE, _PASS_NMS = 0.5, 0.01  # the paper's
_LEAP = 0.01  # a proposal under this share of the lowest score is left out of the passes
_BRIEF = 12
_MOST, _SURE = 100, 0.5  # past the first hundred objects, only sure ones are worth a mask
_MASKS_PER_BATCH = 32


class _Look(NamedTuple):
    """One image, up to the first dropout."""

    view: View
    pyramid: Pyramid
    proposals: Tensor  # (R, 4) view pixels
    features: Tensor  # (R, 1024)


class MaskRcnnModel:
    def __init__(self, design: Design, hardware: Hardware) -> None:
        self.design, self.classes, self.task = design, tuple(design.classes), design.task
        self._network = Network(design, hardware)
        self.network: nn.Module = self._network
        self.pace = Pace(RATES[design.weights], orthogonal=False)
        self.by_class: Mapping[str, Rows] = {
            name: BY_CLASS[name] for name in self.network.state_dict() if name in BY_CLASS
        }

    @classmethod
    def create(cls, order: Order) -> Self:
        model = cls(design_for(order), order.hardware)
        if order.before is None:
            load_pretrained(model._network, model.design)
        return model

    @classmethod
    def restore(cls, description: dict[str, Any], hardware: Hardware) -> Self:
        return cls(Design(**description), hardware)

    def describe(self) -> dict[str, Any]:
        return asdict(self.design)

    def span(self, image: ImageRef, reader: Reader) -> int:
        return GLANCE

    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        return practice.losses(self._network, self.design, lesson, rng)

    def predict(
        self, views: Sequence[View], reader: Reader, *, brief: bool = False, min_score: float = 0
    ) -> Iterator[Detections]:
        return (self._plain(look, max(min_score, _FAINTEST), brief) for look in self._looks(views))

    def passes(
        self,
        views: Sequence[View],
        reader: Reader,
        count: int,
        *,
        min_score: float | None = None,
        nms: float | None = None,
    ) -> Iterator[list[Detections]]:
        faintest, nms = _PASS_SCORE if min_score is None else min_score, _PASS_NMS if nms is None else nms
        return (self._passes(look, count, faintest, nms) for look in self._looks(views))

    def with_passes(
        self, views: Sequence[View], reader: Reader, count: int, min_score: float
    ) -> Iterator[tuple[Detections, list[Detections]]]:
        for look in self._looks(views):
            found = self._plain(look, max(min_score, _FAINTEST))
            yield found, self._passes(look, count, min_score, _LOOSE_NMS) if len(found) else []

    def _plain(self, look: _Look, faintest: float, brief: bool = False) -> Detections:
        (found,) = self._boxes(look, 1, faintest, _NMS, dropout=False)
        if brief:
            return in_image(found.first(_BRIEF), look.view, None)
        return self._finished(look, [found], faintest, dropout=False)[0]

    def _passes(self, look: _Look, count: int, faintest: float, nms: float) -> list[Detections]:
        look = self._promising(look, faintest * _LEAP)
        return self._finished(look, self._boxes(look, count, faintest, nms, dropout=True), faintest, dropout=True)

    def _looks(self, views: Sequence[View]) -> Iterator[_Look]:
        network, sized = self._network.eval(), [at_size(view.image, self.design.size) for view in views]
        for view, pixels in zip(sized, rendered(sized), strict=True):
            with torch.no_grad():
                pyramid = network.pyramid([pixels])
                proposals, _ = network.rpn(pyramid.images, pyramid.levels)
                features = network.box_features(pyramid, proposals)
            yield _Look(view, pyramid, proposals[0], features)

    @torch.no_grad()
    def _promising(self, look: _Look, least: float) -> _Look:
        """Most proposals are plainly background, and no dropout will make an object of them."""
        chances = 1 - self._network.box_outputs(look.features, dropout=False)[0].softmax(1)[:, 0]
        rows = chances >= chances.max().clamp(max=least)
        return look._replace(proposals=look.proposals[rows], features=look.features[rows])

    @torch.no_grad()
    def _boxes(self, look: _Look, count: int, faintest: float, nms: float, *, dropout: bool) -> list[Found]:
        """`count` passes of the box head, as one batch."""
        logits, corrections = self._network.box_outputs(look.features.repeat(count, 1), dropout=dropout)
        boxes = self._network.roi_heads.box_coder.decode(corrections, [look.proposals] * count)
        passes = zip(logits.softmax(1)[:, 1:].chunk(count), boxes[:, 1:].chunk(count), strict=True)
        return [distinct(chances, places, look.view, faintest, nms) for chances, places in passes]

    def _finished(self, look: _Look, passes: list[Found], faintest: float, *, dropout: bool) -> list[Detections]:
        passes = [one.first(int((one.scores >= faintest).sum())) for one in passes]
        passes = [one.first(max(_MOST, int((one.scores >= _SURE).sum()))) for one in passes]
        if self.task == "boxes":
            return [in_image(one, look.view, None) for one in passes]
        boxes, labels = torch.cat([one.boxes for one in passes]), torch.cat([one.labels for one in passes])
        ends = np.cumsum([len(one.labels) for one in passes])
        masks = np.split(self._masks(look, boxes, labels, dropout=dropout), ends[:-1])
        return [in_image(one, look.view, logits) for one, logits in zip(passes, masks, strict=True)]

    @torch.no_grad()
    def _masks(self, look: _Look, boxes: Tensor, labels: Tensor, *, dropout: bool) -> np.ndarray:
        logits = np.empty((len(boxes), MASK, MASK), np.float32)
        for start in range(0, len(boxes), _MASKS_PER_BATCH):
            rows = slice(start, start + _MASKS_PER_BATCH)
            drawn = self._network.mask_logits(look.pyramid, [boxes[rows]], labels[rows] + 1, dropout=dropout)
            logits[rows] = drawn.cpu().numpy()
        return logits
