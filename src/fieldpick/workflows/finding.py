"""Finding images and label files at, and beside, the paths that a user names."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from fieldpick.errors import ImageError, InputError
from fieldpick.files import walk
from fieldpick.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Inspection, Sampling
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import cutter, pieces
from fieldpick.images.photo import inspect
from fieldpick.progress import SILENT, Progress
from fieldpick.urls import Url, typed
from fieldpick.workflows.cluster import Cluster

IMAGE_FOLDERS = ("images", "JPEGImages", "img")
_LABEL_FOLDERS = ("labels", "masks", "annotations", "Annotations", "ann", "SegmentationClass")
_CHUNK = 8  # files: handing a small one to a thread costs a third as much as reading it


def existing(paths: Sequence[str | Path], *, urls: bool = False) -> list[Path]:
    found = [typed(str(path)) for path in paths]
    for path in found:
        if isinstance(path, Url) and not urls:
            raise InputError(f"{path}: only images are read from a URL. Copy this to a folder first.")
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    return [normal(path) for path in found]


def normal(path: Path) -> Path:
    """Without `..`, but with links left as they are: a folder of links is a way to choose images."""
    return path if isinstance(path, Url) else Path(os.path.normpath(path))


def is_image(path: Path) -> bool:
    """A photo, a mosaic or a video."""
    return (suffix := path.suffix.lower()) in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES


def no_images(paths: Sequence[Path]) -> InputError:
    return InputError(
        f"{', '.join(map(str, paths[:3]))}: no images found. "
        "fieldpick reads JPEG, PNG, BMP, TIFF, WebP and HEIC, videos and GeoTIFF mosaics."
    )


def inspections(
    paths: Sequence[Path], sampling: Sampling, left_out: list[str], progress: Progress, cluster: Cluster | None = None
) -> Iterator[list[Inspection]]:
    """The images in each file; none if it cannot be read, and then `left_out` says why."""
    results = (
        cluster.map(partial(_inspected, sampling, SILENT), paths) if cluster else _inspected(sampling, progress, paths)
    )
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, ImageError):
            if cluster and not isinstance(next(_inspected(sampling, SILENT, [path])), ImageError):
                raise InputError(
                    f"{path}: it can be read here, but not on a machine of the cluster. "
                    "Every machine needs the images at the same paths."
                )
            left_out.append(str(result))
        yield [] if isinstance(result, ImageError) else result


def _inspected(
    sampling: Sampling, progress: Progress, paths: Sequence[Path]
) -> Iterator[list[Inspection] | ImageError]:
    def attempt(path: Path, long: bool = False) -> list[Inspection] | ImageError:
        try:
            return pieces(path, sampling, progress) if long else [] if cutter(path, sampling) else [inspect(path)]
        except ImageError as error:
            return error

    chunks = (paths[start : start + _CHUNK] for start in range(0, len(paths), _CHUNK))
    results = chain.from_iterable(ahead(lambda chunk: list(map(attempt, chunk)), chunks))
    for path, result in zip(paths, results, strict=True):
        # A long file is read on this thread, where it can show its progress and be stopped.
        yield result or attempt(path, long=True)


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
