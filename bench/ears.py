"""Drawn ears of corn: two to a photo, slanted and overlapping, with known ratios and labels in VIA's format."""

import json
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

WHOLE, PART = "whole ear", "bare cob"
_SIDE, _LENGTH, _WIDTH = 320, 125, 30  # pixels; the last two are half axes


def draw_ears(folder: Path, eaten: Sequence[tuple[float, ...]], seed: int = 0) -> dict[str, list[float]]:
    """`eaten` has, for each photo, the share of each ear's length that is bare. Returns the shares of their areas."""
    rng, entries, ratios = np.random.default_rng(seed), {}, {}
    folder.mkdir(parents=True)
    for number, shares in enumerate(eaten):
        name, regions, slant = f"ears-{seed}-{number:03}.png", [], rng.choice((-1, 1)) * rng.uniform(0.45, 0.7)
        ground = cv2.resize(rng.uniform(40, 110, (6, 6, 3)), (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
        ratios[name] = []
        for place, share in enumerate(shares):
            centre = np.array([128 + 64 * place, 160]) + rng.uniform(-3, 3, 2)
            angle, tip = slant + rng.uniform(-0.05, 0.05), rng.choice((-1, 1))
            whole, bare = (_outline(one, centre, angle, tip) for one in (1, share))
            for ring, label, colour in [(whole, WHOLE, (40, 200, 240))] + [(bare, PART, (170, 180, 225))] * bool(share):
                points = [(ring * 16).astype(np.int32)]
                cv2.fillPoly(ground, points, tuple(colour * rng.uniform(0.85, 1.05, 3)), shift=4)
                shape = {"name": "polygon", "all_points_x": ring[:, 0].tolist(), "all_points_y": ring[:, 1].tolist()}
                regions.append({"shape_attributes": shape, "region_attributes": {"class": label}})
            cv2.polylines(ground, [(whole * 16).astype(np.int32)], True, (20, 60, 80), shift=4)
            ratios[name].append(cv2.contourArea(bare.astype(np.float32)) / cv2.contourArea(whole.astype(np.float32)))
        cv2.imwrite(str(folder / name), (ground + rng.normal(0, 7, ground.shape)).clip(0, 255).astype(np.uint8))
        size = (folder / name).stat().st_size
        entries[f"{name}{size}"] = {"filename": name, "size": size, "regions": regions, "file_attributes": {}}
    (folder / "via_region_data.json").write_text(json.dumps(entries))
    return ratios


def _outline(share: float, centre: np.ndarray, angle: float, tip: int) -> np.ndarray:
    """That share of an ellipse's length, from one end."""
    turns = np.linspace(-1, 1, 40) * np.arccos(1 - 2 * share)
    across, along = _WIDTH * np.sin(turns), tip * _LENGTH * np.cos(turns)
    cos, sin = np.cos(angle), np.sin(angle)
    return (centre + np.column_stack([across * cos - along * sin, across * sin + along * cos])).round(1)
