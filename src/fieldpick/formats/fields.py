"""Checks on the values in a label file, shared by the readers."""

import io
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fieldpick.errors import InputError
from fieldpick.files import tidy
from fieldpick.images.photo import open_picture
from fieldpick.labels import Bitmap, Box, Polygon, points
from fieldpick.labels.raster import Cutout, bitmap_pixels, to_bitmap

_FARTHEST = 1_000_000  # pixels; no image reaches this far
DEEPEST = 32
MALFORMED = KeyError, ValueError, TypeError, IndexError, AttributeError, OSError, OverflowError, SyntaxError, zlib.error


def malformed(path: Path, place: str, error: Exception) -> InputError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300]
    return InputError(f"{path}, {place}: {cause}. Correct it, or save the file again from its tool.")


@contextmanager
def reading(path: Path, place: str) -> Iterator[None]:
    """Turn whatever a malformed entry raises into a message that says where it is."""
    try:
        yield
    except MALFORMED as error:
        raise malformed(path, place, error) from error


def coordinates(values: Iterable[Any]) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if not math.hypot(*numbers) < _FARTHEST and not all(abs(number) < _FARTHEST for number in numbers):
        raise ValueError(f"a coordinate is not a number within {_FARTHEST:,} pixels")
    if len(numbers) % 2:
        raise ValueError("its coordinates do not come in pairs")
    return numbers


def paired(pairs: Iterable[Any]) -> tuple[float, ...]:
    return coordinates([value for x, y in pairs for value in (x, y)])


def side(value: Any) -> int:
    """A width or height; 0 if it is not given."""
    if type(value) is int and 0 <= value < _FARTHEST:
        return value
    return max(0, int(coordinates([value or 0, 0])[0]))


@lru_cache(1024, typed=True)
def class_name(value: Any) -> str:
    name = "" if value is None else tidy(str(value))
    if not name:
        raise ValueError("it has no class name")
    name.encode()  # half a surrogate pair could not be stored
    return name


def image_name(value: str) -> str:
    return value.strip().replace("\\", "/")


def certainty(value: Any) -> float | None:
    if value is not None and not math.isfinite(float(value)):
        raise ValueError("its score is not a number")
    return None if value is None else float(value)


def others(entry: dict[str, Any], known: set[str]) -> dict[str, Any]:
    """The keys that only the format's own tools understand, to hand back to them."""
    if entry.keys() <= known:
        return {}
    return shallow({key: value for key, value in entry.items() if key not in known and value not in (None, "", {}, [])})


def shallow(value: Any, depth: int = 0) -> Any:
    if depth > DEEPEST:
        raise ValueError(f"it is nested over {DEEPEST} levels deep")
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        shallow(inner, depth + 1)
    return value


def box_around(xy: tuple[float, ...]) -> Box:
    return Box(min(xy[0::2]), min(xy[1::2]), max(xy[0::2]), max(xy[1::2]))


def sized_box(values: Iterable[Any]) -> Box:
    """From x, y, width and height."""
    x, y, across, down = coordinates(values)
    return Box(x, y, x + across, y + down) if across >= 0 <= down else box_around((x, y, x + across, y + down))


def ellipse(x: float, y: float, across: float, down: float, degrees: float = 0) -> Polygon:
    turns = np.arange(48) * math.tau / 48
    return rotated(tuple(np.stack([x + across * np.cos(turns), y + down * np.sin(turns)], 1).ravel()), x, y, degrees)


def rotated(xy: tuple[float, ...], x: float, y: float, degrees: float) -> Polygon:
    """Clockwise on the screen, about `x` and `y`."""
    pivot = complex(x, y)
    turned = (np.array([complex(*point) for point in points(xy)]) - pivot) * np.exp(1j * math.radians(degrees)) + pivot
    return Polygon(coordinates(np.stack([turned.real, turned.imag], 1).round(7).ravel().tolist()))


def png_bitmap(content: bytes, left: float, top: float) -> Bitmap:
    """What is opaque, where the picture has transparency; otherwise what is not zero."""
    picture = open_picture(io.BytesIO(content), ("PNG",))
    plane = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else picture
    values = np.asarray(plane)
    return to_bitmap(Cutout(round(left), round(top), np.asarray(np.atleast_3d(values).any(2))))


def bitmap_png(bitmap: Bitmap, *, transparent: bool = False) -> bytes:
    picture, content = Image.fromarray(bitmap_pixels(bitmap).astype(np.uint8)), io.BytesIO()
    if transparent:
        picture.putpalette([0, 0, 0, 255, 255, 255])
    picture.save(content, "PNG", **({"transparency": 0} if transparent else {}))
    return content.getvalue()
