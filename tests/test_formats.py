"""The contract of every format, and the faults that have broken other tools."""

import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import HEIGHT, WIDTH, blobs, encoded, image_labels, labelme, photo, pixels, read_back, shape
from hypothesis import given, settings
from PIL import Image
from pycocotools.coco import COCO

from fieldpick import InputError, convert
from fieldpick.files import write_whole
from fieldpick.formats import Holds, Record
from fieldpick.formats.registry import FORMATS, read_labels
from fieldpick.images.photo import inspect
from fieldpick.labels import Annotation, Box, ImageLabels, Polygon, Stroke, bounds
from fieldpick.labels.raster import Cutout, to_bitmap
from fieldpick.workflows.writing import write_set

TRIANGLE = Polygon((5.5, 5, 30, 6.25, 20, 30))
RING = np.ones((5, 5), bool)
RING[2, 2] = False
DONUT = Annotation("weed", (to_bitmap(Cutout(3, 4, RING)),))


def write(name, folder, labels, **record):
    image = inspect(photo(Path(folder, "in", "plot.1.jpg"), size=(WIDTH, HEIGHT))).image
    classes = sorted({one.label for one in labels.objects} | {"soy"})
    items = [(Record(image.name, labels, **record), image)]
    return write_set(
        lambda file, content: write_whole(Path(folder, "out", file), content), FORMATS[name], items, classes
    ).notes


def round_trip(name, labels, **record):
    with tempfile.TemporaryDirectory() as folder:
        notes = write(name, folder, labels, **record)
        (after,) = read_back(Path(folder, "out"))
    assert (after.labels.width, after.labels.height) == (WIDTH, HEIGHT)
    return after, notes


def on_plot(*objects, **others):
    return ImageLabels(WIDTH, HEIGHT, objects, **others)


@pytest.mark.parametrize(
    "name", [name for name, one in FORMATS.items() if Holds.POLYGONS in one.holds and one.suffix != ".png"]
)
@settings(max_examples=30)
@given(labels=image_labels)
def test_every_mask_comes_back(name, labels):
    holds = FORMATS[name].holds
    labels = on_plot(
        *(one for one in labels.objects if pixels(one).any() and (Holds.IGNORED in holds or not one.ignore))
    )
    after, _ = round_trip(name, labels)
    assert [(one.label, one.ignore) for one in after.labels.objects] == [
        (one.label, one.ignore) for one in labels.objects
    ]
    for before, one in zip(labels.objects, after.labels.objects, strict=True):
        # A mask comes back exactly. A point on the edge of a pixel may round the other way: 2% of 400 pixels.
        slack = 0 if hasattr(before.parts[0], "counts") and len(before.parts) == 1 else 8
        assert (pixels(one) != pixels(before)).sum() <= slack
        assert one.score == before.score or before.score is None


@pytest.mark.parametrize("name", ["png", "png-index", "png-colour"])
@settings(max_examples=20)
@given(labels=image_labels)
def test_png_keeps_each_pixel_that_has_one_owner_and_reports_the_rest(name, labels):
    labels = on_plot(*(replace(one, ignore=False) for one in labels.objects if pixels(one).any()))
    after, notes = round_trip(name, labels)
    if (sum(pixels(one).astype(int) for one in labels.objects) + np.zeros(1) > 1).any():
        assert any("a pixel has one owner" in note for note in notes)
    else:
        content = [
            Counter((one.label, pixels(one).tobytes()) for one in side.objects) for side in (labels, after.labels)
        ]
        assert content[0] == content[1]


@pytest.mark.parametrize("name", FORMATS)
def test_a_box_and_an_empty_image_come_back(name):
    (one,) = round_trip(name, on_plot(Annotation("no", (Box(0, 2, 10, 20),))))[0].labels.objects
    box = bounds(*one.parts)
    assert one.label == "no" and (box.left, box.top, box.right, box.bottom) == pytest.approx((0, 2, 10, 20), abs=1e-3)
    assert round_trip(name, on_plot(), reviewed=True)[0].labels.objects == ()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("what", "labels"),
    [
        (
            Holds.ATTRIBUTES,
            on_plot(Annotation("soy", (TRIANGLE,), attributes={"wilted": True, "plot": 'a, b="007"', "score": "3"})),
        ),
        (Holds.TAGS, on_plot(tags={"rain": True, "site": "north"})),
        (Holds.STROKES, on_plot(strokes=(Stroke("row", (1, 2, 30, 4, 40, 9), True), Stroke("stem", (5, 6), False)))),
        (Holds.SCORES, on_plot(Annotation("soy", (TRIANGLE,), 0.25))),
        (Holds.IGNORED, on_plot(Annotation("soy", (TRIANGLE,), ignore=True))),
    ],
    ids=["attributes", "tags", "strokes", "scores", "ignored"],
)
def test_a_thing_survives_or_its_loss_is_reported(name, what, labels):
    def content(labels):
        return [(one.attributes, one.score, one.ignore) for one in labels.objects], labels.tags, labels.strokes

    after, notes = round_trip(name, labels)
    if what in FORMATS[name].holds:
        assert content(after.labels) == content(labels)
    else:
        assert any("lost" in note or "left out" in note for note in notes)


@pytest.mark.parametrize("name", [name for name, one in FORMATS.items() if one.tool])
def test_every_tool_can_say_that_an_image_is_right(name):
    assert round_trip(name, on_plot(), reviewed=True)[0].reviewed
    assert not round_trip(name, on_plot(), reviewed=False)[0].reviewed


@pytest.mark.parametrize("name", [name for name, one in FORMATS.items() if Holds.POLYGONS in one.holds])
def test_a_5_by_5_mask_with_its_centre_off_keeps_24_pixels(name):
    assert pixels(round_trip(name, on_plot(DONUT))[0].labels.objects[0]).sum() == 24


@pytest.mark.parametrize("name", FORMATS)
def test_splits_and_images_of_one_name_survive_in_a_zip(name, tmp_path):
    for seed, split in enumerate(["train", "valid"]):
        labelme(photo(tmp_path / "in" / split / "a.jpg", seed), shape(split))
    convert(tmp_path / "in", tmp_path / "out.zip", name)
    convert(tmp_path / "out.zip", tmp_path / "back", "labelme")
    found = {
        file.parent.name: read_labels(file).records[0].labels.objects[0].label
        for file in tmp_path.glob("back/*/*.json")
    }
    assert found == {"train": "train", "val": "valid"} and len(list(tmp_path.glob("back/*/*.jpg"))) == 2


@given(labels=image_labels)
def test_pycocotools_reads_our_coco(labels):
    labels = on_plot(*(one for one in labels.objects if pixels(one).any()))
    with tempfile.TemporaryDirectory() as folder:
        write("coco", folder, labels)
        coco = COCO(Path(folder, "out", "annotations.json"))
    for one, entry in zip(labels.objects, coco.dataset["annotations"], strict=True):
        assert coco.cats[entry["category_id"]]["name"] == one.label and entry["category_id"] >= 1
        if entry["segmentation"]:
            assert (coco.annToMask(entry) != pixels(one)).sum() <= 1
            assert entry["area"] == coco.annToMask(entry).sum()


def coco(*annotations):
    return {
        "images": [{"id": "a", "file_name": "plots\\a.jpg", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 0, "name": "weed"}],
        "annotations": [{"id": 1, "image_id": "a", "category_id": 0, **one} for one in annotations],
    }


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


RLE = {"size": [HEIGHT, WIDTH], "counts": encoded(blobs(3))["counts"].decode()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_with_string_ids_backslashes_and_a_real_category_zero(tmp_path, encoding):
    (tmp_path / "a.json").write_text(json.dumps(coco({"segmentation": RLE}), indent=1), encoding, newline="\r\n")
    (record,) = read_labels(tmp_path / "a.json").records
    assert record.image == "plots/a.jpg" and np.array_equal(pixels(record.labels.objects[0]), blobs(3))
    convert(tmp_path / "a.json", tmp_path / "out", "coco")
    written = json.loads((tmp_path / "out" / "annotations.json").read_text())
    assert [(one["id"], one["name"]) for one in written["categories"]] == [(1, "weed")]


def test_a_crowd_from_cvat_is_one_object_and_a_real_one_is_not(tmp_path):
    crowd = {"segmentation": RLE, "iscrowd": 1}
    reading = read_labels(saved(tmp_path / "a.json", coco({**crowd, "attributes": {"occluded": False}})))
    assert len(reading.records[0].labels.targets) == 1 and "CVAT" in reading.notes[0]
    labels = read_labels(saved(tmp_path / "a.json", coco(crowd, {"bbox": [1, 1, 5, 5]}))).records[0].labels
    assert [one.ignore for one in labels.objects] == [True, False]


def test_coco_results_take_their_names_from_the_ground_truth(tmp_path):
    saved(tmp_path / "truth.json", coco())
    file = saved(tmp_path / "found.json", [{"image_id": "a", "category_id": 0, "score": 0.9, "bbox": [1, 1, 5, 5]}])
    (record,) = read_labels(file).records
    assert (record.image, record.labels.objects[0].label, record.predicted) == ("plots/a.jpg", "weed", True)


def voc(name, inside=""):
    box = "<bndbox><xmin>1</xmin><ymin>3</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    return f"<annotation><filename>{name}</filename><object><name>weed</name>{box}{inside}</object></annotation>"


def test_a_dotted_name_pairs_and_voc_counts_from_one_unless_told(project, tmp_path):
    image = photo(tmp_path / "in" / "p" / "a.rgb.jpg")
    file = saved(tmp_path / "in" / "a.rgb.xml", voc("old name.jpg", "<difficult>1</difficult>"))
    project.add(tmp_path / "in")
    assert project.labels()[image].objects == (Annotation("weed", (Box(0, 2, 9, 9),), attributes={"difficult": True}),)
    assert read_labels(file, "voc-from-0").records[0].labels.objects[0].parts == (Box(1, 3, 9, 9),)


def task(image, **value):
    result = {"id": "a", "type": "rectanglelabels", "original_width": 100, "original_height": 40}
    value = {"x": 0, "y": 0, "width": 50, "height": 50, "rectanglelabels": ["weed"], **value}
    return {"data": {"image": image}, "annotations": [{"result": [{**result, "value": value}]}]}


def test_label_studio_percentages_are_of_the_upright_image(project, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = photo(tmp_path / "in" / "leaf.jpg", size=(100, 40), exif=exif)
    saved(tmp_path / "in" / "export.json", [task("/data/upload/1/0a1b2c3d-leaf.jpg")])
    project.add(tmp_path / "in")
    assert project.labels()[image] == ImageLabels(40, 100, (Annotation("weed", (Box(0, 0, 20, 50),)),))


def test_an_upload_that_could_be_two_images_is_reported(project, tmp_path):
    for seed, folder in enumerate("ab"):
        photo(tmp_path / "in" / folder / "leaf.jpg", seed)
    saved(tmp_path / "in" / "export.json", [task("/data/upload/1/0a1b2c3d-leaf.jpg")])
    with pytest.raises(InputError, match=r"could be .*a/leaf\.jpg or .*b/leaf\.jpg"):
        project.add(tmp_path / "in")


def test_label_studio_turns_a_box_about_its_corner_and_knows_a_skip(tmp_path):
    tasks = [task("a.jpg", x=50, rotation=90), {"data": {"image": "b.jpg"}, "annotations": [{"was_cancelled": True}]}]
    turned, skipped = read_labels(saved(tmp_path / "a.json", tasks)).records
    assert bounds(*turned.labels.objects[0].parts) == Box(30, 0, 50, 50) and skipped.skipped


def test_two_prelabels_are_one_label_studio_prediction(tmp_path):
    write(
        "label-studio",
        tmp_path,
        on_plot(*(Annotation("soy", (Box(x, 1, x + 5, 9),), 0.8) for x in (1, 20))),
        reviewed=False,
    )
    (written,) = json.loads((tmp_path / "out" / "tasks.json").read_text())
    (prediction,) = written["predictions"]
    assert len({one["id"] for one in prediction["result"]}) == 2 and "annotations" not in written


def test_a_four_point_rectangle_becomes_labelmes_two_points(tmp_path):
    rectangle = shape(points=((1, 2), (9, 2), (9, 7), (1, 7)), shape_type="rectangle", flags=None)
    convert(labelme(photo(tmp_path / "a.jpg"), rectangle, checked=True), tmp_path / "out", "labelme")
    content = json.loads((tmp_path / "out" / "a.json").read_text())
    assert [(one["points"], one["flags"]) for one in content["shapes"]] == [([[1, 2], [9, 7]], {})]
    assert content["flags"]["reviewed"]


def test_a_rotation_is_a_polygon_in_coco_and_a_reported_box_in_voc(tmp_path):
    file = labelme(
        photo(tmp_path / "in" / "a.jpg"), shape(points=((10, 0), (20, 10), (10, 20), (0, 10)), shape_type="rotation")
    )
    convert(file, tmp_path / "coco", "coco")
    assert read_back(tmp_path / "coco")[0].labels.objects[0].parts == (Polygon((10, 0, 20, 10, 10, 20, 0, 10)),)
    assert "1 outlines became their enclosing boxes." in convert(file, tmp_path / "voc", "voc").notes
    assert read_back(tmp_path / "voc")[0].labels.objects[0].parts == (Box(0, 0, 20, 20),)


def test_yolo_gets_one_kind_of_row_and_the_box_is_reported(tmp_path):
    file = saved(tmp_path / "a.json", coco({"segmentation": [TRIANGLE.xy]}, {"bbox": [1, 1, 5, 5]}))
    assert any("1 objects have only a box" in note for note in convert(file, tmp_path / "out", "yolo").notes)
    assert [len(row.split()) for row in (tmp_path / "out/labels/plots/a.txt").read_text().splitlines()] == [7, 9]


def test_yolo_without_its_image_is_not_given_a_made_up_size(tmp_path):
    file = saved(tmp_path / "in" / "labels" / "a.txt", "0 0.5 0.5 0.5 0.5\n")
    with pytest.raises(InputError, match="--size"):
        convert(file, tmp_path / "out", "coco")
    convert(file, tmp_path / "out", "coco", size=(100, 40))
    assert read_back(tmp_path / "out")[0].labels.objects[0].parts == (Box(25, 10, 75, 30),)
    convert(file, tmp_path / "same", "yolo")
    assert (tmp_path / "same" / "labels" / "a.txt").read_text() == file.read_text()


OUTER, INNER = [[0, 0], [10, 0], [10, 10], [0, 10]], [[2, 2], [4, 2], [4, 4], [2, 4]]


def test_holes_in_supervisely_and_darwin_1(tmp_path):
    size = {"width": WIDTH, "height": HEIGHT}
    rings = [[{"x": x, "y": y} for x, y in ring] for ring in (OUTER, INNER)]
    for content in (
        {"size": size, "objects": [{"classTitle": "a", "points": {"exterior": OUTER, "interior": [INNER]}}]},
        {"image": {**size, "filename": "a.jpg"}, "annotations": [{"name": "a", "complex_polygon": {"path": rings}}]},
    ):
        assert pixels(read_labels(saved(tmp_path / "a.jpg.json", content)).records[0].labels.objects[0]).sum() == 96


def test_via_asks_which_attribute_is_the_class(tmp_path):
    region = {"shape_attributes": {"name": "rect", "x": 1, "y": 1, "width": 5, "height": 5}}
    regions = [{**region, "region_attributes": {"part": "cob", "side": "left"}}]
    file = saved(tmp_path / "a.json", {"a.jpg1": {"filename": "a.jpg", "size": 1, "regions": regions}})
    with pytest.raises(InputError, match="part, side with --class-key"):
        convert(file, tmp_path / "out", "coco")
    assert convert(file, tmp_path / "out", "coco", class_key="part").objects == {"cob": 1}


@pytest.mark.parametrize(
    ("values", "dtype", "table", "expected"),
    [
        ([0, 255], np.uint8, None, {"object": 1}),
        ([0, 255], np.uint8, "weed", {"weed": 1}),
        ([0, 1, 1, 255], np.uint8, "soil\ncrop", {"soil": 1, "crop": 2, "__ignore__": 1}),
        ([0, 300], np.uint16, None, {"300": 1}),
    ],
)
def test_what_a_masks_numbers_mean(tmp_path, values, dtype, table, expected):
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.array([values], dtype)).save(tmp_path / "masks" / "a.png")
    table and saved(tmp_path / "classes.txt", table)
    labels = read_labels(tmp_path / "masks" / "a.png").records[0].labels
    assert labels.class_map and {one.label: pixels(one).sum() for one in labels.objects} == expected


def test_an_unknown_colour_is_named(tmp_path):
    saved(tmp_path / "labelmap.txt", "background:0,0,0::\ncrop:0,255,0::")
    Image.new("RGB", (4, 4), (1, 2, 3)).save(tmp_path / "a_mask.png")
    with pytest.raises(InputError, match="the colour 1,2,3 is not in"):
        read_labels(tmp_path / "a_mask.png")


CVAT = '<annotations><image name="leaf.jpg" width="9" height="9">{}</image></annotations>'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", coco({"category_id": 7, "bbox": [1, 1, 2, 2]}), "annotation 1: there is no category 7"),
        ("a.json", coco({"segmentation": {**RLE, "counts": [0, 5]}}), "annotation 1: its runs add up to 5"),
        ("a.json", coco({"segmentation": [[1, 1, 9, 1, 5, float("nan")]]}), "annotation 1: a coordinate is not"),
        ("a.json", {"shapes": [shape(), shape(label=" ")]}, "shape 2: it has no class name"),
        ("a.json", {"shapes": [shape(shape_type="blob")]}, "shape 1: LabelMe has no shape type 'blob'"),
        ("a.json", {"shapes": [{"label": "weed"}]}, "shape 1: 'points' is missing"),
        ("a.json", '{"shapes": [', "not valid JSON"),
        ("a.xml", "<annotation>", "not valid XML"),
        (
            "a.xml",
            CVAT.format('<mask label="weed" left="0" top="0" width="2" height="2" rle="0, 5"/>'),
            r"image leaf.jpg, object 1 \(weed\): its runs add up to 5",
        ),
        ("labels/a.txt", "0 0.5 0.5 0.1 0.1\n0 120 80 30 30", "line 2: its coordinates must be shares"),
        ("labels/a.txt", "0 0,5 0,5 0,1 0,1", "line 1: a row must be numbers with decimal points"),
    ],
)
def test_a_bad_entry_is_located(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}[,:] {cause}"):
        read_labels(saved(tmp_path / name, content))


def test_keys_that_only_the_tool_knows_go_back_to_it_and_are_reported_elsewhere(tmp_path):
    drawn = shape(description="by the fence", flags={"wilted": True}, kie_linking=[[1, 2]])
    file = labelme(photo(tmp_path / "in" / "a.jpg"), drawn, flags={"rain": True}, plot=7)
    assert not convert(file, tmp_path / "out", "labelme").notes
    after = json.loads((tmp_path / "out" / "a.json").read_text())
    assert (after["flags"], after["plot"]) == ({"rain": True}, 7) and drawn.items() <= after["shapes"][0].items()
    assert sum("key" in note for note in convert(file, tmp_path / "cvat", "cvat").notes) == 2
