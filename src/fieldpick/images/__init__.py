"""Images: what identifies one, decoding, and the views of it that networks see."""

from dataclasses import dataclass
from pathlib import Path

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"})


@dataclass(frozen=True, slots=True)
class ImageRef:
    """An image file, known by its content."""

    path: Path
    digest: str
    width: int  # upright, after EXIF orientation
    height: int


@dataclass(frozen=True, slots=True)
class Inspection:
    image: ImageRef
    orientation: int  # the EXIF tag; 1 is upright
    fingerprint: int  # a perceptual hash: near-duplicates differ in few of its 63 bits
