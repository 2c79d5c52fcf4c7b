"""The `field` model: what it learns from, and how it predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fieldpick.hardware import Hardware
from fieldpick.images import ImageRef
from fieldpick.images.views import Features, Reader, View, some_tiles, warp
from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import image_rle, mask_iou
from fieldpick.models import Example, Lesson
from fieldpick.models.field import scale
from fieldpick.models.field.decoding import Proposals, paste, propose, to_image, without_repeats
from fieldpick.models.field.losses import Matches, Truth, detection_loss, mask_loss, match, paired_iou
from fieldpick.models.field.network import MASK, Maps, Network, anchors, class_boxes, class_logits, object_logits, widened
from fieldpick.models.field.samples import IGNORED, Sample, batches, onto, true_mask

_CELLS_PER_BATCH = 6_400
_REGIONS = 24  # masks learnt at each step
_FALSE_REGIONS = 6
_CONFIDENT = 0.3  # scores include the overlap expected, so this is about even odds
_FIT = 0.6
_POW = 1
_BALANCE = 0.3


@dataclass(frozen=True)
class Design:
    classes: list[str]
    depth: int
    spans: list[tuple[int, int]]  # an image's longer side in pixels, and in cells
    may_share: list[list[bool]]  # (classes, classes) whether the labels put the two on the same pixels


class FieldModel:
    def __init__(self, design: Design, hardware: Hardware) -> None:
        self.design, self.hardware, self.classes = design, hardware, tuple(design.classes)
        self.network: Any = Network(design.depth, len(design.classes)).eval()
        self.network.to(hardware.device, memory_format=torch.channels_last)

    @classmethod
    def create(cls, classes: Sequence[str], examples: Sequence[Example], depth: int, hardware: Hardware, before: Any) -> Self:
        warm = isinstance(before, cls) and before.classes == tuple(classes[: len(before.classes)])
        spans = scale.choose_spans(examples, dict(before.design.spans) if warm else {})
        model = cls(Design(list(classes), depth, list(spans.items()), _sharing(classes, examples)), hardware)
        if warm:
            weights = model.network.state_dict()
            for name, old in before.network.state_dict().items():
                # A class added since has the last rows, which keep their fresh start.
                (weights[name][: len(old)] if old.ndim else weights[name]).copy_(old)
        return model

    @classmethod
    def restore(cls, description: dict[str, Any], hardware: Hardware) -> Self:
        return cls(Design(**description), hardware)

    def describe(self) -> dict[str, Any]:
        return asdict(self.design)

    def span(self, image: ImageRef, reader: Reader) -> int:
        def confidence(span: int) -> float:
            looks = self.predict(some_tiles(image, span, 3), reader, masks=False)
            return max(float(found.scores[:3].sum()) for found in looks)

        options = scale.possible_spans(dict(self.design.spans), image)
        return options[0] if len(options) == 1 else max(options, key=confidence)

    def predict(self, views: Sequence[View], reader: Reader, *, masks: bool = True) -> Iterator[Detections]:
        for view, features, maps, outputs in self._looks(views, reader):
            yield self._detections(view, features, maps, outputs, masks)

    def passes(self, views: Sequence[View], reader: Reader, count: int) -> Iterator[list[Detections]]:
        for view, features, maps, outputs in self._looks(views, reader):
            yield self._passes(view, features, maps, outputs, count)

    def losses(self, lesson: Lesson, reader: Reader, rng: np.random.Generator) -> Iterator[Tensor]:
        counts = np.bincount([self.classes.index(one.label) for labels in lesson.labels.values() for one in labels.targets], minlength=len(self.classes))
        weights = torch.tensor((counts.max() / np.maximum(counts, 1)) ** _BALANCE, dtype=torch.float32).clamp(max=5).to(self.hardware.device)
        for samples in batches(lesson, self.classes, reader, rng):
            yield self._loss(samples, weights)

    def _loss(self, samples: list[Sample], weights: Tensor) -> Tensor:
        device, shape = self.hardware.device, samples[0].features.codes.shape[:2]
        maps, outputs = self._forward([sample.features for sample in samples])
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
        if not len(matches.objects):
            return loss
        rows, boxes, labels, objects = _practice(outputs.detach(), maps.votes.detach(), truth, matches, counted, places, weights)
        regions = widened(boxes)
        hidden, fit = self._segment([sample.features for sample in samples], maps, rows, regions, labels)
        owners = [(sample, index) for sample in samples for index in np.flatnonzero(sample.labels != IGNORED)]
        true = [true_mask(*owners[one], region, MASK) for one, region in zip(objects.clamp(min=0).tolist(), regions.cpu().numpy(), strict=True)]
        with self.hardware.autocast():
            logits = self.network.masks.draw(hidden)
        return loss + mask_loss(logits, fit, torch.from_numpy(np.stack(true)).to(device) / 255, objects >= 0)

    def _forward(self, looks: Sequence[Features]) -> tuple[Maps, Tensor]:
        device, dtype = self.hardware.device, self.hardware.dtype
        codes = torch.from_numpy(np.stack([look.codes for look in looks])).to(device)
        steps = torch.from_numpy(np.stack([look.steps for look in looks])).to(device, dtype)
        with self.hardware.autocast():
            tokens = codes.to(dtype).mul_(steps).permute(0, 3, 1, 2)
            maps = self.network.detector(tokens, self._colours([look.pixels for look in looks]))
        return maps, self.network.detector.outputs(maps.cells)

    def _colours(self, pictures: Sequence[np.ndarray]) -> Tensor:
        stacked = torch.from_numpy(np.stack(pictures)).to(self.hardware.device)
        return stacked.to(self.hardware.dtype).sub_(128).mul_(1 / 64).permute(0, 3, 1, 2)

    def _segment(self, looks: Sequence[Features], maps: Maps, rows: Tensor, regions: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        places = zip(rows.tolist(), regions.cpu().numpy(), strict=True)
        crops = [warp(looks[row].pixels, onto(region, MASK), (MASK, MASK), (0, 0, 0)) for row, region in places]
        with self.hardware.autocast():
            return self.network.masks(maps, rows, regions, labels, self._colours(crops))

    def _looks(self, views: Sequence[View], reader: Reader) -> Iterator[tuple[View, Features, Maps, Tensor]]:
        stream = reader.read(views)
        for (rows, columns), run in groupby(views, key=lambda view: (view.rows, view.columns)):
            alike, size = list(run), max(1, _CELLS_PER_BATCH // (rows * columns))
            for start in range(0, len(alike), size):
                batch = alike[start : start + size]
                looks = [next(stream) for _ in batch]
                with torch.inference_mode():
                    maps, outputs = self._forward(looks)
                for row, view in enumerate(batch):
                    yield view, looks[row], Maps(*(one[row : row + 1] for one in maps)), outputs[row]

    def _masks(self, features: Features, maps: Maps, found: Proposals) -> Iterator[tuple[Tensor, Tensor]]:
        """What `_segment` gives, a few objects at a time."""
        maps = maps._replace(fine=maps.fine.float(), coarse=maps.coarse.float())
        for chunk in torch.arange(len(found.cells), device=found.cells.device).split(32):
            padded = chunk[torch.arange(-len(chunk) // 8 * -8) % len(chunk)]  # each new size compiles new kernels
            hidden, fit = self._segment([features], maps, padded * 0, widened(found.boxes[padded]), found.labels[padded])
            yield hidden[: len(chunk)], fit[: len(chunk)]

    def _pasted(self, hidden: Tensor, boxes: Tensor, view: View, *, dropout: bool = False) -> list:
        with self.hardware.autocast():
            logits = self.network.masks.draw(hidden, dropout=dropout).cpu().numpy()
        return [paste(*pair, view) for pair in zip(logits, to_image(widened(boxes), view), strict=True)]

    @torch.inference_mode()
    def _detections(self, view: View, features: Features, maps: Maps, outputs: Tensor, masks: bool) -> Detections:
        found = propose(outputs, maps.votes, (view.rows, view.columns), most=None if masks else 12)
        presence, cutouts = found.presence, []
        if masks:
            fits = []
            for (hidden, fit), boxes in zip(self._masks(features, maps, found), found.boxes.split(32), strict=True):
                cutouts += self._pasted(hidden, boxes, view)
                fits.append(fit.sigmoid())
            presence = presence ** (1 - _FIT) * torch.cat(fits) ** _FIT
        labels, class_scores = found.labels.cpu().numpy(), (presence[:, None] * found.chances**_POW).cpu().numpy()
        detections = Detections(to_image(found.boxes, view), labels, class_scores[np.arange(len(labels)), labels], class_scores)
        if not masks:
            return replace(detections, embeddings=features.pooled(found.boxes.cpu().numpy()))
        return without_repeats(replace(detections, masks=tuple(cutouts)), np.array(self.design.may_share))

    @torch.inference_mode()
    def _passes(self, view: View, features: Features, maps: Maps, outputs: Tensor, count: int) -> list[Detections]:
        """Everything before the dropout runs once; only the two last layers run `count` times."""
        found = propose(outputs, maps.votes, (view.rows, view.columns), _CONFIDENT / 2)
        hidden = torch.cat([hidden for hidden, _ in self._masks(features, maps, found)])
        places = anchors(view.rows, view.columns, outputs.device)[found.cells]
        results = []
        for again in self.network.detector.outputs(maps.cells[:, found.cells].expand(count, -1, -1), dropout=True):
            class_scores = object_logits(again).sigmoid()[:, None] * class_logits(again, places, maps.votes, found.cells * 0).sigmoid()
            scores = class_scores.gather(1, found.labels[:, None])[:, 0]
            sure = scores >= _CONFIDENT
            masks = self._pasted(hidden[sure], found.boxes[sure], view, dropout=True) if sure.any() else []
            boxes = to_image(class_boxes(again, found.labels, places)[sure], view)
            arrays = (one[sure].cpu().numpy() for one in (found.labels, scores, class_scores))
            results.append(Detections(boxes, *arrays, masks=tuple(masks)))
        return results


def _practice(outputs: Tensor, votes: Tensor, truth: Truth, matches: Matches, counted: Tensor, places: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """Regions for the mask head: rows, boxes, labels, and each one's object in the truth or -1.

    Most are the detector's boxes for real objects; the rest are its confident guesses, right or wrong.
    """
    chances = matches.quality * weights[truth.labels[matches.objects]] / torch.bincount(truth.labels)[truth.labels[matches.objects]].sqrt()
    drawn = torch.multinomial(chances, _REGIONS - _FALSE_REGIONS, replacement=len(chances) < _REGIONS)
    objects, boxes = matches.objects[drawn], matches.boxes[drawn]
    boxes = torch.where(paired_iou(boxes, truth.boxes[objects])[:, None] > 0.5, boxes, truth.boxes[objects])
    boxes = boxes + torch.randn_like(boxes) * 0.04 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)

    scores = object_logits(outputs).sigmoid() * counted
    scores[truth.rows[matches.objects], matches.cells] = 0
    top = scores.flatten().topk(min(256, scores.numel()))
    guesses = top.indices[torch.multinomial(top.values + 1e-9, _FALSE_REGIONS)]
    rows, cells = guesses // len(places), guesses % len(places)
    labels = class_logits(outputs[rows, cells], places[cells], votes, rows).argmax(1)
    guessed = class_boxes(outputs[rows, cells], labels, places[cells])
    alike = (rows[:, None] == truth.rows) & (labels[:, None] == truth.labels)
    overlap, nearest = (paired_iou(guessed[:, None], truth.boxes) * alike).max(1)
    return (
        torch.cat([truth.rows[objects], rows]),
        torch.cat([boxes, guessed]),
        torch.cat([truth.labels[objects], labels]),
        torch.cat([objects, torch.where(overlap > 0.45, nearest, -1)]),
    )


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
