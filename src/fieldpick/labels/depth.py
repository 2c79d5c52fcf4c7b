"""How far inside a mask its pixels lie."""

import cv2
import numpy as np

from fieldpick.labels.raster import Cutout


def depths(mask: Cutout) -> Cutout:
    """Each pixel's distance from the outside, with a rim of zeros around the mask's rectangle."""
    distances = cv2.distanceTransform(np.pad(mask.pixels, 1).view(np.uint8), cv2.DIST_L2, 3)
    return Cutout(mask.left - 1, mask.top - 1, distances)


def deepest(mask: Cutout) -> tuple[float, tuple[float, float]]:
    """The greatest depth, and the centre of the pixel that has it."""
    left, top, distances = depths(mask)
    _, depth, _, (x, y) = cv2.minMaxLoc(distances)
    return depth, (left + x + 0.5, top + y + 0.5)
