"""Large inputs, made from the real images."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np


def crops(sources: Sequence[Path], folder: Path, count: int, size: tuple[int, int], least: float = 0.5) -> Path:
    """`count` JPEGs, each a random part of a source, mirrored and recoloured. `N-k.jpg` is from source N."""

    def some(source: int) -> None:
        pixels, rng = cv2.imread(str(sources[source])), np.random.default_rng(source)
        for copy in range(source, count, len(sources)):
            sides = (np.array(pixels.shape[:2]) * rng.uniform(least, 1)).astype(int)
            top, left = rng.integers(pixels.shape[:2] - sides + 1)
            crop = cv2.flip(cv2.resize(pixels[top : top + sides[0], left : left + sides[1]], size), rng.integers(-1, 2))
            (file := folder / f"{copy // 1000:03}" / f"{source}-{copy}.jpg").parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(
                str(file), cv2.convertScaleAbs(crop, alpha=rng.uniform(0.8, 1.1)), (cv2.IMWRITE_JPEG_QUALITY, 85)
            )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(some, range(min(count, len(sources)))))
    return folder


def mosaic(sources: Sequence[Path], file: Path, side: int) -> None:
    """A tiled GeoTIFF in UTM at 2 mm a pixel, with the sources side by side."""
    import rasterio
    from rasterio.windows import Window

    place = {"crs": "EPSG:32722", "transform": rasterio.Affine(0.002, 0, 237_000, 0, -0.002, 6_708_000)}
    layout = {"width": side, "height": side, "count": 3, "dtype": "uint8", "tiled": True, "compress": "jpeg"}
    with rasterio.open(file, "w", **place, **layout) as out:
        corners = ((left, top) for top in range(0, side, 512) for left in range(0, side, 512))
        for index, (left, top) in enumerate(corners):
            pixels = cv2.resize(cv2.imread(str(sources[index % len(sources)])), (512, 512))[: side - top, : side - left]
            out.write(pixels.transpose(2, 0, 1)[::-1], window=Window(left, top, *pixels.shape[1::-1]))


def video(sources: Sequence[Path], file: Path, seconds: int) -> None:
    """Ten frames a second, and another source each second."""
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 10, (512, 512))
    for second in range(seconds):
        pixels = cv2.resize(cv2.imread(str(sources[second % len(sources)])), (512, 512))
        for frame in range(10):
            writer.write(np.roll(pixels, frame + second // len(sources), 1))
    writer.release()
