"""Whole objects from a mosaic's windows, and their place on the map."""

from itertools import product

import cv2
import numpy as np
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from test_field_data import mosaic

from fieldpick import Project
from fieldpick.demo.field import draw_plot
from fieldpick.formats import geojson
from fieldpick.images.views import stretches, tile_ranges
from fieldpick.labels import Annotation, Box, ImageLabels
from fieldpick.labels.joining import Sighting, joined
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap

SIDE = 300


def discs(seed, side=SIDE):
    """Numbered ellipses that do not touch; some are larger than a window."""
    rng, owners = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    for number in range(1, 30):
        centre, axes = rng.integers(side, size=2).tolist(), rng.integers(3, rng.choice([12, 70]), 2).tolist()
        drawn = cv2.ellipse(np.zeros_like(owners), centre, axes, rng.uniform(0, 180), 0, 360, 1, -1)
        if not owners[cv2.dilate(drawn, np.ones((5, 5))) > 0].any():
            owners[drawn > 0] = number
    return owners


def read(file):
    details, _, shapes, columns = pyogrio.raw.read(file)
    return details["crs"], shapely.from_wkb(shapes), dict(zip(details["fields"], columns, strict=True))


@given(st.integers(0, 10**6))
def test_each_object_comes_out_once_and_whole(seed):
    owners, sightings = discs(seed), []
    for y, x in product(stretches(tile_ranges(SIDE, 96, 12, full=True)), repeat=2):
        seen = owners[y.seen.start : y.seen.stop, x.seen.start : x.seen.stop]
        masks = (Cutout(x.seen.start, y.seen.start, seen == number).trimmed() for number in np.unique(seen[seen > 0]))
        places = (Box(a.start, b.start, a.stop, b.stop) for a, b in ((x.seen, y.seen), (x.kept, y.kept)))
        sightings.append(Sighting(*places, [Annotation("bush", (to_bitmap(mask),), 0.9) for mask in masks]))
    found = [rasterise(one.parts, SIDE, SIDE).within(0, 0, SIDE, SIDE) for one in joined(sightings, SIDE, SIDE)]
    assert sorted(owners[mask].max() for mask in found) == list(np.unique(owners)[1:])
    assert all(mask.sum() >= 0.8 * (owners == owners[mask].max()).sum() for mask in found)


class Blobs:
    classes, task = ("bush",), "instance"

    def predict(self, pixels):
        count, owners, sizes, _ = cv2.connectedComponentsWithStats((pixels[..., 1] > 128).astype(np.uint8))
        boxes = np.hstack([sizes[1:, :2], sizes[1:, :2] + sizes[1:, 2:4]])
        masks = owners == np.arange(1, count)[:, None, None]
        return {"boxes": boxes, "labels": [0] * len(boxes), "scores": [0.9] * len(boxes), "masks": masks}


@pytest.mark.parametrize(("task", "to"), [("instance", "geojson"), ("instance", "coco"), ("boxes", "labelme")])
def test_gdal_finds_each_object_where_it_grows(tmp_path, tiny_encoder, cli, task, to):
    owners = discs(3)
    file = mosaic(tmp_path / "field.tif", np.stack([np.where(owners, 200, 40).astype(np.uint8)] * 3))
    with Project.init(tmp_path / "farm", task, ["bush"], encoder=tiny_encoder) as farm:
        result = farm.predict(file, tmp_path / "out", model=Blobs(), window=96, to=to)
    crs, shapes, columns = read(tmp_path / "out" / "field.geojson")
    true = [np.nonzero(owners == number) for number in np.unique(owners)[1:]]
    edges = [(x.min(), -y.max() - 1, x.max() + 1, -y.min()) for y, x in true]
    found = (shapely.bounds(shapes) - (500_000, 5_000_000) * 2) * 100
    assert crs == "EPSG:32633" and shapely.is_valid(shapes).all() and set(columns["class"]) == {"bush"}
    assert len(shapes) == len(true) == result.objects["bush"]
    assert np.abs(found[:, None] - edges).max(2).min(0).max() <= 3
    assert len((tmp_path / "out" / "objects.csv").read_text().splitlines()) == len(true) + 1


def test_a_class_maps_patches_are_joined_across_windows(tmp_path):
    pieces = (Cutout(left, 2, np.ones((6, 10), bool)) for left in (0, 10, 25))
    labels = ImageLabels(40, 10, tuple(Annotation("weed", (to_bitmap(one),)) for one in pieces), class_map=True)
    (tmp_path / "a.geojson").write_bytes(geojson.write(labels, (2, 0, 100, 0, -2, 50), "EPSG:32633")[0])
    assert sorted(shapely.area(read(tmp_path / "a.geojson")[1])) == [240, 480]


def test_the_trained_model_maps_a_mosaic(trained, tmp_path, cli):
    rng = np.random.default_rng(0)
    pixels = np.vstack([np.hstack([draw_plot([], rng)[0] for _ in range(2)]) for _ in range(2)])
    file, words = mosaic(tmp_path / "field.tif", pixels.transpose(2, 0, 1)), ("--to", "geojson", "--window", 256)
    result = cli("-C", trained.path, "predict", file, "--out", tmp_path / "out", *words, "--min-score", 0, "--json")
    _, shapes, columns = read(tmp_path / "out" / "field.geojson")
    assert len(shapes) == sum(result["objects"].values()) > 0 and columns["score"].max() <= 1
    assert shapely.contains(shapely.box(500_000, 5_000_000 - 5.12, 500_005.12, 5_000_000).buffer(1e-4), shapes).all()
