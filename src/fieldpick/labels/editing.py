"""What a labeller's tools do to the objects of an image. Each gives a change, and alters nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from fieldpick.errors import InputError
from fieldpick.labels import Annotation, Box, ImageLabels, Polygon, Shape, bounds
from fieldpick.labels.outline import outline
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap, union

type Path = Sequence[tuple[float, float]]
_SHIFT = 4  # bits of a pixel that OpenCV draws to
_FAITHFUL = 0.95  # the IoU from which a light polygon stands for a mask


@dataclass(frozen=True)
class Change:
    removed: list[int] = field(default_factory=list)  # rows of the objects
    added: list[Annotation] = field(default_factory=list)  # the one to select comes last

    def applied(self, labels: ImageLabels) -> ImageLabels:
        gone = set(self.removed)
        return replace(
            labels, objects=(*(one for row, one in enumerate(labels.objects) if row not in gone), *self.added)
        )


@dataclass(frozen=True)
class Editor:
    labels: ImageLabels
    task: str

    def place(self, one: Annotation, instead: int | None = None) -> Change:
        """Add an object. A pixel has one class in a semantic project, so there it takes its pixels from the others."""
        own = [] if instead is None else [instead]
        taken = self._without(self.mask(one), own) if self.task == "semantic" else Change()
        return Change([*taken.removed, *own], [*taken.added, one])

    def paint(self, row: int | None, label: str, path: Path, radius: float) -> Change:
        """Onto the object at `row`, or as a new one."""
        stroke = self._stroke(path, radius)
        if not stroke.pixels.size:
            return Change()
        if row is None:
            return self.place(Annotation(label, self.shaped(stroke)))
        one = self.labels.objects[row]
        return self.place(self._redrawn(one, union(self.mask(one), stroke)), row)

    def erase(self, row: int | None, path: Path, radius: float) -> Change:
        """From the object at `row`, or from all."""
        alone = row is not None and self.task != "semantic"
        spared = [other for other in range(len(self.labels.objects)) if alone and other != row]
        return self._without(self._stroke(path, radius), spared)

    def merge(self, row: int, other: int) -> Change:
        """The first one's class and attributes stay."""
        one, two = self.labels.objects[row], self.labels.objects[other]
        merged = self._redrawn(one, union(self.mask(one), self.mask(two)))
        return Change(sorted({row, other}), [replace(merged, attributes={**two.attributes, **one.attributes})])

    def split(self, row: int | None, path: Path) -> Change:
        """Along a line, and without losing a pixel. With no `row`, every object that the line goes right across."""
        cut, change = self._stroke(path, 1), Change()
        for index in self._near(cut) if row is None else [row]:
            one = self.labels.objects[index]
            if len(pieces := _pieces(self.mask(one), cut, loose=row is not None)) > 1:
                change.removed.append(index)
                change.added.extend(self._redrawn(one, piece) for piece in pieces)
        if not change.removed:
            raise InputError("That line cuts nothing in two. Draw it right across an object.")
        return change

    def mask(self, one: Annotation) -> Cutout:
        return rasterise(one.parts, self.labels.width, self.labels.height)

    def shaped(self, mask: Cutout, *, light: bool = False) -> tuple[Shape, ...]:
        """With `light`, polygons where they are true enough: every tool can edit those."""
        if self.task == "boxes":
            return (Box(*mask.trimmed().edges),)
        polygons: tuple[Polygon, ...] = outline(mask) if light and self.task == "instance" else ()
        if polygons and rasterise(polygons, self.labels.width, self.labels.height).iou(mask) >= _FAITHFUL:
            return polygons
        return (to_bitmap(mask),)

    def _redrawn(self, one: Annotation, mask: Cutout) -> Annotation:
        return replace(one, parts=self.shaped(mask), score=None)

    def _without(self, hole: Cutout, spared: Sequence[int]) -> Change:
        change = Change()
        for row in sorted(set(self._near(hole)) - set(spared)):
            mask = self.mask(one := self.labels.objects[row])
            if (lost := mask.pixels & hole.within(*mask.edges)).any():
                change.removed.append(row)
                if (rest := mask.pixels ^ lost).any():
                    change.added.append(self._redrawn(one, mask._replace(pixels=rest)))
        return change

    def _near(self, mask: Cutout) -> Iterator[int]:
        left, top, right, bottom = mask.edges
        for row, one in enumerate(self.labels.objects):
            box = bounds(*one.parts)
            if box.left < right and left < box.right and box.top < bottom and top < box.bottom:
                yield row

    def _stroke(self, path: Path, radius: float) -> Cutout:
        points, size = np.array([*path, path[-1]], float), (self.labels.width, self.labels.height)
        start = np.clip(points.min(0) - radius - 1, 0, size).astype(int)
        stop = np.clip(points.max(0) + radius + 2, 0, size).astype(int)
        canvas, fine = np.zeros((stop - start)[::-1], np.uint8), ((points - start - 0.5) * 2**_SHIFT).round()
        if canvas.size:
            cv2.polylines(canvas, [fine.astype(np.int32)], False, 1, max(1, round(2 * radius)), shift=_SHIFT)
        return Cutout(int(start[0]), int(start[1]), canvas.view(bool)).trimmed()


def _pieces(mask: Cutout, cut: Cutout, loose: bool) -> list[Cutout]:
    """Each pixel goes to the nearest piece that the cut made. With `loose`, a cut that misses frees the parts."""
    if not mask.pixels.size:
        return []
    line = cut.within(*mask.edges) & mask.pixels
    count, numbers = cv2.connectedComponents((mask.pixels & ~line).astype(np.uint8))
    beside = cv2.dilate(line.astype(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    made = np.unique(numbers[beside]) if line.any() else np.arange(count * loose)
    if len(made := made[made > 0]) < 2:
        return []
    seeds = np.isin(numbers, made)
    nearest: np.ndarray = cv2.distanceTransformWithLabels((~seeds).astype(np.uint8), cv2.DIST_L2, 5)[1]
    owners = np.zeros(nearest.max() + 1, int)
    owners[nearest[seeds]] = numbers[seeds]
    return [mask._replace(pixels=mask.pixels & (owners[nearest] == number)).trimmed() for number in made]
