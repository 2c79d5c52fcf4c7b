import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import HEIGHT, WIDTH, blobs, encoded, image_labels, pixels, shape
from hypothesis import given
from pycocotools.coco import COCO

from fieldpick import InputError
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS, read_labels


def written(name, labels, folder):
    classes = sorted({one.label for one in labels.objects})
    files = dict(FORMATS[name].write([Record("plot.jpg", labels)], classes, []))
    (file,) = (file for file in files if file.endswith(".json"))
    Path(folder, file).write_text(files[file])
    return Path(folder, file)


@pytest.mark.parametrize("name", FORMATS)
@given(labels=image_labels)
def test_every_format_gives_back_what_it_was_given(name, labels):
    with tempfile.TemporaryDirectory() as folder:
        (record,) = read_labels(written(name, labels, folder)).records
    assert (record.image, record.labels.width, record.labels.height) == ("plot.jpg", WIDTH, HEIGHT)
    assert len(record.labels.objects) == len(labels.objects)
    for before, after in zip(labels.objects, record.labels.objects, strict=True):
        assert (after.label, after.score, after.ignore) == (before.label, before.score, before.ignore)
        assert (pixels(after) != pixels(before)).sum() <= 1


@given(labels=image_labels)
def test_pycocotools_reads_our_coco(labels):
    with tempfile.TemporaryDirectory() as folder:
        coco = COCO(written("coco", labels, folder))
    for one, entry in zip(labels.objects, coco.dataset["annotations"], strict=True):
        assert coco.cats[entry["category_id"]]["name"] == one.label and entry["category_id"] >= 1
        if entry["segmentation"]:
            assert (coco.annToMask(entry) != pixels(one)).sum() <= 1
            assert entry["area"] == coco.annToMask(entry).sum()


@pytest.mark.parametrize(
    ("file", "images", "counts"),
    [
        (
            "coco/cvat-export/annotations/instances_default.json",
            4,
            {"strawberry": 17, "bird": 2, "ellipse": 2, "triangle": 1, "rectangle": 1},
        ),
        (
            "coco/roboflow-cacao/test/_annotations.coco.json",
            30,
            {"BLACKPOD": 35, "HEALTHY": 8, "FROSTYPOD": 3, "MIRID": 3},
        ),
        ("coco/weedcoco/weedcoco.json", 1, {"weed: UNSPECIFIED": 14, "crop: daucus carota": 3}),
        ("labelme/groups/2011_000003.json", 1, {"person": 2, "bottle": 1}),
        ("labelme/groups/2011_000006.json", 1, {"person": 4, "chair": 1, "sofa": 1}),
        ("labelme/shapes/shapes.json", 1, {"rectangle": 1, "triangle": 1, "circle": 1, "ellipse": 1}),
    ],
)
def test_files_from_real_tools(shared, file, images, counts):
    records = read_labels(shared / "formats" / file).records
    assert len(records) == images
    assert Counter(one.label for record in records for one in record.labels.targets) == counts


@pytest.mark.parametrize(
    ("file", "areas"),
    [
        ("coco/cvat-export/annotations/instances_default.json", {21_359, 26_287}),
        ("coco/crowd-rle/instances_with_binary_mask.json", {938}),
        ("labelme/primitives/primitives.json", {7_275}),
    ],
)
def test_real_masks_keep_every_pixel(shared, file, areas):
    labels = [record.labels for record in read_labels(shared / "formats" / file).records]
    assert areas <= {pixels(one, image.width, image.height).sum() for image in labels for one in image.objects}


def coco(**annotation):
    return {
        "images": [{"id": "a", "file_name": "plots\\a.jpg", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 0, "name": "weed"}],
        "annotations": [{"id": 1, "image_id": "a", "category_id": 0, **annotation}],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_with_string_ids_backslashes_and_a_real_category_zero(tmp_path, encoding):
    rle = encoded(blobs(3))
    content = coco(segmentation={**rle, "counts": rle["counts"].decode()})
    (tmp_path / "a.json").write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    (record,) = read_labels(tmp_path / "a.json").records
    assert record.image == "plots/a.jpg" and record.labels.objects[0].label == "weed"
    assert np.array_equal(pixels(record.labels.objects[0]), blobs(3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (coco(category_id=7, bbox=[1, 1, 2, 2]), "annotation 1: there is no category 7"),
        (coco(segmentation={"size": [HEIGHT, WIDTH], "counts": [0, 5]}), "annotation 1: its runs add up to 5"),
        (coco(segmentation=[[1, 1, 9, 1, 5, float("nan")]]), "annotation 1: a coordinate is not a number"),
        ({"shapes": [shape(), shape(label=" ")]}, "shape 2: it has no class name"),
        ({"shapes": [shape(shape_type="blob")]}, "shape 1: LabelMe has no shape type 'blob'"),
        ({"shapes": [{"label": "weed"}]}, "shape 1: 'points' is missing"),
    ],
)
def test_a_bad_entry_is_located(tmp_path, content, cause):
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"bad.json, {cause}"):
        read_labels(tmp_path / "bad.json")


@pytest.mark.parametrize("text", ['{"shapes": [', "", "[" * 100_000])
def test_broken_json_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=r"bad\.json: not valid JSON"):
        read_labels(tmp_path / "bad.json")


def test_labelme_hands_back_what_only_it_understands(tmp_path):
    line = shape("row", ((0, 0), (9, 9)), shape_type="line")
    shapes = [shape(description="by the fence", flags={"wilted": True}), line]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "flags": {"rain": True}, "plot": 7}))
    (record,) = read_labels(tmp_path / "a.json").records
    after = json.loads(written("labelme", record.labels, tmp_path).read_text())
    assert (after["flags"], after["plot"]) == ({"rain": True}, 7) and line.items() <= after["shapes"][1].items()
    assert shapes[0].items() <= after["shapes"][0].items()
