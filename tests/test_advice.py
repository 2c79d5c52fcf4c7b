"""The forecast, more like this, and the audit."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import draw, editing, labelme, photos, shape, tick
from PIL import Image

from fieldpick import InputError, Project
from fieldpick.labels import Annotation, Box, ImageLabels, Polygon
from fieldpick.labels.raster import rasterise, to_bitmap
from fieldpick.store import Store
from fieldpick.workflows.suspecting import Doubt

RED, BLUE = (220, 30, 30), (30, 30, 220)


def with_rounds(project, curve, measured=True, interval=(58, 62)):
    store = Store(project.path)
    store.labels.add_class("weed")
    for id, (images, score) in enumerate(curve.items(), 1):
        store.rounds.add(id, "field", "", images, images, 1)
        scores = {"ap": score, "ap50": score, "interval": interval, "per_class": {"weed": {"measured": measured}}}
        store.rounds.set_score(id, "val", store.labels.signature("val"), scores)
    return project.status().forecast


FLAT = {100: 59, 200: 60, 400: 60.3, 800: 60.2}


@pytest.mark.parametrize(
    ("curve", "options", "stop", "words"),
    [
        (FLAT, {}, True, "can stop"),
        (FLAT, {"measured": False}, False, "too little of weed"),
        (FLAT, {"interval": None}, False, "too early"),
        ({5000: 60}, {}, False, "too early"),
        ({500: 28, 1000: 34, 2000: 40}, {}, False, "likely to help"),
        ({40: 1, 80: 1, 160: 1}, {}, False, "too little for a forecast"),
        ({20: 10, 40: 20, 80: 30}, {}, False, "likely to help"),
    ],
)
def test_status_says_when_to_stop(project, cli, curve, options, stop, words):
    assert project.status().forecast is None
    forecast = with_rounds(project, curve, **options)
    assert forecast.stop == stop and words in forecast.advice and words in cli("-C", project.path, "status")
    assert [gain.labels for gain in forecast.gains] == ([50, 200] if max(curve.values()) >= 10 else [])
    assert all(gain.range[0] < gain.points < gain.range[1] for gain in forecast.gains)


def test_a_class_added_since_the_last_score_is_unmeasured(project):
    assert with_rounds(project, FLAT).stop
    project.edit_classes(new_classes="dock")
    assert not project.status().forecast.stop


def test_the_report_forecasts(trained):
    page, forecast = trained.report().read_text(), trained.status().forecast
    assert forecast.advice in page and page.count("labels should add about") == len(forecast.gains)


def dotted(path, *colours):
    """Noise with a square of each colour. Returns their boxes."""
    rng = np.random.default_rng(list(path.name.encode()))
    pixels = rng.integers(90, 130, (160, 160, 3), np.uint8)
    corners = rng.permutation([(0, 0), (0, 80), (80, 0), (80, 80)])[: len(colours)] + rng.integers(
        5, 35, (len(colours), 2)
    )
    for (x, y), colour in zip(corners, colours, strict=True):
        pixels[y : y + 40, x : x + 40] = colour
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)
    return [(x, y, x + 40, y + 40) for x, y in corners.tolist()]


def test_like_finds_the_images_that_hold_the_thing_pointed_at(project, cli, tmp_path):
    for row in range(30):
        dotted(tmp_path / "pool" / f"{row}.png", RED, *[BLUE] * (row < 4))
    project.add(tmp_path / "pool", split="pool")
    project.add(photos(tmp_path / "val", 1), split="val")
    example = tmp_path / "seen" / "a@b.png"
    _, (left, top, right, bottom) = dotted(example, RED, BLUE)
    (tmp_path / "crops").mkdir()
    Image.open(example).crop((left, top, right, bottom)).save(tmp_path / "crops" / "blue.png")
    for like in (f"{example}@{left + 20},{top + 20}", f"{example}@{left},{top},{right},{bottom}", tmp_path / "crops"):
        picked = cli("-C", project.path, "pick", 4, "--like", like, "--json")["images"]
        assert {Path(one["path"]).stem for one in picked} == set("0123") and "like" in picked[0]["reason"]
        project.cancel()
    assert project.pick(1, like="3.png").images
    for like, message in ((f"{example}@500,3", "160 x 160"), (f"{example}@1,2,3", "IMAGE@X,Y"), ("gone.png", "gone")):
        with pytest.raises(InputError, match=message):
            project.pick(2, like=like)
    with pytest.raises(InputError, match="val image"):
        project.pick(2, like=tmp_path / "val")
    with pytest.raises(InputError, match="by itself"):
        project.pick(2, like=example, strategy="random")


@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_an_audit_puts_a_wrong_class_and_a_missing_object_first(tmp_path, tiny_encoder, cli, task, monkeypatch):
    monkeypatch.setattr("fieldpick.workflows.suspecting._STEPS", {"lite": 500, "field": 110})  # squares are easy
    for row in range(30):
        image = tmp_path / "set" / f"{row}.png"
        names = {0: ("red", "red"), 1: ("red",)}.get(row, ("red", "blue"))
        boxes = dotted(image, RED, BLUE)
        outlines = (((x, y), (right, y), (right, bottom), (x, bottom)) for x, y, right, bottom in boxes)
        labelme(image, *map(shape, names, outlines, strict=False))
    project = Project.init(tmp_path / "farm", task, encoder=tiny_encoder)
    project.add(tmp_path / "set", split="pool")
    result = cli("-C", project.path, "audit", 2, "--json")
    reasons = {Path(one["path"]).stem: one["reason"] for one in result["images"]}
    assert reasons.keys() == {"0", "1"} and "looks like blue" in reasons["0"] and "blue" in reasons["1"]
    assert Path(result["page"]).read_text().count("<img") == 2 and project.status().splits.keys() == {"pool"}


@pytest.fixture
def audited(project, tmp_path, monkeypatch):
    """Nine images, each with shapes that no tool holds as they are."""
    monkeypatch.setattr(
        "fieldpick.workflows.auditing.doubts", lambda _, labels, seed: dict.fromkeys(labels, Doubt(0.5, "odd", None))
    )
    project.add(photos(tmp_path / "set", 9), split="pool")
    project.add(photos(tmp_path / "val", 1, 50), split="val")
    project.edit_classes(new_classes=["weed", "soy"])
    two_parts = Polygon((2.25, 2, 12, 2, 12, 12.5)), Polygon((20, 2, 30, 2, 30, 12))
    objects = (
        Annotation("weed", two_parts, attributes={"stage": "early"}),
        Annotation("weed", (Box(35.5, 20, 60, 40),)),
        Annotation("soy", (Box(2, 30, 20, 45),), ignore=True),
    )
    store = Store(project.path)
    for entry in store.images.all(split="pool"):
        store.labels.save(entry.id, ImageLabels(64, 48, objects), "test")
    return project


@pytest.mark.parametrize("tool", ["labelme", "cvat", "yolo", "yolo-boxes", "voc", "via", "coco"])
def test_audited_labels_count_meanwhile_and_survive_any_tool(audited, tool):
    before = audited.labels()
    batch = audited.audit(3, to=tool)
    assert audited.labels() == before and audited.status().batches == {str(batch.batch): 3}
    assert audited.collect().waiting == 3
    assert audited.collect(accept_unchanged=True).waiting == 0 and audited.labels() == before
    assert not {one.path for one in batch.images} & {one.path for one in audited.audit(9).images}
    audited.cancel()
    assert audited.labels() == before and len(audited.audit(9).images) == 6


def test_a_correction_in_an_audit_changes_only_what_was_corrected(audited):
    before = audited.labels()
    first, second, third = audited.audit(3).images
    tick(first.file)
    with editing(second.file) as content:
        next(one for one in content["shapes"] if one["shape_type"] == "rectangle")["label"] = "soy"
    draw(third.file, *json.loads(third.file.read_text())["shapes"], shape("soy"))
    assert (audited.collect().labelled, audited.collect().labelled, audited.status().batches) == (2, 0, {})
    after = audited.labels()
    assert after[first.path] == before[first.path] and len(after[third.path].objects) == 4
    assert [one.label for one in after[second.path].targets] == ["weed", "soy"]
    assert after[second.path].objects[0].parts == before[second.path].objects[0].parts
    audited.undo()
    assert audited.labels() == before


def test_a_correction_in_a_lossy_format_keeps_the_other_outlines(audited):
    before = audited.labels()
    (one,) = audited.audit(1, to="yolo-boxes").images
    one.file.write_text(one.file.read_text().splitlines()[0] + "\n")
    audited.collect()
    assert audited.labels()[one.path].objects == before[one.path].objects[::2]


def rewrite(project, path, *objects, **others):
    store = Store(project.path)
    (entry,) = (entry for entry in store.images.all() if entry.image.path == path)
    store.labels.save(entry.id, ImageLabels(64, 48, objects, **others), "elsewhere")


def test_an_audit_can_go_back_to_an_older_version_and_keeps_what_was_added_meanwhile(audited):
    path = next(iter(audited.labels()))
    right = audited.labels()[path].objects
    rewrite(audited, path, right[0], replace(right[1], label="soy"), right[2])
    one = next(one for one in audited.audit(9, to="yolo-boxes").images if one.path == path)
    first, second = one.file.read_text().splitlines()
    for lines, expected in (([second], 1), ([first, first[0] + second[1:]], 2)):
        one.file.write_text("\n".join(lines))
        assert audited.collect().labelled == 1 and len(audited.labels()[path].targets) == expected
    assert audited.labels()[path].objects == right
    rewrite(audited, path, *right, added := Annotation("soy", (Box(40, 1, 60, 10),)))
    one.file.write_text(first)
    audited.collect()
    assert audited.labels()[path].targets == (right[0], added)


def test_a_class_map_keeps_its_pixels_through_a_tool_for_boxes(audited):
    path = next(iter(audited.labels()))
    mask = to_bitmap(rasterise([Polygon((5, 5, 40, 5, 5, 40))], 64, 48))
    rewrite(audited, path, Annotation("weed", (mask,)), class_map=True)
    one = next(one for one in audited.audit(9, to="voc").images if one.path == path)
    one.file.write_text(one.file.read_text().replace(">weed<", ">soy<"))
    audited.collect()
    assert audited.labels()[path].objects == (Annotation("soy", (mask,)),)


def test_a_skip_in_an_audit_sets_the_image_aside(audited):
    tick(audited.audit(1).images[0].file, "skip")
    result = audited.collect()
    assert (result.skipped, result.waiting, len(audited.labels())) == (1, 0, 8)


def test_an_audit_needs_labels_to_compare(project, tmp_path):
    project.add(photos(tmp_path / "set", 3))
    with pytest.raises(InputError, match="Label more first"):
        project.audit()
