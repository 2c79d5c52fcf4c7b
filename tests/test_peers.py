"""Other tools read what we write, and the reverse: a round trip misses a mistake that both halves share."""

import json
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import encoded, labelme, photo, pixels, read_back, shape
from pycocotools import mask as coco_mask

from fieldpick import Project, convert
from fieldpick.labels import Box, bounds

PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fieldpick/peers/bin/python"
pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="the peers are not installed; run scripts/peers")

# How far a box may be off, and the share of a mask that may differ away from its edge (None: no mask is compared).
# OpenCV and Pillow round an outline's points, and also fill the pixels under it, even along a cut of no width.
PIXELS = 2, 0  # the very same mask; its box may be taken from the pixels
POINTS = 0.01, 0.02  # the very same outline, filled in their way
EDGE = 2, 0.02
BOXES = 0.01, None
WHOLE_BOXES = 0.5, None
THEY_READ = {
    ("supervision", "coco"): PIXELS,
    ("supervision", "yolo"): POINTS,
    ("supervision", "yolo-boxes"): BOXES,
    ("supervision", "voc"): BOXES,
    ("supervision", "x-anylabeling"): POINTS,  # it skips LabelMe's mask shapes, which this dialect does without
    ("datumaro", "coco"): PIXELS,
    ("datumaro", "yolo-boxes"): BOXES,
    ("datumaro", "voc-from-0"): BOXES,
    ("datumaro", "png"): PIXELS,
    ("datumaro", "png-colour"): PIXELS,
    ("datumaro", "cvat"): PIXELS,
    ("datumaro", "labelme-xml"): PIXELS,
    ("darwin", "darwin"): PIXELS,
    ("labelme", "labelme"): EDGE,
}
THEY_WRITE = {
    ("supervision", "coco"): EDGE,
    ("supervision", "yolo"): EDGE,
    ("supervision", "yolo-boxes"): BOXES,
    ("supervision", "voc"): WHOLE_BOXES,
    ("supervision", "labelme"): EDGE,
    ("datumaro", "coco_instances"): PIXELS,
    ("datumaro", "yolo"): BOXES,
    ("datumaro", "yolo_ultralytics"): BOXES,
    ("datumaro", "voc_detection"): BOXES,
    ("datumaro", "voc_segmentation"): PIXELS,
    ("datumaro", "cvat"): PIXELS,
    ("datumaro", "label_me"): PIXELS,
    ("brush", "label-studio"): PIXELS,
}
ROUTES = ("convert", "export")
SIZES = {"row-1": (120, 90), "row.2": (80, 110), "bare": (64, 48), "row-3": (120, 90)}
SPLITS = {"row-1": "train", "row.2": "train", "bare": "train", "row-3": "val"}


def outlined(label, stem, *rings):
    mask = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(list(rings), *SIZES[stem][::-1])))
    corners = np.concatenate(rings).reshape(-1, 2)
    box = [*corners.min(0).tolist(), *corners.max(0).tolist()]
    return {"label": label, "box": box, "mask": mask.astype(bool).tolist(), "rings": list(rings)}


def rosette():
    """With a hole, and unlike itself when flipped or turned."""
    mask = np.zeros(SIZES["row.2"][::-1], bool)
    mask[12:60, 8:50], mask[40:60, 50:71], mask[22:37, 18:30] = True, True, False
    return {"label": "weed", "box": [8, 12, 71, 60], "mask": mask.tolist(), "rings": []}


TRUTH = {
    "row-1": [
        outlined("weed", "row-1", [5.5, 8.25, 50, 4, 44.75, 40, 12, 51.5]),
        outlined("soy", "row-1", [62, 10, 120, 0, 110.5, 60, 80, 45]),
        outlined("soy", "row-1", [10, 60, 40, 60, 40, 86, 10, 80], [60, 66, 100, 70, 95, 88, 60, 88]),
    ],
    "row.2": [rosette(), outlined("sugar beet", "row.2", [0, 70, 60, 75.5, 45, 105, 6, 98])],
    "bare": [],
    "row-3": [outlined("sugar beet", "row-3", [20, 15, 95, 25, 70, 80, 55, 50, 25, 70])],
}
GUESSES = {"weed": 0.875, "soy": 0.5}


def write_truth(folder):
    """As COCO, with no help from fieldpick. Returns the photos by stem."""
    ids = {"weed": 1, "soy": 2, "sugar beet": 3}
    for split in ("train", "val"):
        images, annotations = [], []
        for number, stem in enumerate(TRUTH, 1):
            if SPLITS[stem] == split:
                photo(folder / split / f"{stem}.jpg", number, SIZES[stem])
                images.append({"id": number, "file_name": f"{stem}.jpg", "reviewed": True})
                images[-1] |= zip(("width", "height"), SIZES[stem], strict=True)
                for one in TRUTH[stem]:
                    rle = encoded(one["mask"])
                    segmentation = one["rings"] or {**rle, "counts": rle["counts"].decode()}
                    place = {"id": len(annotations) + 1, "image_id": number, "category_id": ids[one["label"]]}
                    annotations.append({**place, "segmentation": segmentation})
        categories = [{"id": id, "name": name} for name, id in ids.items()]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (folder / split / "labels.json").write_text(json.dumps(content))
    return {stem: str(folder / SPLITS[stem] / f"{stem}.jpg") for stem in TRUTH}


def prelabelled_batch(root):
    """Shapes with scores come in as predictions, so no model is needed."""
    shapes = [shape("weed", score=GUESSES["weed"]), shape("soy", ((35, 10), (60, 40)), shape_type="rectangle")]
    shapes[1]["score"] = GUESSES["soy"]
    for seed in range(3):
        labelme(photo(root / "guessed" / f"p{seed}.jpg", seed), *shapes)
    with Project.init(root / "new", classes=list(GUESSES)) as project:
        project.add(root / "guessed", split="pool")
        return project.pick(3, strategy="random").batch


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("peers")


@pytest.fixture(scope="module")
def peer(root):
    """The result of a job. All run in one process, because the peers are slow to import."""
    photos = write_truth(root / "truth")
    jobs = {key: (f"{key[0]}_writes", root.joinpath(*key), key[1], TRUTH, photos) for key in THEY_WRITE}
    readers = [*THEY_READ, ("brush", "label-studio")]
    with Project.init(root / "farm") as project:
        project.add(root / "truth")
        for format in dict.fromkeys(format for _, format in readers):
            convert(root / "truth", root / "convert" / format, format)
            project.export(root / "export" / format, format)
    for route in ROUTES:
        jobs |= {(name, format, route): (f"{name}_reads", root / route / format, format) for name, format in readers}
    jobs["batch",] = ("labelme_reads", prelabelled_batch(root), "labelme")
    (root / "jobs").write_bytes(pickle.dumps(jobs))
    command = [PYTHON, "-I", Path(__file__).with_name("peers.py"), root / "jobs", root / "results"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    assert not done.returncode, done.stderr
    results = pickle.loads((root / "results").read_bytes())

    def result(*key):
        assert not isinstance(results[key], str), results[key]
        return results[key]

    return result


def edge_of(mask):
    """The pixels on either side of its outline."""
    near = np.lib.stride_tricks.sliding_window_view(np.pad(mask, 1), (3, 3))
    return near.any((2, 3)) & ~near.all((2, 3))


def assert_true_to_life(found, agreement):
    reach, share = agreement
    assert found.keys() == TRUTH.keys()
    for stem in TRUTH:
        got, wanted = (sorted(each[stem], key=lambda one: (one["label"], one["box"][1])) for each in (found, TRUTH))
        assert [one["label"] for one in got] == [one["label"] for one in wanted], stem
        for one, true in zip(got, wanted, strict=True):
            where, mask = f"{true['label']} on {stem}", np.array(true["mask"])
            np.testing.assert_allclose(one["box"], true["box"], atol=reach, err_msg=where)
            if share is not None:
                wrong = (np.array(one["mask"]) != mask) & (~edge_of(mask) if share else True)
                assert np.count_nonzero(wrong) <= share * np.count_nonzero(mask), where


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("name", "format"), THEY_READ)
def test_a_peer_reads_what_we_write(peer, name, format, route):
    assert_true_to_life(peer(name, format, route), THEY_READ[name, format])


@pytest.mark.parametrize(("name", "format"), THEY_WRITE)
def test_we_read_what_a_peer_writes(peer, root, name, format):
    def plain(one, stem):
        box, only_box = bounds(*one.parts), isinstance(one.parts[0], Box)
        mask = None if only_box else pixels(one, *SIZES[stem])
        assert not one.ignore, "one plant was taken for a crowd"
        return {"label": one.label, "box": [box.left, box.top, box.right, box.bottom], "mask": mask}

    peer(name, format)
    records = read_back(root / name / format)
    found = {(stem := Path(one.image).stem): [plain(each, stem) for each in one.labels.objects] for one in records}
    assert len(records) == len(found)
    if format.startswith("voc_"):  # datumaro writes no file for an empty image, which leaves it unlabelled
        found.setdefault("bare", [])
    assert_true_to_life(found, THEY_WRITE[name, format])


@pytest.mark.parametrize("route", ROUTES)
def test_label_studio_decodes_our_brush(peer, route):
    (brush,) = peer("brush", "label-studio", route)["row.2"]
    assert (brush["label"], brush["mask"]) == ("weed", rosette()["mask"])


@pytest.mark.parametrize("route", ROUTES)
def test_labelme_draws_our_mask_shape_to_the_pixel(peer, route):
    (drawn,) = (one for one in peer("labelme", "labelme", route)["row.2"] if one["kinds"] == ["mask"])
    assert drawn["mask"] == rosette()["mask"]


def test_labelme_opens_a_batch_with_its_prelabels_and_a_flag_to_tick(peer):
    files = peer("batch")
    assert len(files) == 3
    for objects in files.values():
        assert {one["label"]: one["score"] for one in objects} == GUESSES
        assert {one["label"]: one["kinds"] for one in objects} == {"weed": ["polygon"], "soy": ["rectangle"]}
        assert objects[0]["file_flags"]["reviewed"] is False
