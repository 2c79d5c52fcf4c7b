"""The `field` model: small heads on the frozen encoder's features. This is how it is made, and how it predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.views import Features, Reader, View, some_tiles
from fieldpick.labels import CONFIDENT
from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout, box_iou, image_rle, mask_iou
from fieldpick.models import Example, Lesson, Order, Pace
from fieldpick.models.field import practice, scale
from fieldpick.models.field.decoding import Proposals, agreed, paste, propose, to_image, without_repeats
from fieldpick.models.field.feeding import batched, batching_for
from fieldpick.models.field.network import (
    BY_CLASS,
    Maps,
    Network,
    anchors,
    class_boxes,
    class_logits,
    object_logits,
    widened,
)
from fieldpick.models.field.runner import Runner

_MASKS_PER_BATCH = 32
_VOTERS = 6
_NEAR = 0.35  # IoU
_BRIEF = {"most": 40, "faintest": 0.05}
_FIT = 0.6  # the mask head's say in an object's certainty, against the detector's
_NAMING = 0.6  # a doubt about the class counts for less than a doubt about the object


@dataclass(frozen=True)
class Design:
    classes: list[str]
    depth: int
    spans: list[tuple[int, int]]  # an image's longer side in pixels, and in cells
    may_share: list[list[bool]]  # (classes, classes) whether the labels put the two on the same pixels
    task: str = "instance"
    dropout: float = 0.1  # in stochastic passes
    lite: bool = False


class _Look(NamedTuple):
    """One view, after the detector."""

    view: View
    features: Features
    maps: Maps
    outputs: Tensor
    found: Proposals


class FieldModel:
    by_class = BY_CLASS

    def __init__(self, design: Design, hardware: Hardware) -> None:
        self.design, self.classes, self.task = design, tuple(design.classes), design.task
        network = Network(design.depth, len(design.classes), design.task == "instance", design.lite)
        self._runner, self._batching = Runner(network, hardware), batching_for(hardware)
        self.pace = Pace(5e-3 if design.lite else 1e-2, orthogonal=True, decay=0.25 if design.task == "boxes" else 0.05)
        self._votes: dict[tuple[int, ...], dict[ImageRef, list[float]]] = {}
        self.network: nn.Module = self._runner.network

    @classmethod
    def create(cls, order: Order, lite: bool = False) -> Self:
        before = dict(order.before.design.spans if order.before else ())
        spans = scale.choose_spans(order.examples, before, "lite" if lite else order.task)
        sharing = _sharing(order.classes, order.examples)
        design = Design(
            list(order.classes), order.depth, list(spans.items()), sharing, order.task, lite=lite, **order.recipe.given
        )
        return cls(design, order.hardware)

    def describe(self) -> dict[str, Any]:
        return asdict(self.design)

    def span(self, image: ImageRef, reader: Reader) -> int:
        """For an unfamiliar size, the first few such images vote with the model's confidence at each span."""
        if len(options := scale.possible_spans(dict(self.design.spans), image)) == 1:
            return options[0]
        votes = self._votes.setdefault(tuple(options), {})
        if len(votes) < _VOTERS and image not in votes:
            looks = (self.predict(some_tiles(image, span, 3), reader, brief=True) for span in options)
            votes[image] = [max(float(found.scores[:3].sum()) for found in tiles) for tiles in looks]
        return options[int(np.sum(list(votes.values()), 0).argmax())]

    def predict(
        self, views: Sequence[View], reader: Reader, *, brief: bool = False, min_score: float = 0
    ) -> Iterator[Detections]:
        if not brief:
            return (self._finished(look, min_score) for look in self._looks(views, reader))
        looks = self._looks(views, reader, **_BRIEF)
        every = (self._detections(look.found, look.found.presence, look.view) for look in looks)
        return (found.where(found.scores >= min_score) for found in every)

    def passes(
        self,
        views: Sequence[View],
        reader: Reader,
        count: int,
        *,
        min_score: float | None = None,
        nms: float | None = None,
    ) -> Iterator[list[Detections]]:
        min_score = CONFIDENT if min_score is None else min_score
        for look in self._looks(views, reader, faintest=min_score / 3, nms=nms):
            yield self._passes(look, count, min_score)

    def with_passes(
        self, views: Sequence[View], reader: Reader, count: int, min_score: float
    ) -> Iterator[tuple[Detections, list[Detections]]]:
        for look in self._looks(views, reader):
            if not len(found := self._finished(look, min_score)):
                yield found, []
                continue
            # Only a pass's boxes on a found object count for anything.
            near = box_iou(to_image(look.found.boxes, look.view), found.boxes).max(1)
            rows = torch.from_numpy(near >= min(_NEAR, near.max())).to(look.outputs.device)
            chances = look.found.presence * look.found.chances.gather(1, look.found.labels[:, None])[:, 0]
            rows &= chances >= chances[rows].max().clamp(max=min_score / 3)
            yield found, self._passes(look._replace(found=look.found.where(rows)), count, min_score)

    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        return practice.losses(self._runner, self.classes, lesson, reader, rng)

    def _looks(self, views: Sequence[View], reader: Reader, **limits: Any) -> Iterator[_Look]:
        """`limits` are those of `propose`."""

        @torch.inference_mode()
        def look(batch: Sequence[tuple[View, Features]]) -> Iterator[_Look]:
            maps, outputs = self._runner.detect([features for _, features in batch])
            for row, found in enumerate(propose(outputs, maps.votes, batch[0][0], **limits)):
                yield _Look(*batch[row], Maps(*(one[row : row + 1] for one in maps)), outputs[row], found)

        return batched(look, views, reader, self._batching, colours=not self.design.lite)

    def _finished(self, look: _Look, min_score: float) -> Detections:
        found = self._with_masks(look, min_score) if self.task == "instance" else self._boxes(look)
        return found.where(found.scores >= min_score)

    @torch.inference_mode()
    def _boxes(self, look: _Look) -> Detections:
        found = agreed(look.found, look.outputs, look.view)
        detections = self._detections(found, found.presence, look.view)
        return detections.where(np.argsort(-detections.scores, kind="stable"))

    @torch.inference_mode()
    def _with_masks(self, look: _Look, min_score: float) -> Detections:
        found, masks, fits = look.found, [], []
        # Masks cost the most, so none is made for a box that even a perfect one would leave under `min_score`.
        best = _certainty(found, found.presence ** (1 - _FIT))
        found = found.where(best >= best.max().clamp(max=min_score))
        for boxes, hidden, fit in self._segments(look, found):
            masks += self._pasted(hidden, boxes, look.view)
            fits.append(fit)
        detections = self._detections(found, _judged(found.presence, torch.cat(fits)), look.view)
        return without_repeats(replace(detections, masks=tuple(masks)), np.array(self.design.may_share))

    @torch.inference_mode()
    def _passes(self, look: _Look, count: int, min_score: float) -> list[Detections]:
        """Everything before the dropout runs once; only the two last layers run `count` times."""
        view, maps, masked, dropout = look.view, look.maps, self.task == "instance", self.design.dropout
        found = look.found
        if masked:
            _, hidden, fit = map(torch.cat, zip(*self._segments(look, found), strict=True))
        cells, labels = found.cells.repeat(count), found.labels.repeat(count)
        places = anchors(view.rows, view.columns, self._runner.device)[cells]
        outputs = self._runner.network.detector.outputs(maps.cells[0, cells], dropout)
        presence, chances = (
            object_logits(outputs).sigmoid(),
            class_logits(outputs, places, maps.votes, cells * 0).sigmoid(),
        )
        again = Proposals(cells, labels, presence, chances, class_boxes(outputs, labels, places))
        every, results = self._detections(again, _judged(presence, fit.repeat(count)) if masked else presence, view), []
        for turn in np.arange(len(every)).reshape(count, -1):
            sure = every.scores[turn] >= min_score
            detections = every.where(turn[sure])
            if masked:
                rows = torch.from_numpy(sure).to(cells.device)
                masks = self._pasted(hidden[rows], found.boxes[rows], view, dropout) if sure.any() else []
                detections = replace(detections, masks=tuple(masks))
            results.append(detections)
        return results

    def _detections(self, found: Proposals, presence: Tensor, view: View) -> Detections:
        labels, class_scores = found.labels.cpu().numpy(), (presence[:, None] * found.chances).cpu().numpy()
        # An ear that is also a cob is no doubt between the two.
        rivals = ~np.array(self.design.may_share) | np.eye(len(self.classes), dtype=bool)
        scores = _certainty(found, presence).cpu().numpy()
        return Detections(to_image(found.boxes, view), labels, scores, class_scores * rivals[labels])

    def _segments(self, look: _Look, found: Proposals) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Boxes and what `Runner.segment` gives for them, a few objects at a time."""
        maps = look.maps._replace(fine=look.maps.fine.float(), coarse=look.maps.coarse.float())
        for chunk in torch.arange(len(found.cells), device=found.cells.device).split(_MASKS_PER_BATCH):
            padded = chunk[torch.arange(-len(chunk) // 8 * -8) % len(chunk)]  # each new size compiles new kernels
            regions = widened(found.boxes[padded])
            hidden, fit = self._runner.segment([look.features], maps, padded * 0, regions, found.labels[padded])
            yield found.boxes[chunk], hidden[: len(chunk)], fit[: len(chunk)]

    def _pasted(self, hidden: Tensor, boxes: Tensor, view: View, dropout: float = 0) -> list[Cutout]:
        logits = self._runner.draw(hidden, dropout).cpu().numpy()
        return [paste(one, region, view) for one, region in zip(logits, to_image(widened(boxes), view), strict=True)]


def _judged(presence: Tensor, fit: Tensor) -> Tensor:
    return presence ** (1 - _FIT) * fit.sigmoid() ** _FIT


def _certainty(found: Proposals, presence: Tensor) -> Tensor:
    """(N,) that there is an object of its class, well outlined."""
    return presence * found.chances.gather(1, found.labels[:, None])[:, 0] ** _NAMING


def _sharing(classes: Sequence[str], examples: Sequence[Example]) -> list[list[bool]]:
    """Which classes lie on one another often enough that it is no slip of the labeller."""
    shared, counts = np.zeros((len(classes),) * 2), np.zeros(len(classes))
    for _, labels in examples:
        kinds = np.array([classes.index(one.label) for one in labels.targets], int)
        np.add.at(counts, kinds, 1)
        if len(set(kinds)) > 1:
            masks = [image_rle(one.parts, labels.width, labels.height) for one in labels.targets]
            inner, outer = np.nonzero(mask_iou(masks, masks, [True] * len(masks)) > 0.7)
            np.add.at(shared, (kinds[inner], kinds[outer]), 1)
    often = shared > 0.1 * counts[:, None]
    return (often | often.T).tolist()
