"""Masks as light polygons that a person can edit."""

import math
from dataclasses import replace

import cv2
import numpy as np

from fieldpick.labels import Bitmap, ImageLabels, Polygon
from fieldpick.labels.classmap import painted
from fieldpick.labels.raster import Cutout, rasterise
from fieldpick.labels.tracing import bridged, trace

_MOST_POINTS = 48
_SMALLEST_PART = 0.1  # of the largest
_SPECK = 3e-5  # of an image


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


def outlined(labels: ImageLabels) -> ImageLabels:
    """With light polygons in place of masks."""
    if labels.class_map:
        return outlined_patches(labels)
    objects = (
        replace(one, parts=outline(rasterise(one.parts, labels.width, labels.height)))
        if isinstance(one.parts[0], Bitmap)
        else one
        for one in labels.objects
    )
    return replace(labels, objects=tuple(objects))


def outlined_patches(labels: ImageLabels) -> ImageLabels:
    """A class map as one polygon for each patch, without specks.

    A hole stays only where it shows background: another class's patch is smaller, so it counts as lying on top.
    """
    size, numbers = (labels.width, labels.height), painted(labels)[0]
    bare = Cutout(0, 0, numbers == 0)
    smallest, tolerance, objects = max(6, _SPECK * size[0] * size[1]), max(0.8, max(size) / 1500), []

    def shows_background(hole: np.ndarray) -> bool:
        inside = rasterise((Polygon(tuple(hole.ravel().tolist())),), *size)
        return int(np.count_nonzero(bare.within(*inside.edges) & inside.pixels)) >= smallest

    # Each class reaches a little under the smaller ones, or simplifying would open slivers of background between them.
    areas, reach = np.bincount(numbers.ravel()), np.ones((2 * math.ceil(tolerance) + 3,) * 2, np.uint8)
    for number, one in enumerate(labels.objects[: len(areas) - 1], 1):
        smaller = (np.arange(len(areas)) > 0) & (areas <= areas[number])
        grown = cv2.dilate((numbers == number).view(np.uint8), reach).view(bool) & smaller[numbers]
        for piece in trace(Cutout(0, 0, grown).trimmed()):
            if rings := [ring for ring in piece if cv2.contourArea(ring.astype(np.int32)) >= smallest]:
                rings = [rings[0], *filter(shows_background, rings[1:])]
                light = [cv2.approxPolyDP(ring.astype(np.int32), tolerance, True)[:, 0] for ring in rings]
                if len(light[0]) >= 3:
                    objects.append(replace(one, parts=(bridged([ring for ring in light if len(ring) >= 3]),)))
    return replace(labels, objects=tuple(objects), class_map=False)
