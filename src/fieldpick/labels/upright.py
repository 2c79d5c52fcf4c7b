"""Labels that were drawn on a photo's raw pixels, turned as its EXIF tag turns the photo."""

from dataclasses import replace

from fieldpick.labels import Box, ImageLabels, Polygon, Shape, bounds
from fieldpick.labels.raster import Cutout, bitmap_pixels, ring, to_bitmap


def turned_upright(labels: ImageLabels, orientation: int) -> ImageLabels:
    """For orientations 5 to 8, which swap width and height."""
    width, height = labels.height, labels.width
    flip_x, flip_y = orientation in (6, 7), orientation in (7, 8)

    def polygon(xy: tuple[float, ...]) -> Polygon:
        points = (
            (width - y if flip_x else y, height - x if flip_y else x) for x, y in zip(xy[0::2], xy[1::2], strict=True)
        )
        return Polygon(tuple(value for point in points for value in point))

    def turned(part: Shape) -> Shape:
        if isinstance(part, Polygon):
            return polygon(part.xy)
        box = bounds(polygon(ring(bounds(part))))
        if isinstance(part, Box):
            return box
        pixels = bitmap_pixels(part).T[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
        return to_bitmap(Cutout(int(box.left), int(box.top), pixels))

    objects = tuple(replace(one, parts=tuple(map(turned, one.parts))) for one in labels.objects)
    strokes = tuple(replace(one, xy=polygon(one.xy).xy) for one in labels.strokes)
    return replace(labels, width=width, height=height, objects=objects, strokes=strokes)
