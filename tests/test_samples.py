"""Files from the real tools, and the real data sets, against counts that were made without fieldpick."""

from collections import Counter

import pytest
from helpers import read_back

from fieldpick import Project, convert
from fieldpick.formats.registry import FORMATS, read_labels
from fieldpick.labels.raster import rasterise

ONE_EACH = dict.fromkeys(["rectangle", "triangle", "circle", "ellipse", "line"], 1)
FOUR_PICTURES = {"strawberry": 17, "bird": 2, "crack": 1, **ONE_EACH}
CACAO = ["BLACKPOD", "HEALTHY", "FROSTYPOD", "MIRID"]
SAMPLES = {
    "coco/cvat-export": (4, {"strawberry": 17, "bird": 2, "ellipse": 2, "triangle": 1, "rectangle": 1}),
    "coco/roboflow-cacao/test": (30, dict(zip(CACAO, [35, 8, 3, 3], strict=True))),
    "coco/roboflow-cacao/valid": (71, dict(zip(CACAO, [83, 11, 11, 6], strict=True))),
    "coco/crowd-rle": (3, {"person": 2, "elephant": 1, "sports ball": 1}),
    "coco/weedcoco": (1, {"weed: UNSPECIFIED": 14, "crop: daucus carota": 3}),
    "labelme/primitives": (
        1,
        {"rectangle": 2, **dict.fromkeys(["circle", "polygon", "line", "point", "line_strip", "octagon"], 1)},
    ),
    "labelme/groups/2011_000003.json": (1, {"person": 2, "bottle": 1, "__ignore__": 1}),
    "labelme/groups/2011_000006.json": (1, {"person": 4, "chair": 1, "sofa": 1, "__ignore__": 1}),
    "labelme/grapes": (2, {"black_grape": 2, "green_grape": 2}),
    "labelme/shapes": (1, ONE_EACH),
    "x-anylabeling/examples/demo.json": (
        1,
        {"person": 21, "car": 14, "handbag": 7, "truck": 6, "bicycle": 2, "bus": 1},
    ),
    "x-anylabeling/examples/cat_dog.json": (1, {"cat": 1, "dog": 1}),
    "x-anylabeling/examples/worker.json": (1, {"helmet": 2, "person": 2}),
    "x-anylabeling/examples/apple.json": (1, {}),
    "cvat/shapes": (
        4,
        {"strawberry": 17, "bird": 2, "ellipse": 2, "crack": 1, "triangle": 1, "line": 1, "rectangle": 1},
    ),
    "cvat/masks-rotated": (3, {"CAR": 9, "PEDESTRIAN": 6, "TRAFFIC_SIGN": 6, "ROAD_SURFACE": 3}),
    "cvat/project-subsets": (6, {"label1": 6, "label2": 6}),
    "label-studio/exports/data_obb.json": (3, {"Butterfly": 24, "butterfly": 1}),
    "label-studio/exports/data_polygons.json": (1, {"Airplane": 1}),
    "label-studio/editor/image_magic_wand": (1, {"Cloud": 1, "Cloud Shadow": 1}),
    "label-studio/editor/image_ellipses": (1, {"Planet": 1}),
    "label-studio/editor/image_bbox": (3, {"Moonwalker": 1}),
    "label-studio/editor/image_polygons": (1, {"Hello": 1}),
    "via/v2-export/via_region_data.csv": (4, FOUR_PICTURES),
    "via/v2-export/via_region_data.json": (4, {**FOUR_PICTURES, "strawberry": 34}),
    "via/v2-project": (40, {"object": 40}),
    "supervisely/lemons-bitmap": (2, {"kiwi": 4, "lemon": 2}),
    "supervisely/roads-polygon": (1, {"road": 1}),
    "darwin/v1": (1, {"car": 1}),
    "darwin/v2-complex": (1, {"foo": 1}),
    "darwin/v2": (2, {"box": 1, "test_poly": 2, "bbox": 3}),
    "voc/original": (2, {"dog": 1, "chair": 1, "person": 1, "__ignore__": 1}),
    "voc/cvat-export/Annotations": (4, {"strawberry": 17, "rectangle": 1}),
    "voc/parts": (1, {"cat": 1, "person": 1}),
    "voc/weeds": (2, {"Ryegrass": 2, "Turnip": 2}),
    "png-masks/weeds-colour": (3, {"weed: broadleaf": 1, "weed: grass": 2}),
    "png-masks/labelme-palette": (1, {"person": 2, "bottle": 1, "__ignore__": 1}),
    "yolo/darknet-cvat": (4, {"strawberry": 17, "rectangle": 1}),
    "yolo/labelimg": (4, FOUR_PICTURES),
    "yolo/segment-holes": (1, {"donut": 1}),
    "yolo/roboflow-layout": (3, {"label_0": 2, "label_1": 2}),
}


def counts(records):
    return Counter(one.label for record in records for one in (*record.labels.objects, *record.labels.strokes))


def areas(records):
    every = ((one, record.labels) for record in records for one in record.labels.objects)
    return [(one, int(rasterise(one.parts, labels.width, labels.height).pixels.sum())) for one, labels in every]


@pytest.mark.parametrize("sample", SAMPLES)
def test_counts(shared, sample):
    records = read_back(shared / "formats" / sample)
    assert (len(records), counts(records)) == SAMPLES[sample]


@pytest.mark.parametrize(
    "sample", ["cvat/shapes", "via/v2-export", "labelme/primitives", "voc/original", "yolo/segment-holes"]
)
@pytest.mark.parametrize("to", FORMATS)
def test_any_goes_to_any(shared, tmp_path, sample, to):
    result = convert(shared / "formats" / sample, tmp_path / "out", to, size=(1300, 1000))
    after = Counter(one.label for record in read_back(tmp_path / "out") for one in record.labels.targets)
    assert after.total() and (after == +Counter(result.objects) or any("one owner" in note for note in result.notes))


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("coco/cvat-export", {21_359, 26_287}),
        ("coco/crowd-rle", {938}),
        ("labelme/primitives", {7_275}),
        ("label-studio/editor/image_magic_wand", {381_431, 261_525}),
        ("supervisely/lemons-bitmap", {18_283, 28_704, 46_790, 15_788, 15_932, 30_166}),
        ("darwin/v2/221b-2.json", {2_253}),
        ("voc/original", {78_930, 27_632, 8_714}),
        ("png-masks/weeds-colour", {8_142, 4_164, 879}),
    ],
)
def test_each_masks_pixels(shared, sample, expected):
    assert expected <= {area for _, area in areas(read_back(shared / "formats" / sample))}


@pytest.mark.parametrize(
    ("sample", "label", "masks", "total"),
    [
        ("coco/results/instances_val2014_fakesegm100_results.json", None, 734, 7_766_804),
        ("cvat/masks-rotated", None, 18, 8_774_847),
        ("voc/cvat-export", "ellipse", 2, 47_646),
        ("png-masks/labelme-palette", "person", 2, 32_880),
    ],
)
def test_all_masks_pixels(shared, sample, label, masks, total):
    found = areas(read_back(shared / "formats" / sample))
    found = [area for one, area in found if hasattr(one.parts[0], "counts") and label in (None, one.label)]
    assert (len(found), sum(found)) == (masks, total)


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_coco_results_are_predictions(shared, kind):
    records = read_back(shared / "formats" / "coco" / "results" / f"instances_val2014_fake{kind}100_results.json")
    found = counts(records)
    assert (len(records), found.total(), len(found), found["1"]) == (99, 734, 75, 201)
    assert all(record.predicted for record in records)


@pytest.mark.parametrize("name", ["unit_test_annotation1.csv", "unit_test_annotation2.json"])
def test_via_1(shared, name):
    labels = [record.labels for record in read_back(shared / "formats" / "via" / "v1" / name)]
    assert (len(labels), sum(len(one.strokes) for one in labels), sum(len(one.objects) for one in labels)) == (3, 5, 7)


def test_of_two_annotations_of_a_task_one_counts_and_that_is_said(shared):
    reading = read_labels(shared / "formats" / "label-studio" / "exports" / "data.json")
    assert (
        len(reading.records) == 2 and counts(reading.records).total() == 4 and "several annotations" in reading.notes[0]
    )


@pytest.mark.parametrize(
    ("name", "task", "folders", "objects"),
    [
        ("soy", "instance", {"pool": 786, "test": 170}, None),
        ("strawberry", "instance", {"pool": 1_424, "test": 320}, None),
        ("cwfid", "semantic", {"train": 39, "test": 21}, ["crop", "weed"]),
        ("camvid", "semantic", {"train": 367, "val": 101, "test": 233}, 11),
        ("coffee", "semantic", {"train": 400, "val": 50, "test": 50}, ["leaf", "lesion"]),
        ("pear", "boxes", {"images/train": 165, "images/val": 66}, {"pear": 1_650 + 602}),
        ("people", "boxes", {"images/train": 61, "images/val": 73}, {"person": 254 + 350}),
    ],
)
def test_each_real_set_goes_in_with_one_add_a_split(shared, tmp_path, name, task, folders, objects):
    project = Project.init(tmp_path / "farm", task)
    for folder, count in folders.items():
        result = project.add(shared / "data" / name / folder)
        assert (result.added + result.known, result.labelled, result.left_out) == (count, result.added, [])
    status = project.status()
    assert len(status.splits) == len(folders)
    assert objects in (None, status.objects, list(status.objects), len(status.objects))
