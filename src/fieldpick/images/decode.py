"""Photos, video frames and windows of mosaics, all as upright 8-bit RGB."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from fieldpick.images import VIDEO_SUFFIXES, Frame, ImageRef, Inspection, Sampling, Window, mosaic, photo, video
from fieldpick.progress import SILENT, Progress


def cutter(path: Path, sampling: Sampling) -> Callable[[Path, Sampling, Progress], list[Inspection]] | None:
    """What cuts the file into images, unless it is a photo."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return video.frames
    return mosaic.windows if mosaic.is_mosaic(path, sampling) else None


def pieces(path: Path, sampling: Sampling, progress: Progress = SILENT) -> list[Inspection]:
    """Every image that a file holds."""
    cut = cutter(path, sampling)
    return cut(path, sampling, progress) if cut else [photo.inspect(path)]


def decode(image: ImageRef, scale: float = 1.0) -> np.ndarray:
    """(H, W, 3) uint8, at least `scale` times the full size: a JPEG is decoded smaller where that will do."""
    match image.piece:
        case Frame() as frame:
            return video.decode(image.path, frame)
        case Window() as window:
            return mosaic.decode(image, window)
    return photo.decode(image, scale)


def portable_copy(image: ImageRef) -> tuple[bytes, str]:
    """The content and suffix of a copy that every labelling tool shows the same way up, in the same colours."""
    if plain := image.piece is None and photo.as_it_is(image):
        return plain
    lossy = Path(image.name).suffix.lower() in (".jpg", ".jpeg", ".jpe", ".jfif", ".heic", ".heif")
    copy = io.BytesIO()
    Image.fromarray(decode(image)).save(copy, "JPEG" if lossy else "PNG", quality=95, compress_level=2)
    return copy.getvalue(), ".jpg" if lossy else ".png"
