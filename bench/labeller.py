"""A simulated labeller, who sees the true objects and has the page's tools. It counts its clicks, drags and keys."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from fieldpick import InputError
from fieldpick.desk import Prompt
from fieldpick.labels import Annotation, ImageLabels, Polygon
from fieldpick.labels.depth import deepest
from fieldpick.labels.editing import Change
from fieldpick.labels.raster import Cutout, rasterise, ring
from fieldpick.labels.tracing import trace

GOOD = 0.8
_CORRECTIONS = 4  # clicks on one object, before it is drawn by hand
_SHAKE = 0.03  # of a box's side: the spread of each of its edges
Click = Callable[[Sequence[Annotation], Prompt], Change]


def vertices(one: Annotation, width: int, height: int) -> int:
    """The fewest that keep IoU 0.8, by Douglas and Peucker's rule or by Visvalingam's. Small parts may go."""
    mask = rasterise(one.parts, width, height)
    drawn = all(isinstance(part, Polygon) for part in one.parts)
    rings = [np.reshape(ring(part), (-1, 2)) for part in one.parts] if drawn else [own[0] for own in trace(mask)]
    rings = sorted((own.astype(np.float32) for own in rings), key=cv2.contourArea, reverse=True)
    tries = [[cv2.approxPolyDP(own, step, True)[:, 0] for own in rings] for step in np.geomspace(0.3, width, 60)]
    while sum(map(len, rings)) > 3:
        tries += [rings] * (sum(map(len, rings)) < 80)
        costs = [np.abs(_cross(np.roll(own, 1, 0) - own, np.roll(own, -1, 0) - own)) for own in rings]
        at = int(np.argmin([cost.min() for cost in costs]))
        rings = [np.delete(own, costs[at].argmin(), 0) if row == at else own for row, own in enumerate(rings)]
        rings = [own for own in rings if len(own) >= 3]
    tries = [[own for own in tried if len(own) >= 3] for tried in (*tries, rings)]
    tries = sorted(filter(None, tries), key=lambda tried: sum(map(len, tried)))
    for tried in tries:
        if rasterise(tuple(Polygon(tuple(own.ravel().tolist())) for own in tried), width, height).iou(mask) >= GOOD:
            break
    return sum(map(len, tried))


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]


class Labeller:
    def __init__(self, first: str, seed: int = 0) -> None:
        """It starts an object with a `box` or a `point`."""
        self.first, self.actions, self.label, self._rng = first, Counter[str](), None, np.random.default_rng(seed)

    def correct(self, shown: ImageLabels, truth: ImageLabels, by_hand: Sequence[int], click: Click) -> None:
        """`by_hand` is each true object's number of vertices."""
        self._now, self._pinned, self._click, done = shown, False, click, []
        for one, count in zip(truth.targets, by_hand, strict=True):
            true = self._mask(one)
            free = [own for own in self._now.objects if all(own is not other for other in done)]
            best = max(free, key=lambda own: self._mask(own).iou(true), default=None)
            if best and self._mask(best).iou(true) >= GOOD:
                self.actions["select"] += best.label != one.label
            else:
                best = self._made(one, true, count)
            if best.label != one.label:
                self.actions["class"] += 1
                self.label, self._pinned = one.label, True
            done.append(best)
        kept = [own for own in done if any(own is other for other in self._now.objects)]
        self.actions["delete"] += len(self._now.objects) - len(kept)
        self.actions["redo"] += 2 * (len(done) - len(kept))  # a box took a good neighbour: undo, and a click more

    def _made(self, one: Annotation, true: Cutout, count: int) -> Annotation:
        edges = np.array(true.edges) + self._rng.normal(0, _SHAKE, 4) * np.tile(true.pixels.shape[::-1], 2)
        box = tuple(edges.clip(0, (self._now.width, self._now.height) * 2).tolist())
        prompt = Prompt(box=box) if self.first == "box" else Prompt(inside=[deepest(true)[1]])
        prompt, made = replace(prompt, label=self.label if self._pinned else None, otherwise=self.label), None
        for turn in range(1 + _CORRECTIONS):
            self.actions["click" if turn or self.first == "point" else "drag"] += 1
            try:
                self._now = self._click(self._now.objects, prompt).applied(self._now)
            except InputError:
                break
            if (mask := self._mask(made := self._now.objects[-1])).iou(true) >= GOOD:
                return made
            side, point = _worst(mask, true)
            prompt = replace(prompt, row=len(self._now.objects) - 1, **{side: [*getattr(prompt, side), point]})
        self.actions["vertex"] += count
        self.actions["delete"] += made is not None
        drawn = replace(one, label=self.label)
        self._now = replace(self._now, objects=(*(own for own in self._now.objects if own is not made), drawn))
        return drawn

    def _mask(self, one: Annotation) -> Cutout:
        return rasterise(one.parts, self._now.width, self._now.height)


def _worst(mask: Cutout, true: Cutout) -> tuple[str, tuple[float, float]]:
    """The middle of the thickest mistake."""
    lacking = true._replace(pixels=true.pixels & ~mask.within(*true.edges))
    extra = mask._replace(pixels=mask.pixels & ~true.within(*mask.edges))
    (lack, here), (excess, there) = deepest(lacking), deepest(extra)
    return ("inside", here) if lack >= excess else ("outside", there)
