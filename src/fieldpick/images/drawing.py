"""Objects drawn on their image, for people to look at."""

import colorsys
import io
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fieldpick.images import ImageRef
from fieldpick.images.decode import decode
from fieldpick.images.views import warp
from fieldpick.labels import Annotation
from fieldpick.labels.depth import deepest
from fieldpick.labels.raster import rasterise

type Colour = tuple[int, int, int]
_SHIFT = 4  # bits of a pixel that OpenCV draws to


class Mark(NamedTuple):
    annotation: Annotation
    colour: Colour
    caption: str = ""
    filled: bool = False  # tinted, in place of outlined
    within: bool = False  # the caption stands on the object, in place of above its box


def class_colour(index: int) -> Colour:
    """Hues far apart, and none of them the green of leaves."""
    red, green, blue = colorsys.hsv_to_rgb((0.47 + index * 0.618 % 1 * 0.7) % 1, 0.75, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def class_hex(index: int) -> str:
    return f"#{bytes(class_colour(index)).hex()}"


def picture(image: ImageRef, marks: Sequence[Mark], side: int, heat: np.ndarray | None = None) -> bytes:
    """A JPEG at most `side` pixels long. `heat` is a grid from 0 to 1, shown over the image in grey."""
    scale = min(1, side / max(image.width, image.height))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    pixels = cv2.resize(decode(image, scale), size, interpolation=cv2.INTER_AREA)
    if heat is not None:
        levels = (cv2.resize(heat, size, interpolation=cv2.INTER_LINEAR).clip(0, 1) * 255).astype(np.uint8)
        grey = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        pixels = cv2.addWeighted(grey, 0.3, cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1].copy(), 0.85, 0)
    corners = []
    for mark in marks:
        mask = rasterise(mark.annotation.parts, image.width, image.height)
        x, y = np.add(deepest(mask)[1], 0.5) if mark.within and mask.pixels.size else mask[:2]
        corners.append((x * scale - 4 * mark.within, y * scale + 6 * mark.within))
        if mask.pixels.size and mark.filled:
            placing = np.array([[scale, 0, mask.left * scale], [0, scale, mask.top * scale], [0, 0, 1.0]])
            under = warp(mask.pixels.astype(np.uint8), placing, size, (0,), nearest=True) > 0
            pixels[under] = pixels[under] * 0.4 + np.multiply(mark.colour, 0.6)
        elif mask.pixels.size:
            rings, _ = cv2.findContours(
                mask.pixels.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=mask[:2]
            )
            placed = [(ring * (scale * 2**_SHIFT)).astype(np.int32) for ring in rings]
            cv2.polylines(pixels, placed, True, mark.colour, 1 + (max(size) > 350), cv2.LINE_AA, _SHIFT)
    canvas = Image.fromarray(pixels)
    pen, font = (
        ImageDraw.Draw(canvas),
        ImageFont.load_default(max(11, max(size) // 110) + 5 * any(mark.within for mark in marks)),
    )
    for mark, (x, y) in zip(marks, corners, strict=True):
        place = max(0, min(x, size[0] - font.getlength(" ".join(mark.caption.split())) - 2)), max(0, y - 14)
        pen.text(place, mark.caption, mark.colour, font, stroke_width=2, stroke_fill=(20, 20, 20))
    content = io.BytesIO()
    canvas.save(content, "JPEG", quality=82)
    return content.getvalue()
