"""Files as people and their tools make them."""

import json
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fieldpick.formats.registry import FORMATS
from fieldpick.labels import Annotation, Box, ImageLabels, Polygon
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap
from fieldpick.progress import SILENT
from fieldpick.workflows.converting import read_set
from fieldpick.workflows.survey import Survey

WIDTH, HEIGHT = 48, 36


def photo(path, seed=0, size=(64, 48), **options):
    """Smooth noise, unlike that of any other seed."""
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(path, **options)
    return path


def photos(folder, count, first=0):
    return [photo(folder / f"p{seed}.jpg", seed) for seed in range(first, first + count)]


def shape(label="weed", points=((5, 5), (30, 6), (20, 30)), **others):
    return {"label": label, "points": [list(point) for point in points], "shape_type": "polygon", **others}


def labelme(image, *shapes, **others):
    with Image.open(image) as picture:
        size = {"imageWidth": picture.width, "imageHeight": picture.height}
    file = image.with_suffix(".json")
    file.write_text(json.dumps({"shapes": shapes, "imagePath": image.name, **size, **others}))
    return file


@contextmanager
def editing(file):
    content = json.loads(file.read_text())
    yield content
    file.write_text(json.dumps(content, indent=2))


def draw(file, *shapes):
    with editing(file) as content:
        content["shapes"] = shapes


def tick(file, flag="reviewed"):
    with editing(file) as content:
        content["flags"][flag] = True


def pixels(one, width=WIDTH, height=HEIGHT):
    return rasterise(one.parts, width, height).within(0, 0, width, height)


def encoded(mask):
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))


def blobs(seed):
    """A mask with holes and several parts."""
    rng = np.random.default_rng(seed)
    return np.kron(rng.random((HEIGHT // 3, WIDTH // 3)) < rng.uniform(0.05, 0.9), np.ones((3, 3), bool))


_x, _y = (
    st.integers(-50, WIDTH * 10 + 50).map(lambda n: n / 10),
    st.integers(-50, HEIGHT * 10 + 50).map(lambda n: n / 10),
)
masks = st.integers(0, 10**6).map(blobs)
polygons = st.lists(st.tuples(_x, _y), min_size=3, max_size=8).map(lambda points: Polygon(sum(points, ())))
boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), _x, _y, st.integers(1, 30), st.integers(1, 30))
bitmaps = masks.map(lambda mask: to_bitmap(Cutout(0, 0, mask)))
parts = st.lists(polygons | boxes | bitmaps, min_size=1, max_size=3).map(tuple)
names = st.sampled_from(["soy", "Grauschimmel ü", "雑草", 'a,"b"', "=1+1"])
annotations = st.builds(Annotation, names, parts, st.none() | st.sampled_from([0.0, 0.25, 1.0]), st.booleans())
image_labels = st.lists(annotations, max_size=4).map(lambda objects: ImageLabels(WIDTH, HEIGHT, tuple(objects)))


def read_back(path, **options):
    """The records under a path, as `convert` reads them."""
    with tempfile.TemporaryDirectory() as scratch:
        survey = Survey([path], Path(scratch), SILENT, **options)
        items, _ = read_set(survey, FORMATS["coco"], (1000, 1000))
    assert not survey.problems
    return [record for record, _ in items]


def cocoeval(project, folder, kind):
    """AP and AP50 on val by pycocotools, from the files that `export` and `predict` write."""
    project.export(folder / "truth")
    project.predict(folder / "truth" / "val", folder / "found", to="coco", min_score=0, passes=0)
    truth, found = COCO(folder / "truth" / "annotations.json"), COCO(folder / "found" / "annotations.json")
    ids = {Path(one["file_name"]).name: id for id, one in truth.imgs.items()}
    results = [{**one, "image_id": ids[found.imgs[one["image_id"]]["file_name"]]} for one in found.anns.values()]
    judge = COCOeval(truth, truth.loadRes(results), kind)
    judge.params.imgIds = [ids[one["file_name"]] for one in found.imgs.values()]
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return 100 * judge.stats[:2]


def train_briefly(project):
    """By steps, since what a training to the clock learns depends on how busy the machine is."""
    from fieldpick.workflows.training import Course, train

    return train(project._space, Course(steps=70), time.monotonic())
