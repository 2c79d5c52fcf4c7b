"""A drawn field: rows of a crop on soil, with a common weed and two rare ones."""

import io
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fieldpick.files import write_whole
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.labels import Annotation, ImageLabels
from fieldpick.labels.raster import Cutout, to_bitmap

SIDE = 256
# Leaves, a leaf's width over its length, teeth along its edge, and colour.
_PLANTS = {
    "crop": ((3, 5), 0.42, 0, (70, 150, 55)),
    "grass": ((5, 8), 0.13, 0, (135, 170, 70)),
    "thistle": ((6, 9), 0.26, 5, (95, 145, 125)),
    "dock": ((2, 4), 0.33, 0, (135, 95, 60)),
}
_WEEDS = ("grass", "thistle", "dock")


def draw_field(folder: Path, count: int, rare_share: float, seed: int) -> None:
    """Write `count` images with their COCO labels. Each rare weed is on about `rare_share` of them."""
    rng = np.random.default_rng(seed)

    def records() -> Iterator[Record]:
        for number in range(count):
            weeds = [
                name for name, share in zip(_WEEDS, (0.5, rare_share, rare_share), strict=True) if rng.random() < share
            ]
            pixels, labels = draw_plot(weeds, rng)
            content = io.BytesIO()
            Image.fromarray(pixels).save(content, "JPEG", quality=90)
            write_whole(folder / f"drawn-{seed}-{number:03}.jpg", content.getvalue())
            yield Record(f"drawn-{seed}-{number:03}.jpg", labels, reviewed=True)

    for name, text in FORMATS["coco"].write(records(), list(_PLANTS), []):
        write_whole(folder / name, text)


def draw_plot(weeds: list[str], rng: np.random.Generator) -> tuple[np.ndarray, ImageLabels]:
    pixels, owners = _soil(rng), np.full((SIDE, SIDE), -1)
    row = rng.uniform(0.3, 0.7) * SIDE
    plants = [
        ("crop", np.array([row + rng.normal(0, 8), y]))
        for y in np.arange(rng.uniform(25, 60), SIDE - 15, 84)
        if rng.random() < 0.8
    ]
    for name in weeds:
        for _ in range(rng.integers(1, 3)):
            spots = rng.uniform(25, SIDE - 25, (12, 2))
            room = [min((float(np.linalg.norm(spot - place)) for _, place in plants), default=0) for spot in spots]
            plants.append((name, spots[np.argmax(np.minimum(room, 70))]))
    for index, (name, place) in enumerate(plants):
        owners[_draw_plant(pixels, name, place, rng)] = index
    masks = [(name, owners == index) for index, (name, _) in enumerate(plants)]
    objects = tuple(Annotation(name, (to_bitmap(Cutout(0, 0, mask)),)) for name, mask in masks if mask.sum() > 40)
    lit = cv2.GaussianBlur(pixels, (0, 0), 0.6) * rng.uniform(0.75, 1.2) * _noise(3, rng, 0.08) + rng.normal(
        0, 3, pixels.shape
    )
    return lit.clip(0, 255).astype(np.uint8), ImageLabels(SIDE, SIDE, objects)


def _noise(cells: int, rng: np.random.Generator, strength: float) -> np.ndarray:
    return (
        1
        + strength * cv2.resize(rng.normal(size=(cells, cells)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)[..., None]
    )


def _soil(rng: np.random.Generator) -> np.ndarray:
    colour = np.array((122, 95, 70)) * rng.uniform(0.8, 1.2) + rng.normal(0, 4, 3)
    pixels = (
        (colour * _noise(6, rng, 0.07) * _noise(40, rng, 0.07) * _noise(128, rng, 0.06)).clip(0, 255).astype(np.uint8)
    )
    for _ in range(rng.integers(14)):  # straw
        start = rng.integers(SIDE, size=2)
        cv2.line(pixels, start.tolist(), (start + rng.integers(-22, 22, 2)).tolist(), (190, 170, 120), 1, cv2.LINE_AA)
    for _ in range(rng.integers(7)):  # stones
        place, radii = rng.integers(SIDE, size=2).tolist(), rng.integers(2, 7, 2).tolist()
        cv2.ellipse(pixels, place, radii, rng.uniform(0, 180), 0, 360, (rng.uniform(110, 170),) * 3, -1, cv2.LINE_AA)
    return pixels


def _draw_plant(pixels: np.ndarray, name: str, place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw it, and return its mask."""
    counts, width, teeth, colour = _PLANTS[name]
    leaves, size, turn = rng.integers(*counts), rng.uniform(22, 40), rng.uniform(0, 2 * np.pi)
    mask, along = np.zeros((SIDE, SIDE), np.uint8), np.linspace(0, 1, 31)
    edge = width * np.sin(np.pi * along**0.9).clip(0) ** 0.8 * (1 - 0.6 * np.abs(np.sin(teeth * np.pi * along))) * 0.75
    for leaf in range(leaves):
        reach = size * rng.uniform(0.75, 1.1) * np.exp(1j * (turn + 2 * np.pi * leaf / leaves + rng.normal(0, 0.15)))
        rib = along + 1j * rng.normal(0, 0.15) * along**2
        outline, vein = (
            (np.stack([line.real, line.imag], 1) + place).round().astype(np.int32)
            for line in (np.concatenate([rib + 1j * edge, (rib - 1j * edge)[::-1]]) * reach, rib[:25] * reach)
        )
        shade = np.array(colour) * rng.uniform(0.8, 1.15)
        cv2.fillPoly(pixels, [outline], shade.tolist())
        cv2.polylines(pixels, [vein], False, (shade * 1.25).tolist())
        cv2.fillPoly(mask, [outline], (1,))
    return mask > 0
