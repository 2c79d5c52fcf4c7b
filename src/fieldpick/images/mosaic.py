"""Windows of drone orthomosaics. Only the window is ever read, so a mosaic may be of any size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import TiffImagePlugin

from fieldpick.errors import ImageError
from fieldpick.images import WINDOW, ImageRef, Inspection, Sampling, Window
from fieldpick.images.identity import digest_of, file_digest, fingerprint
from fieldpick.progress import Progress
from fieldpick.urls import Url

_GEO_TAGS = (33550, 33922, 34264, 34735)
_WIDTH, _HEIGHT, _SAMPLES, _FORMAT = 256, 257, 277, 339


def is_mosaic(path: Path, sampling: Sampling) -> bool:
    """A TIFF that is placed on the map and is larger than a window or no plain picture, or has many bands."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    if sampling.window or sampling.bands:
        return True
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = file.read(8)
            directory = TiffImagePlugin.ImageFileDirectory_v2(header + file.read(8) * (43 in header[2:4]))  # BigTIFF
            file.seek(directory.next)
            directory.load(file)
            tags = {tag: directory[tag] for tag in (*_GEO_TAGS, _WIDTH, _HEIGHT, _SAMPLES, _FORMAT) if tag in directory}
        bands, unsigned = tags.get(_SAMPLES, 1), set(np.ravel(tags.get(_FORMAT, 1))) == {1}
        plain = max(tags[_WIDTH], tags[_HEIGHT]) <= 1.5 * WINDOW and bands in (1, 3) and unsigned
        return bands > 4 or (any(tag in tags for tag in _GEO_TAGS) and not plain)
    except OSError, SyntaxError, KeyError, IndexError, ValueError:
        return False  # reading it as a photo says what is wrong


def windows(path: Path, sampling: Sampling, progress: Progress) -> list[Inspection]:
    found, side = [], sampling.side
    with _opened(path) as source:
        content, bands = file_digest(path), _bands(path, source, sampling.bands)
        limits, places = _limits(source, bands), list(product(_cuts(source.height, side), _cuts(source.width, side)))
        for (top, bottom), (left, right) in progress.track(places, f"Reading {path.name}", len(places)):
            window, size = Window(left, top, source.width, source.height, bands, limits), (right - left, bottom - top)
            pixels, mapped = _read(source, window, *size)
            if mapped.mean() > sampling.least_data:
                image = ImageRef(path, digest_of(f"{content}@{left},{top},{size},{bands}"), *size, piece=window)
                found.append(Inspection(image, 1, fingerprint(pixels)))
    if not found:
        raise ImageError(f"{path}: all of it is nodata. Export the mosaic again.")
    return found


def decode(image: ImageRef, window: Window) -> np.ndarray:
    return with_data(image, window)[0]


def with_data(image: ImageRef, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Its pixels, and which of them are not nodata."""
    with _opened(image.path) as source:
        return _read(source, window, image.width, image.height)


def data_mask(path: Path) -> np.ndarray:
    """Which pixels of a GeoTIFF that is small enough to be one image are not nodata."""
    with _opened(path) as source:
        return source.dataset_mask() > 0


def placement(path: Path) -> tuple[tuple[float, ...], str | None]:
    """The affine matrix from its pixels to the map, and the name of the map's coordinate system if it has one."""
    with _opened(path) as source:
        matrix, system = source.transform, source.crs
        if matrix.is_identity and source.gcps[0]:
            from rasterio.transform import from_gcps

            matrix, system = from_gcps(source.gcps[0]), source.gcps[1]
        code = system and system.to_authority(confidence_threshold=90)
        name = f"urn:ogc:def:crs:{code[0]}::{code[1]}" if code else system and system.to_wkt()
    return tuple(matrix)[:6], "urn:ogc:def:crs:OGC:1.3:CRS84" if code == ("EPSG", "4326") else name or None


def _cuts(length: int, side: int) -> list[tuple[int, int]]:
    """A sliver at the end joins the window before it."""
    return list(pairwise([*range(0, max(1, length - side // 4), side), length]))


def _bands(path: Path, source: Any, named: tuple[str, ...]) -> tuple[int, ...]:
    roles = [role.name for role in source.colorinterp]
    names = [(text or role).casefold() for text, role in zip(source.descriptions, roles, strict=True)]
    data = [number for number, role in enumerate(roles, 1) if role != "alpha"]
    if not named and len(data) == 1:
        return (data[0],) * 3
    if not named and len(data) == 3 and roles[:3] == ["red", "green", "blue"]:
        return 1, 2, 3
    numbers = {name: number for number, name in enumerate(names, 1) if names.count(name) == 1}
    numbers |= {str(number): number for number in source.indexes}
    if len(named) in (1, 3) and all(name.casefold() in numbers for name in named):
        return (tuple(numbers[name.casefold()] for name in named) * 3)[:3]
    listing = ", ".join(f"{number} {name}".removesuffix(" undefined") for number, name in enumerate(names, 1))
    raise ImageError(
        f"{path}: its bands are {listing}. Name three to show as red, green and blue, such as --bands 3,2,1."
    )


def _limits(source: Any, bands: tuple[int, ...]) -> tuple[float, ...]:
    """One stretch for the whole mosaic, so that a plant looks the same in every window."""
    if source.dtypes[0] == "uint8":
        return (0, 255) * 3
    shape = 3, min(source.height, 512), min(source.width, 512)
    sample = np.ma.masked_invalid(source.read(bands, out_shape=shape, masked=True))
    return tuple(
        float(value)
        for band in sample
        for value in (np.percentile(band.compressed(), (0.5, 99.5)) if band.count() else (0, 1))
    )


def _read(source: Any, window: Window, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """RGB with nodata in black, and where there is data."""
    place = (window.top, window.top + height), (window.left, window.left + width)
    values = source.read(window.bands, window=place).transpose(1, 2, 0)
    mapped = source.read_masks(window.bands, window=place).any(0)
    if values.dtype != np.uint8:
        black, white = np.reshape(window.limits, (3, 2)).T.astype(np.float32)
        mapped &= np.isfinite(values).all(2)
        values = np.nan_to_num((values.clip(black, white) - black) * (255 / np.maximum(white - black, 1e-12))).round()
    return np.ascontiguousarray(values * mapped[..., None], np.uint8), mapped


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import rasterio
    except ImportError as error:
        raise ImageError(f"{path}: an orthomosaic, which needs the extra `geo`. Run `pip install rasterio`.") from error
    try:
        with (
            warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
            path.reached() if isinstance(path, Url) else nullcontext((None, path)) as (system, name),
        ):
            # Other drivers can point at other files and hosts.
            source = rasterio.open(name, driver="GTiff", opener=system)
        with source, rasterio.Env(GDAL_CACHEMAX=256 << 20):
            yield source
    except (rasterio.errors.RasterioError, OSError, ValueError) as error:
        raise ImageError(f"{path}: cannot be read as a GeoTIFF ({error}). Copy it again from its source.") from error
