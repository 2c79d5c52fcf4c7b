"""Where a scene lies: what its pixels stand for, and the plots on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from fieldpick.errors import InputError
from fieldpick.files import read_text, tidy
from fieldpick.images.mosaic import placement
from fieldpick.labels.raster import Cutout
from fieldpick.traits import Ground
from fieldpick.workflows.plot_table import plain

_SCALE = re.compile(r"(\d*[.,]?\d+(?:e-?\d+)?) *(mm|cm|m|um|µm|in) *(?:(?:/|=|per) *(\d*[.,]?\d+)? *(?:px|pixels?)?)?")
_NAMES = ("plot", "plotid", "plotname", "plotnumber", "plotno", "name", "id", "fid")
_EARTH = "EPSG:4978"  # metres from the Earth's centre, so that no projection stretches them


def parse_scale(text: str) -> Ground:
    match = _SCALE.fullmatch(text.strip().lower())
    length, pixels = (float((number or "1").replace(",", ".")) for number in (match.group(1, 3) if match else "00"))
    if not (match and length and pixels):
        raise InputError(
            f"--scale {text}: write a pixel's size, such as 0.4mm, or a length and its pixels, such as 10cm/236px. "
            "The units are um, mm, cm, m and in."
        )
    return Ground(match[2], (length / pixels, 0, 0, length / pixels))


class Plots:
    """The polygons of a GeoJSON file, by name."""

    def __init__(self, file: Path) -> None:
        if not (find_spec("shapely") and find_spec("rasterio")):
            raise InputError(f"{file}: plots need the extra `geo`. Run `pip install rasterio shapely`.")
        import shapely
        from shapely.geometry import shape

        self.file, self.shapes = file, dict[str, Any]()
        try:
            content = orjson.loads(read_text(file))
            self.system = (content.get("crs") or {}).get("properties", {}).get("name", "OGC:CRS84")
            for number, feature in enumerate(content.get("features", [content]), 1):
                given = {plain(key): value for key, value in (feature.get("properties") or {}).items()}
                known = (given[key] for key in _NAMES if given.get(key) not in (None, ""))
                name = next(known, feature.get("id", f"feature {number}"))
                name = tidy(f"{name:.15g}" if isinstance(name, float) else str(name))
                if feature["geometry"] and feature["geometry"]["type"].endswith("Polygon"):
                    own = shapely.make_valid(shapely.force_2d(shape(feature["geometry"])), method="structure")
                    self.shapes[name] = own | self.shapes[name] if name in self.shapes else own
        except (ValueError, KeyError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
            raise InputError(f"{file}: not GeoJSON with polygons ({error}). Export the plots as GeoJSON.") from error
        if not self.shapes:
            raise InputError(f"{file}: it holds no polygon. Export the plots' outlines as GeoJSON.")


@dataclass
class Site:
    ground: Ground = field(default_factory=Ground)
    to_map: np.ndarray | None = None  # (2, 3)
    plots: dict[str, Any] | None = None  # shapes in pixels

    def under(self, pane: Cutout) -> Iterator[tuple[str | None, np.ndarray]]:
        """Each plot's pixels in a pane."""
        if self.plots is None:
            yield None, pane.pixels
            return
        from rasterio import Affine, features
        from shapely import box

        for name in (name for name, shape in self.plots.items() if shape.intersects(box(*pane.edges))):
            place = Affine.translation(pane.left, pane.top)
            yield name, features.geometry_mask([self.plots[name]], pane.pixels.shape, place, invert=True)

    def plots_at(self, points: np.ndarray) -> list[str | None]:
        found: list[str | None] = [None] * len(points)
        if self.plots:
            import shapely

            names, tree = list(self.plots), shapely.STRtree(list(self.plots.values()))
            for row, plot in tree.query(shapely.points(points.reshape(-1, 2)), "intersects").T[::-1]:
                found[row] = names[plot]
        return found


def site_of(path: Path, size: tuple[int, int], scale: Ground | None, plots: Plots | None) -> Site:
    """A GeoTIFF's own scale counts before the one given."""
    placed = path.suffix.lower() in (".tif", ".tiff") and find_spec("rasterio")
    matrix, system = placement(path) if placed else ((), None)
    if not system:
        if plots:
            raise InputError(f"{path}: it has no coordinate system, so plots cannot be placed on it. Use a GeoTIFF.")
        return Site(scale or Ground())
    from rasterio.errors import CRSError
    from rasterio.warp import transform

    to_map = np.reshape(matrix, (2, 3))
    middle = (np.divide(size, 2) + np.array([[0, 0], [100, 0], [0, 100]])) @ to_map[:, :2].T + to_map[:, 2]
    try:
        origin, *others = np.transpose(transform(system, _EARTH, *middle.T.tolist(), [0] * 3))
    except Exception as error:  # GDAL's errors have no public class
        raise InputError(f"{path}: its coordinate system is not tied to the Earth. Export it in another.") from error
    steps = np.linalg.qr(np.transpose(np.array(others) - origin) / 100, "r")
    site = Site(Ground("m", tuple(steps.ravel().tolist())), to_map)
    if plots:
        import shapely

        def in_pixels(points: np.ndarray) -> np.ndarray:
            mapped = np.transpose(transform(plots.system, system, *points.T.tolist()))
            return (mapped - to_map[:, 2]) @ np.linalg.inv(to_map[:, :2]).T

        try:
            shapes = shapely.transform(list(plots.shapes.values()), in_pixels)
        except Exception as error:
            known = "names an unknown" if isinstance(error, CRSError) else "does not fit its"
            raise InputError(f"{plots.file}: it {known} coordinate system. Export it in EPSG:4326.") from error
        frame = shapely.box(0, 0, *size)
        site.plots = {name: one for name, one in zip(plots.shapes, shapes, strict=True) if one.intersects(frame)}
        if not site.plots:
            raise InputError(f"{plots.file}: no plot lies on {path.name}. Check the coordinate system of each.")
    return site
