"""Finding images and label files at, and beside, the paths that a user names."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fieldpick.errors import ImageError, InputError
from fieldpick.files import walk
from fieldpick.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Inspection, Sampling
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import cutter, pieces
from fieldpick.images.photo import inspect
from fieldpick.progress import Progress

IMAGE_FOLDERS = ("images", "JPEGImages", "img")
_LABEL_FOLDERS = ("labels", "masks", "annotations", "Annotations", "ann", "SegmentationClass")


def existing(paths: Sequence[str | Path]) -> list[Path]:
    found = [Path(path).expanduser().absolute() for path in paths]
    for path in found:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    return [normal(path) for path in found]


def normal(path: Path) -> Path:
    """Without `..`, but with links left as they are: a folder of links is a way to choose images."""
    return Path(os.path.normpath(path))


def is_image(path: Path) -> bool:
    """A photo, a mosaic or a video."""
    return (suffix := path.suffix.lower()) in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES


def no_images(paths: Sequence[Path]) -> InputError:
    return InputError(
        f"{', '.join(map(str, paths[:3]))}: no images found. "
        "fieldpick reads JPEG, PNG, BMP, TIFF, WebP and HEIC, videos and GeoTIFF mosaics."
    )


def inspections(
    paths: Iterable[Path], sampling: Sampling, left_out: list[str], progress: Progress
) -> Iterator[list[Inspection]]:
    """The images in each file; none if it cannot be read, and then `left_out` says why."""

    def attempt(path: Path) -> list[Inspection] | ImageError | Path:
        try:
            return path if cutter(path, sampling) else [inspect(path)]
        except ImageError as error:
            return error

    for result in ahead(attempt, paths):
        try:
            if isinstance(result, ImageError):
                raise result
            # A long file is read on this thread, where it can show its progress and be stopped.
            yield pieces(result, sampling, progress) if isinstance(result, Path) else result
        except ImageError as error:
            left_out.append(str(error))
            yield []


def label_folders_beside(folder: Path) -> list[Path]:
    """For images/train, labels/train and the like."""
    return _swapped(folder, IMAGE_FOLDERS, _LABEL_FOLDERS)


def images_near(path: Path) -> list[Path]:
    """Where a label file or folder that is named alone has its images."""
    folder = path if path.is_dir() else path.parent
    folders = (
        [folder.parent] if folder.name in _LABEL_FOLDERS else [folder, *_swapped(folder, _LABEL_FOLDERS, IMAGE_FOLDERS)]
    )
    return [file for folder in folders for file in walk(folder) if is_image(file)]


def _swapped(folder: Path, old: Sequence[str], new: Sequence[str]) -> list[Path]:
    parts = folder.parts
    places = [at for at in range(max(1, len(parts) - 2), len(parts)) if parts[at] in old]
    return [other for at in places for name in new if (other := Path(*parts[:at], name, *parts[at + 1 :])).is_dir()]
