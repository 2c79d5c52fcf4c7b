"""Masks as light polygons that a person can edit."""

import cv2
import numpy as np

from fieldpick.labels import Polygon
from fieldpick.labels.raster import Cutout

_MOST_POINTS = 48
_SMALLEST_PART = 0.1  # of the largest


def outline(mask: Cutout) -> tuple[Polygon, ...]:
    """One polygon for each part that matters. Holes are filled: a polygon cannot hold one."""
    if not mask.pixels.any():
        return ()
    # Contours run through pixel centres, half a pixel inside the edge. On a finer grid that hardly shows.
    zoom = 4 if max(mask.pixels.shape) < 200 else 1
    fine = cv2.resize(mask.pixels.astype(np.uint8), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    rings = sorted(cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)[::-1]
    largest, polygons = cv2.contourArea(rings[0]), []
    for ring in (ring for ring in rings if cv2.contourArea(ring) >= _SMALLEST_PART * largest):
        tolerance = max(0.8 * zoom, 0.012 * largest**0.5)
        while len(points := cv2.approxPolyDP(ring, tolerance, True)) > _MOST_POINTS:
            tolerance *= 1.2
        if len(points) < 4:  # a speck, or a thin blade
            points = cv2.boxPoints(cv2.minAreaRect(ring))
        xy = ((points.reshape(-1, 2) + 0.5) / zoom).clip(0, mask.pixels.shape[::-1]) + np.array(mask[:2])
        polygons.append(Polygon(tuple(xy.astype(float).round(1).ravel().tolist())))
    return tuple(polygons)
