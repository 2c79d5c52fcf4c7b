"""One object's size, shape and colour."""

import colorsys
import math

import cv2
import numpy as np
from skimage.measure import perimeter_crofton

from fieldpick.labels.raster import Cutout
from fieldpick.traits import Ground, Row

_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def centre(mask: Cutout) -> tuple[float, float]:
    moments = cv2.moments(mask.pixels.view(np.uint8), True)
    return mask.left + moments["m10"] / moments["m00"] + 0.5, mask.top + moments["m01"] / moments["m00"] + 0.5


def shape_of(mask: Cutout, ground: Ground) -> Row:
    """Length and width are the sides of the smallest rectangle around it, at any angle."""
    pixels, matrix = np.ascontiguousarray(mask.pixels).view(np.uint8), ground.matrix
    moments = cv2.moments(pixels, True)
    rings = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    hull = (cv2.convexHull(np.concatenate(rings)) + _CORNERS).reshape(-1, 2)
    step = math.sqrt(ground.area)  # OpenCV works in single precision, so lengths stay near pixels until the end
    hull = cv2.convexHull((hull @ matrix.T / step).astype(np.float32))
    width, length = sorted(cv2.minAreaRect(hull)[1])
    spread = matrix @ [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]] @ matrix.T
    least, most = np.linalg.eigvalsh(spread).clip(0)
    area, perimeter = moments["m00"], perimeter_crofton(pixels)
    return {
        "area": area * ground.area,
        "length": length * step,
        "width": width * step,
        "perimeter": perimeter * step,
        "circularity": min(1.0, 4 * math.pi * area / perimeter**2),
        "solidity": area / cv2.contourArea(hull),
        "eccentricity": math.sqrt(1 - least / most) if most else 0.0,
    }


def colour_of(red: float, green: float, blue: float) -> Row:
    """Of an object's mean colour. Excess green is that of Woebbecke and others, on chromatic coordinates."""
    hue, saturation, _ = colorsys.rgb_to_hsv(red, green, blue)
    excess = (2 * green - red - blue) / max(red + green + blue, 1e-9)
    return {
        "red": red,
        "green": green,
        "blue": blue,
        "hue": 360 * hue,
        "saturation": saturation,
        "excess_green": excess,
    }
