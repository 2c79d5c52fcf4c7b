"""A mosaic's objects on the map. It is only written, and in the mosaic's own coordinate system."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import orjson
import shapely

from fieldpick.labels import Annotation, Attributes, Box, ImageLabels
from fieldpick.labels.raster import rasterise
from fieldpick.labels.tracing import trace

_TOLERANCE = 0.75  # pixels: just enough to take the steps out of a slanted edge


def write(labels: ImageLabels, to_map: Sequence[float], system: str | None) -> tuple[bytes, Counter[str]]:
    """The file, and its features by class. A class map has one for each patch.

    `to_map` is the six numbers of an affine matrix, row by row.
    """
    matrix, counts = np.reshape(to_map, (2, 3)), Counter[str]()
    digits = 3 - math.floor(math.log10(np.abs(matrix[:, :2]).max()))

    def feature(shape: shapely.Geometry, properties: Attributes) -> bytes:
        counts[properties["class"]] += 1
        light = shapely.simplify(shape, _TOLERANCE * (shape.area > 100))
        placed = _valid(shapely.transform(light, lambda xy: (xy @ matrix[:, :2].T + matrix[:, 2]).round(digits)))
        geometry = orjson.Fragment(shapely.to_geojson(shapely.orient_polygons(placed)))
        properties = {**properties, "pixels": round(shape.area)}
        return orjson.dumps({"type": "Feature", "properties": properties, "geometry": geometry})

    features = (feature(*one) for one in (_patches if labels.class_map else _objects)(labels))
    crs = b'"crs":%b,' % orjson.dumps({"type": "name", "properties": {"name": system}}) if system else b""
    return b'{"type":"FeatureCollection",%b"features":[\n%b\n]}\n' % (crs, b",\n".join(features)), counts


def _objects(labels: ImageLabels) -> Iterator[tuple[shapely.Geometry, Attributes]]:
    return ((_shape(one, labels), {"class": one.label, "score": one.score, **one.attributes}) for one in labels.objects)


def _patches(labels: ImageLabels) -> Iterator[tuple[shapely.Geometry, Attributes]]:
    """Its objects may be pieces of the class map. Patches that meet at their edges become one."""
    for name in dict.fromkeys(one.label for one in labels.objects):
        at_edges = []
        for one in (one for one in labels.objects if one.label == name):
            shape = _shape(one, labels)
            for patch in shapely.get_parts(shape):
                if np.equal(patch.bounds, shape.bounds).any():
                    at_edges.append(patch)
                else:
                    yield patch, {"class": name}
        yield from (
            (patch, {"class": name}) for patch in shapely.get_parts(shapely.disjoint_subset_union_all(at_edges))
        )


def _shape(one: Annotation, labels: ImageLabels) -> shapely.Geometry:
    if isinstance(one.parts[0], Box):
        return shapely.box(*one.parts[0].edges)
    pieces = [
        shapely.Polygon(rings[0], rings[1:]) for rings in trace(rasterise(one.parts, labels.width, labels.height))
    ]
    return _valid(pieces[0] if len(pieces) == 1 else shapely.MultiPolygon(pieces))


def _valid(shape: shapely.Geometry) -> shapely.Geometry:
    """A ring touches itself where two pixels meet at a corner, and GIS tools refuse that."""
    return shape if shape.is_valid else shapely.make_valid(shape, method="structure", keep_collapsed=False)
