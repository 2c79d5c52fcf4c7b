"""Between masks and rings that follow their pixels' edges exactly."""

from collections.abc import Sequence

import cv2
import numpy as np

from fieldpick.labels import Bitmap, Polygon
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap

_BRIDGE_POINTS = 200  # of each ring, among which a bridge's ends are sought


def trace(mask: Cutout) -> list[list[np.ndarray]]:
    """For each piece of the mask, its (N, 2) outline and then its holes."""
    if not mask.pixels.any():
        return []
    # Contours run through pixel centres. At twice the size, each of those is nearest to one pixel's corner.
    doubled = np.pad(mask.pixels.astype(np.uint8).repeat(2, 0).repeat(2, 1), 2)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    pieces: dict[int, list[np.ndarray]] = {row: [] for row, links in enumerate(hierarchy[0]) if links[3] < 0}
    for row, (contour, (*_, parent)) in enumerate(zip(contours, hierarchy[0], strict=True)):
        corners = (contour[:, 0] - 1) // 2 + (mask.left, mask.top)
        corners = corners[(corners != np.roll(corners, 1, 0)).any(1)]
        pieces[row].insert(0, corners) if parent < 0 else pieces[parent].append(corners)
    return list(pieces.values())


def bridged(rings: Sequence[np.ndarray]) -> Polygon:
    """One ring that visits all the others by cuts of no width, which cover no pixel."""
    first, *others = rings
    step, visits = len(first) // _BRIDGE_POINTS + 1, []
    for ring in others:
        own_step = len(ring) // _BRIDGE_POINTS + 1
        distances = np.abs(first[::step, None] - ring[::own_step]).sum(2)
        start, end = np.unravel_index(distances.argmin(), distances.shape)
        tour = np.roll(ring, -end * own_step, 0)
        visits.append((int(start) * step, np.concatenate([tour, tour[:1], first[start * step, None]])))
    path, done = [], 0
    for start, visit in sorted(visits, key=lambda pair: pair[0]):
        path += [first[done : start + 1], visit]
        done = start + 1
    return Polygon(tuple(np.concatenate([*path, first[done:]]).ravel().tolist()))


def even_odd(rings: Sequence[Polygon], width: int, height: int) -> tuple[Polygon | Bitmap, ...]:
    """Rings of which one inside another is a hole. They stay polygons unless there is one."""
    if len(rings) < 2:
        return tuple(rings)
    whole = rasterise(tuple(rings), width, height)
    pixels = np.zeros_like(whole.pixels)
    for ring in rings:
        left, top, own = rasterise((ring,), width, height)
        pixels[top - whole.top :, left - whole.left :][: own.shape[0], : own.shape[1]] ^= own
    return tuple(rings) if np.array_equal(pixels, whole.pixels) else (to_bitmap(whole._replace(pixels=pixels)),)
