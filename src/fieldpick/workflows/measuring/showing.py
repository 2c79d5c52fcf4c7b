"""What was measured, drawn on its image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fieldpick.images import ImageRef
from fieldpick.images.drawing import Mark, class_colour
from fieldpick.labels import Annotation, ImageLabels
from fieldpick.labels.raster import to_bitmap
from fieldpick.workflows.measuring.scenes import Reading, Scene
from fieldpick.workflows.mosaics import Mosaic

_WHITE, _MOST_CAPTIONS = (255, 255, 255), 60


def marked(
    scene: Scene, reading: Reading, classes: Sequence[str], part: str | None
) -> Iterator[tuple[ImageRef, list[Mark]]]:
    """For the photo, or for each window. An object's number is that of its row."""
    if scene.labels is None:
        return
    tinted = [one for one in scene.labels.targets if one.label == part or not reading.things]
    objects = [replace(one, extra={"mark": (class_colour(classes.index(one.label)), "", True)}) for one in tinted]
    for thing, line in zip(reading.things, reading.objects, strict=True):
        number, ratio = line.cells["object"], line.cells.get("ratio")
        caption = f"{number}: {ratio:.0%}" if isinstance(ratio, float) else f"{number}"
        colour = _WHITE if part else class_colour(classes.index(thing.label))
        mark = colour, caption * (scene.is_mosaic or len(reading.things) <= _MOST_CAPTIONS), False, True
        objects.append(Annotation(thing.label, (to_bitmap(thing.mask),), extra={"mark": mark}))
    labels = ImageLabels(scene.labels.width, scene.labels.height, tuple(objects))
    shown = Mosaic(scene.panes, 0, True).by_window(labels) if scene.is_mosaic else [(scene.panes[0], labels, labels)]
    for image, own, _ in shown:
        yield image, [Mark(one, *one.extra["mark"]) for one in own.objects]
