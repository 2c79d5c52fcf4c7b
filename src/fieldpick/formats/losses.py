"""Fitting labels to what a format can hold, with a count of everything that it cannot."""

from collections import Counter
from dataclasses import replace

from fieldpick.formats import Format, Holds
from fieldpick.labels import Annotation, Bitmap, Box, ImageLabels, Shape, bounds
from fieldpick.labels.moving import patches
from fieldpick.labels.raster import rasterise, to_bitmap
from fieldpick.labels.tracing import bridged, trace


def reduced(labels: ImageLabels, format: Format, losses: Counter[str]) -> ImageLabels:
    """`losses` counts by a phrase that follows the number."""

    def lost(what: Holds, count: int, phrase: str) -> bool:
        if what not in format.holds and count:
            losses[phrase] += count
        return what not in format.holds

    if labels.class_map and lost(Holds.CLASS_MAPS, 1, "class maps became one object for each connected patch"):
        labels = patches(labels)
    objects = []
    for one in labels.objects:
        if one.ignore and lost(Holds.IGNORED, 1, "regions to ignore were left out, so a trainer will see background"):
            continue
        if one.attributes and lost(Holds.ATTRIBUTES, 1, "objects lost their attributes"):
            one = replace(one, attributes={})
        if one.score is not None and lost(Holds.SCORES, 1, "objects lost their certainty"):
            one = replace(one, score=None)
        if parts := _parts(one, labels, format.holds, losses):
            objects.append(one if parts == one.parts else replace(one, parts=parts))
        else:
            losses["objects cover no pixel and were left out"] += 1
    for extra in (labels.extra, *(one.extra for one in labels.objects)):
        for name in extra.keys() - {format.extra}:
            for key in extra[name]:
                losses[f"values of the {name} key {key!r} were left out"] += 1
    strokes = () if lost(Holds.STROKES, len(labels.strokes), "lines and points were left out") else labels.strokes
    tags = {} if lost(Holds.TAGS, sum(map(bool, labels.tags.values())), "tags of images were left out") else labels.tags
    return replace(labels, objects=tuple(objects), strokes=strokes, tags=tags)


def _parts(one: Annotation, labels: ImageLabels, holds: Holds, losses: Counter[str]) -> tuple[Shape, ...]:
    parts = tuple(part for part in one.parts if not isinstance(part, Bitmap) or part.width)
    if not parts or (len(parts) == 1 and isinstance(parts[0], Box)):
        return parts
    if Holds.POLYGONS not in holds:
        losses["outlines became their enclosing boxes"] += 1
        return (bounds(*parts),)
    pixels_fit = Holds.MASKS in holds or not any(isinstance(part, Bitmap) for part in parts)
    if pixels_fit and (len(parts) == 1 or Holds.PARTS in holds):
        return parts
    mask = rasterise(parts, *canvas(labels, *parts))
    if not mask.pixels.size:
        return ()
    if Holds.MASKS in holds:
        losses["objects in several parts became one mask each"] += 1
        return (to_bitmap(mask),)
    pieces = trace(mask)
    if Holds.PARTS not in holds:
        pieces = [[ring for piece in pieces for ring in piece]]
    cuts = ", with holes and parts joined by cuts of no width" * any(len(piece) > 1 for piece in pieces)
    losses[f"masks became polygons{cuts}"] += 1
    return tuple(map(bridged, pieces))


def canvas(labels: ImageLabels, *parts: Shape) -> tuple[int, int]:
    """The image's size or, where that is unknown, one that holds the shapes."""
    if labels.width and labels.height:
        return labels.width, labels.height
    box = bounds(*parts)
    return max(1, int(box.right) + 1), max(1, int(box.bottom) + 1)
