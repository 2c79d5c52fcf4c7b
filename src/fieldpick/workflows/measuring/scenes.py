"""One photo or mosaic, as rows of objects and of images."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fieldpick.images import ImageRef, Window, mosaic
from fieldpick.images.decode import decode
from fieldpick.labels import Annotation, ImageLabels
from fieldpick.labels.classmap import UNCOUNTED, class_map, pixel_classes
from fieldpick.labels.moving import patches
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap, union
from fieldpick.traits import Row
from fieldpick.traits.cover import Cover, Pane, summed
from fieldpick.traits.parts import Share, Whole, assembled, joined_patches, which_more
from fieldpick.traits.shapes import centre, colour_of, shape_of
from fieldpick.workflows.measuring import Pair
from fieldpick.workflows.measuring.siting import Site


@dataclass(frozen=True)
class Scene:
    name: str
    panes: Sequence[ImageRef]  # the photo, or a mosaic's windows
    labels: ImageLabels | None  # None if it has none
    site: Site = field(default_factory=Site)
    alone: bool = False  # a window that stands for itself, as a photo does

    @property
    def is_mosaic(self) -> bool:
        return isinstance(self.panes[0].piece, Window) and not self.alone


class Thing(NamedTuple):
    label: str
    mask: Cutout
    score: float | None
    whole: Whole | None = None


@dataclass
class Line:
    """A row of a table, and what its interval is worked out from."""

    cells: Row
    image: ImageRef
    doubt: float = 0


@dataclass
class Reading:
    things: list[Thing]
    objects: list[Line]  # one for each thing
    images: list[Line]  # one, or one for each plot


@dataclass(frozen=True)
class Measurer:
    task: str
    classes: Sequence[str]
    pair: Pair | None
    equal: float | None  # the tolerance, if sides are compared

    @property
    def traits(self) -> list[str]:
        """The columns of an image that held-out labels can check."""
        kinds = ["count"] + ["cover"] * (self.task != "boxes")
        own = [f"{kind}_{name}" for kind in kinds for name in self.classes] * (len(self.classes) > 1)
        return ["ratio"] if self.pair else kinds + own

    def __call__(self, scene: Scene, shapes: bool) -> Reading:
        """Without `shapes`, an object's row has little but its class, place and ratio, and no pixel is decoded."""
        first = scene.panes[0]
        if scene.labels is None:
            return Reading([], [], [Line({"image": scene.name, "reason": "it has no labels"}, first)])
        labels = self._painted(scene.labels) if self.task == "semantic" and not scene.is_mosaic else scene.labels
        countable = not (self.task == "semantic" and scene.is_mosaic)  # its patches are cut by its windows
        things = self._things(labels) if countable else []
        pair = (self.pair.part, self.pair.other) if self.pair else None
        sums = summed(labels, _panes(scene, shapes), [one.mask for one in things] * shapes, pair)
        points = np.reshape([centre(one.mask) for one in things], (-1, 2))
        objects = []
        for row, (thing, plot) in enumerate(zip(things, scene.site.plots_at(points), strict=True)):
            cells: Row = {"image": scene.name, **({"plot": plot} if scene.site.plots else {}), "object": row + 1}
            cells |= {"class": thing.label, "score": thing.score, "x": points[row, 0], "y": points[row, 1]}
            if scene.site.to_map is not None:
                cells["map_x"], cells["map_y"] = scene.site.to_map @ [*points[row], 1]
            share = thing.whole.share if thing.whole else Share()
            cells |= self._ratio(thing.whole, share) if thing.whole else {}
            if shapes:
                cells["cut"] = int(_at_border(thing.mask, labels) or sums.at_nodata[row])
                cells |= self._shape(thing.mask, scene.site, sums.colours[row])
            objects.append(Line(cells, first, share.doubt))
        images, by_plot = [], defaultdict(list)
        for one in objects:
            by_plot[one.cells.get("plot")].append(one.cells)
        for plot in scene.site.plots or [None]:
            own, cover = by_plot[plot], sums.covers.get(plot, Cover())
            cells = {"image": scene.name, **({"plot": plot} if plot else {})}
            cells |= self._image(own if countable else None, cover, scene.site)
            images.append(Line(cells, first, cover.share.doubt))
        return Reading(things, objects, images)

    def _painted(self, labels: ImageLabels) -> ImageLabels:
        """One class for each pixel, as a semantic model learns it."""
        if labels.class_map:
            return labels
        kinds, names = class_map(labels, self.classes), dict(enumerate(pixel_classes(self.classes)))
        objects = (
            Annotation(names.get(kind, ""), (to_bitmap(Cutout(0, 0, kinds == kind)),), ignore=kind == UNCOUNTED)
            for kind in np.unique(kinds[kinds > 0]).tolist()
        )
        return replace(labels, objects=tuple(objects), class_map=True)

    def _things(self, labels: ImageLabels) -> list[Thing]:
        """With a pair, its wholes. They come from left to right."""
        pair, semantic = self.pair, self.task == "semantic"
        labels = patches(labels) if labels.class_map and not (pair and semantic) else labels
        drawn = ((one, rasterise(one.parts, labels.width, labels.height)) for one in labels.targets)
        things = [Thing(one.label, mask, None if semantic else one.score) for one, mask in drawn if mask.pixels.size]
        if pair:
            parts, others = ([one for one in things if one.label == name] for name in (pair.part, pair.other))
            if semantic and (both := [one.mask for one in (*parts, *others)]):
                joint = patches(replace(labels, objects=(Annotation("", (to_bitmap(union(*both)),)),)))
                masks = [rasterise(one.parts, labels.width, labels.height) for one in joint.objects]
                wholes = joined_patches(masks, union(*(one.mask for one in parts)) if parts else None)
            else:
                bodies = [Whole(one.mask, score=one.score) for one in others]
                wholes = assembled(bodies, [one.mask for one in parts], beside=pair.beside)
            things = [Thing(pair.other if one.body else pair.part, one.mask, one.score, one) for one in wholes]
        return sorted(things, key=lambda one: centre(one.mask))

    def _ratio(self, whole: Whole, share: Share) -> Row:
        assert self.pair
        part, other = self.pair.part, self.pair.other
        if whole.stray:
            return {"side": None, "ratio": None, "reason": f"a small {part} that is part of no {other}"}
        alone = f"no {other} was found with it, so it counts as all {part}"
        return {"side": None, "ratio": share.ratio, "reason": None if whole.body else alone}

    def _shape(self, mask: Cutout, site: Site, colour: np.ndarray) -> Row:
        shape = shape_of(mask, site.ground)
        if self.task == "boxes":
            return {"unit": site.ground.unit, "length": shape["length"], "width": shape["width"]}
        return {"unit": site.ground.unit, **shape, **colour_of(*(colour[:3] / max(colour[3], 1)).tolist())}

    def _image(self, objects: list[Row] | None, cover: Cover, site: Site) -> Row:
        """It also gives two wholes their sides."""
        pixel = site.ground.area
        if not cover.ground:
            return {"reason": "all of it is nodata, or marked to be ignored"}
        if self.pair:
            share, wholes = cover.share, [one for one in objects or () if one["ratio"] is not None]
            cells: Row = {"ratio": share.ratio, "wholes": None if objects is None else len(wholes)}
            if len(wholes) == 2:
                wholes[0]["side"], wholes[1]["side"] = "left", "right"
            if self.equal is not None:
                left, right = (one["ratio"] for one in wholes) if len(wholes) == 2 else (None, None)
                more = (
                    which_more(left, right, self.equal)
                    if isinstance(left, float) and isinstance(right, float)
                    else None
                )
                cells |= {"left": left, "right": right, "more": more}
            found = {"part_area": share.part * pixel, "whole_area": share.whole * pixel} if share.whole else {}
            reason = None if share.whole else f"neither {self.pair.other} nor {self.pair.part} was found"
            return cells | {"unit": site.ground.unit, "part_area": None, "whole_area": None, **found, "reason": reason}
        counts = Counter(one["class"] for one in objects or ())
        cells = {"count": None if objects is None else len(objects)}
        cells |= {f"count_{name}": None if objects is None else counts[name] for name in self.classes}
        if self.task != "boxes":
            pixels = {"": cover.covered, **{f"_{name}": cover.by_class[name] for name in self.classes}}
            cells |= {f"cover{name}": count / cover.ground for name, count in pixels.items()}
            cells |= {"unit": site.ground.unit, **{f"area{name}": count * pixel for name, count in pixels.items()}}
            cells["ground_area"] = cover.ground * pixel
        return cells


def _panes(scene: Scene, colours: bool) -> Iterator[Pane]:
    for image in scene.panes:
        if isinstance(image.piece, Window):
            pixels, data = mosaic.with_data(image, image.piece)
            mapped = Cutout(image.piece.left, image.piece.top, data) if scene.is_mosaic else Cutout(0, 0, data)
        else:
            pixels, placed = decode(image) if colours else None, scene.site.to_map is not None
            mapped = Cutout(
                0, 0, mosaic.data_mask(image.path) if placed else np.ones((image.height, image.width), bool)
            )
        yield Pane(mapped, pixels if colours else None, dict(scene.site.under(mapped)))


def _at_border(mask: Cutout, labels: ImageLabels) -> bool:
    """A hand's outline, or a model's, may stop a pixel short of the edge."""
    left, top, right, bottom = mask.edges
    return min(left, top, labels.width - right, labels.height - bottom) <= 1
