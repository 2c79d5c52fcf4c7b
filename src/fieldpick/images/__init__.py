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
