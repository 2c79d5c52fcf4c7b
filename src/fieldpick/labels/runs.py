"""Run lengths (off first) to bitmaps and back, without ever holding a whole image's pixels."""

from collections.abc import Sequence

import numpy as np
from pycocotools import mask as coco_mask

from fieldpick.labels import MAX_PIXELS, Bitmap
from fieldpick.labels.raster import Cutout, bitmap_pixels, run_lengths, to_bitmap

type Runs = Sequence[int] | np.ndarray


def unpack_runs(counts: str) -> np.ndarray:
    """The run lengths in a compressed COCO string. pycocotools decodes only to a whole image, unchecked."""
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    if not len(ends):
        return ends
    sizes = np.diff(ends, prepend=-1)
    starts = ends - sizes + 1
    shifts = 5 * (np.arange(ends[-1] + 1) - np.repeat(starts, sizes))
    runs = np.add.reduceat((codes[: ends[-1] + 1] & 31) << shifts, starts) - ((codes[ends] >> 4 & 1) << 5 * sizes)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def from_columns(runs: Runs, width: int, height: int) -> Bitmap:
    """Runs that go down one column after another, as COCO's do."""
    if width * height > MAX_PIXELS:
        raise ValueError(f"its mask of {width} x {height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    lengths = np.asarray(runs, np.int64)
    if lengths.sum() != width * height or not 0 <= lengths.min(initial=0) <= lengths.max(initial=0) <= MAX_PIXELS:
        raise ValueError(f"its runs add up to {lengths.sum():,} pixels, not {width} x {height}")
    edges = lengths.cumsum()[: len(lengths) // 2 * 2].reshape(-1, 2)
    edges = edges[edges[:, 1] > edges[:, 0]] - (0, 1)  # each run's first and last pixel
    if not len(edges):
        return to_bitmap(Cutout(0, 0, np.zeros((0, 0), bool)))
    columns, rows = np.divmod(edges, height)
    left, wraps = int(columns[0, 0]), (columns[:, 0] != columns[:, 1]).any()
    top, bottom = (0, height) if wraps else (int(rows.min()), int(rows.max()) + 1)
    across, down = int(columns[-1, 1]) + 1 - left, bottom - top
    own = run_lengths(((columns - left) * down + rows - top + (0, 1)).ravel(), across * down)
    rle = coco_mask.frPyObjects({"size": [down, across], "counts": own}, down, across)
    return Bitmap(left, top, across, down, rle["counts"].decode())


def from_rows(runs: Runs, width: int, height: int, left: int = 0, top: int = 0) -> Bitmap:
    """Runs that go along one row after another, in a rectangle at `left` and `top`."""
    turned = from_columns(runs, height, width)
    return to_bitmap(Cutout(left + turned.top, top + turned.left, bitmap_pixels(turned).T))


def row_runs(cutout: Cutout, width: int, height: int) -> list[int]:
    """The inverse of `from_rows`."""
    return Cutout(cutout.top, cutout.left, cutout.pixels.T).runs(height, width)
