"""Photos to upright 8-bit RGB, whatever the camera or editor saved."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from fieldpick.errors import ImageError
from fieldpick.images import ImageRef, Inspection
from fieldpick.images.identity import digest_of, fingerprint
from fieldpick.labels import MAX_PIXELS

_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B")
_DEEP_COLOUR = "fieldpick: deep colour"
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_UNREADABLE = OSError, SyntaxError, ValueError, EOFError, struct.error


def inspect(path: Path) -> Inspection:
    with _opened(path) as (picture, content):
        (width, height, orientation), exif = _upright_size(picture), picture.getexif()
        moment = _taken(exif), *_position(exif)
        picture.draft("RGB", (64, 64))
        look = fingerprint(_upright_rgb(picture, content))
    return Inspection(ImageRef(path, digest_of(content), width, height), orientation, look, *moment)


def header(path: Path) -> tuple[int, int, int] | None:
    """The upright width and height, and the EXIF orientation, without decoding; None if it is no photo."""
    with suppress(*_UNREADABLE):
        if size := _plain_jpeg_size(path):
            return *size, 1
        with path.open("rb") as file, open_picture(file, _formats(path)) as picture:
            return _upright_size(picture)
    return None


def _plain_jpeg_size(path: Path) -> tuple[int, int] | None:
    """Of a JPEG with no EXIF or XMP to turn it. Pillow is slow to parse its tables."""
    with path.open("rb", buffering=0) as file:
        head = file.read(2048)
    at = 2
    while (
        head[:2] == b"\xff\xd8" and at + 9 <= len(head) and head[at] == 0xFF and head[at + 1] not in (0xE1, 0xFF, 0xDA)
    ):
        if head[at + 1] in (0xC0, 0xC2):  # the frame's header, which comes after any EXIF
            height, width = struct.unpack_from(">HH", head, at + 5)
            return (width, height) if 0 < width * height <= MAX_PIXELS else None
        at += 2 + (head[at + 2] << 8 | head[at + 3])
    return None


def decode(image: ImageRef, scale: float) -> np.ndarray:
    with _opened(image.path, image.digest) as (picture, content):
        picture.draft("RGB", (max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
        return _upright_rgb(picture, content)


def as_it_is(image: ImageRef) -> tuple[bytes, str] | None:
    """The file's content and a true suffix, if it is an upright 8-bit RGB JPEG or PNG."""
    with _opened(image.path, image.digest) as (picture, content):
        suffix = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png"}.get(picture.format or "")
        if not suffix or picture.mode != "RGB" or picture.info[_DEEP_COLOUR] or _orientation(picture) != 1:
            return None
        return content, image.path.suffix if image.path.suffix.lower() in (suffix, ".jpeg") else suffix


def open_picture(source: Path | IO[bytes], formats: tuple[str, ...]) -> ImageFile.ImageFile:
    """Pillow's lazy `open`, within our limit."""
    too_large = ValueError(f"it is over the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(source, formats=formats)
    except Image.DecompressionBombError as error:
        raise too_large from error
    if picture.width * picture.height > MAX_PIXELS:
        raise too_large
    return picture


def _formats(path: Path) -> tuple[str, ...]:
    if path.suffix.lower() not in (".heic", ".heif"):
        return _FORMATS
    from pi_heif import register_heif_opener

    register_heif_opener()
    return "HEIF", *_FORMATS


@contextmanager
def _opened(path: Path, digest: str | None = None) -> Iterator[tuple[Image.Image, bytes]]:
    try:
        content = path.read_bytes()
        if digest and digest_of(content) != digest:
            raise ImageError(
                f"{path}: the file has changed since it was added. "
                "Put the original back, or `fieldpick add` the folder that holds it now."
            )
        picture = open_picture(io.BytesIO(content), _formats(path))
        # Only the layout of the stored pixels tells, and Pillow forgets that once it loads them.
        picture.info[_DEEP_COLOUR] = (
            picture.mode[:3] == "RGB"
            and any(";16" in str(tile[3]) for tile in picture.tile[:1])
            and picture.format != "BMP"
        )
        yield picture, content
    except FileNotFoundError as error:
        raise ImageError(f"{path}: no such file. If it has moved, `fieldpick add` its new folder.") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"{path}: not a JPEG, PNG, BMP, TIFF, WebP or HEIC image. Copy or save it again.") from error
    except _UNREADABLE as error:
        raise ImageError(f"{path}: cannot be read ({error}). Copy or save it again.") from error


def _upright_size(picture: Image.Image) -> tuple[int, int, int]:
    orientation = _orientation(picture)
    return *(picture.size[::-1] if orientation > 4 else picture.size), orientation


def _taken(exif: Image.Exif) -> float | None:
    with suppress(*_UNREADABLE):
        text = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif.get(ExifTags.Base.DateTime)
        return datetime.strptime(str(text)[:19], "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    return None


def _position(exif: Image.Exif) -> tuple[float | None, float | None]:
    with suppress(*_UNREADABLE, KeyError, TypeError):
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)  # tags 1 to 4: N or S, latitude, E or W, longitude
        latitude, longitude = (
            sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
            * (-1 if gps.get(tag - 1) in ("S", "W") else 1)
            for tag in (2, 4)
        )
        if 0 < abs(latitude) + abs(longitude) < 270:  # a camera with no fix writes zeros
            return latitude, longitude
    return None, None


def _orientation(picture: Image.Image) -> int:
    if picture.format == "TIFF":  # Pillow turns these by itself, and reports the upright size
        return 1
    tag = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(2, 9) else 1


def _upright_rgb(picture: Image.Image, content: bytes) -> np.ndarray:
    if picture.info.get(_DEEP_COLOUR):  # Pillow keeps only the high byte, which leaves 12-bit pictures almost black
        deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if deep is None:
            raise ValueError("its pixels are damaged")
        return _eight_bits(cv2.cvtColor(deep, cv2.COLOR_BGR2RGB))
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode in _DEEP_MODES:  # Pillow would clip these at 255
        picture = Image.fromarray(_eight_bits(np.nan_to_num(np.asarray(picture)).clip(0)))
    elif picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _eight_bits(values: np.ndarray) -> np.ndarray:
    """Sensors fill 8 to 16 bits, so scale by the depth in use."""
    peak = float(values.max())
    depths = (1,) * (values.dtype.kind == "f") + (255, 1023, 4095, 16383, 65535)
    white = next((depth for depth in depths if peak <= depth), peak)
    return (values * np.float32(255 / white)).round().astype(np.uint8)
