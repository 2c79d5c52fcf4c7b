"""Files to upright 8-bit RGB, whatever the camera or editor saved."""

import hashlib
import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fieldpick.errors import ImageError
from fieldpick.images import ImageRef, Inspection

MAX_PIXELS = 150_000_000
_DEEP_MODES = ("I", "F", "I;16", "I;16L", "I;16B")
_DEEP_COLOUR = "fieldpick: deep colour"
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")


def inspect(path: Path) -> Inspection:
    """Identify an image and prove that all of it decodes."""
    with _opened(path) as (picture, content):
        orientation = _orientation(picture)
        width, height = picture.size[::-1] if orientation > 4 else picture.size
        picture.draft("RGB", (64, 64))
        grey = cv2.cvtColor(_upright_rgb(picture, content), cv2.COLOR_RGB2GRAY)
    coarse = cv2.dct(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA).astype(np.float32))
    waves = coarse[:8, :8].ravel()[1:]
    fingerprint = int.from_bytes(np.packbits(waves > np.median(waves)).tobytes()) >> 1
    return Inspection(ImageRef(path, _digest(content), width, height), orientation, fingerprint)


def decode(image: ImageRef, scale: float = 1.0) -> np.ndarray:
    """(H, W, 3) uint8, at least `scale` times the full size: a JPEG is decoded smaller where that will do."""
    with _opened(image.path, image.digest) as (picture, content):
        picture.draft("RGB", (max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
        return _upright_rgb(picture, content)


def portable_copy(image: ImageRef) -> tuple[bytes, str]:
    """The content and suffix of a copy that every labelling tool shows the same way up, in the same colours."""
    with _opened(image.path, image.digest) as (picture, content):
        jpeg = picture.format in ("JPEG", "MPO")
        plain = picture.mode == "RGB" and not picture.info[_DEEP_COLOUR] and _orientation(picture) == 1
        suffix = ".jpg" if jpeg else ".png"
        if (jpeg or picture.format == "PNG") and plain:
            return content, image.path.suffix if image.path.suffix.lower() in (suffix, ".jpeg") else suffix
        copy = io.BytesIO()
        Image.fromarray(_upright_rgb(picture, content)).save(copy, "JPEG" if jpeg else "PNG", quality=95)
        return copy.getvalue(), suffix


@contextmanager
def _opened(path: Path, digest: str | None = None) -> Iterator[tuple[Image.Image, bytes]]:
    too_large = ImageError(f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into pieces.")
    try:
        content = path.read_bytes()
        if digest and _digest(content) != digest:
            raise ImageError(
                f"{path}: the file has changed since it was added. "
                "Put the original back, or `fieldpick add` the folder that holds it now."
            )
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(io.BytesIO(content), formats=_FORMATS)
        if picture.width * picture.height > MAX_PIXELS:
            raise too_large
        # Only the layout of the stored pixels tells, and Pillow forgets that once it loads them.
        picture.info[_DEEP_COLOUR] = (
            picture.mode[:3] == "RGB"
            and any(";16" in str(tile[3]) for tile in picture.tile[:1])
            and picture.format != "BMP"
        )
        yield picture, content
    except FileNotFoundError as error:
        raise ImageError(f"{path}: no such file. If it has moved, `fieldpick add` its new folder.") from error
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise ImageError(f"{path}: not a JPEG, PNG, BMP, TIFF or WebP image. Copy or save it again.") from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise ImageError(f"{path}: cannot be read ({error}). Copy it again from its source.") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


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
