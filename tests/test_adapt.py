"""`adapt` and `restore`."""

import cv2
import numpy as np
import pytest
from helpers import labelme, photo, shape
from PIL import Image, ImageDraw

from fieldpick import InputError, Project
from fieldpick.demo.field import draw_field
from fieldpick.models.outside import ssd
from fieldpick.results import Figures, Standing
from fieldpick.workflows.adapting.judging import verdict


def scenes(folder, first, count, person, post, label=True):
    """People are red and posts are orange, and the detector takes both for people."""
    for seed in range(first, first + count):
        picture = Image.open(file := photo(folder / f"{seed}.png", seed, (96, 96))).point(lambda value: value // 2)
        boxes = [(8 + seed % 9, 20, 28 + seed % 9, 70)] * person
        for box, colour in [*((box, "red") for box in boxes), *[((60, 20, 80, 70), "orange")] * post]:
            ImageDraw.Draw(picture).rectangle(box, colour)
        picture.save(file)
        if label and boxes:
            labelme(file, *(shape("person", np.reshape(box, (2, 2)).tolist(), shape_type="rectangle") for box in boxes))
    return folder


class Bright:
    classes, looks = ("person",), 0

    def predict(self, pixels):
        Bright.looks += 1
        boxes = cv2.connectedComponentsWithStats((pixels[..., 0] > 200).astype(np.uint8))[2][1:, :4]
        scores = [0.6 + 0.3 * (pixels[y, x, 1] < 100) * (x % 2) + x / 1000 for x, y, *_ in boxes]
        return {
            "boxes": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
            "labels": [0] * len(boxes),
            "scores": scores,
        }


@pytest.fixture
def street(tmp_path, tiny_encoder, monkeypatch):
    """A project with labels of the old field, in which `ssd` is `Bright`."""
    monkeypatch.setattr(ssd.Ssd, "__init__", lambda self, *_: setattr(self, "classes", Bright.classes))
    monkeypatch.setattr(ssd.Ssd, "predict", Bright.predict)
    with Project.init(tmp_path / "farm", "boxes", encoder=tiny_encoder) as project:
        project.add(scenes(tmp_path / "old", 0, 12, True, False), split="pool")
        project.add(scenes(tmp_path / "val", 20, 20, True, False), split="val")
        scenes(tmp_path / "empty", 100, 20, False, True)
        yield project


def test_negatives_alone_take_a_detectors_false_alarms_and_keep_its_objects(street, tmp_path, cli):
    result = cli("-C", street.path, "adapt", "--negatives", tmp_path / "empty", "--model", "ssd", "--json")
    before, after = result["before"], result["after"]
    assert result["adopted"] and len(result["suspects"]) == 20 and result["shift"]["strangest"]
    assert (before["false_alarms_at_equal_recall"], after["false_alarms_at_equal_recall"]) == (1, 0)
    assert after["source"]["ap"] == pytest.approx(before["source"]["ap"], abs=0.5) and after["source"]["recall"] > 80
    assert street.predict(scenes(tmp_path / "both", 200, 5, True, True), tmp_path / "out", passes=0).objects[
        "person"
    ] in (4, 5)

    looks = Bright.looks
    assert "Old field" in cli("-C", street.path, "adapt", "--negatives", tmp_path / "empty")
    assert street.train().model == "adapted" and Bright.looks == looks
    assert street.evaluate().ap == pytest.approx(after["source"]["ap"], abs=0.5) and street.report().exists()
    street.add(tmp_path / "both", labels=False, split="pool")
    assert all(one.prelabels for one in street.next(2).images)


def test_a_negative_with_a_real_object_is_shown_and_not_learnt(street, tmp_path):
    scenes(tmp_path / "empty", 302, 1, True, False, label=False)
    result = street.adapt(negatives=tmp_path / "empty", model="ssd")
    assert result.suspects[0].name == "302.png" and tmp_path / "empty/302.png" not in street.labels()
    assert "not learnt from" in result.page.read_text()
    street.adapt(negatives=tmp_path / "empty", all_empty=True)
    assert street.labels()[tmp_path / "empty/302.png"].objects == ()


def test_another_model_does_not_replace_a_better_one_of_the_projects(street, tmp_path, monkeypatch):
    street.adapt(negatives=tmp_path / "empty", model="ssd")
    monkeypatch.setattr(ssd.Ssd, "predict", lambda self, pixels: Bright.predict(self, np.roll(pixels, 7, 0)))
    result = street.adapt(negatives=tmp_path / "empty", model="ssdlite")
    assert not result.adopted and "own model does better" in result.verdict and len(street.models()) == 1


def test_twins_of_held_out_images_are_not_learnt_and_labels_among_negatives_count(street, tmp_path):
    scenes(tmp_path / "with", 100, 20, True, True)
    scenes(tmp_path / "empty", 700, 1, True, True)
    for file in (tmp_path / "with").glob("*.png"):
        Image.open(file).save(tmp_path / "empty" / file.name, compress_level=1)
    street.adapt(positives=tmp_path / "with", negatives=tmp_path / "empty", model=Bright())
    sides = {(one.image.name, one.split) for one in street._space.store.images.all() if one.id > 32}
    held = [name for name, split in sides if split == "val"]
    assert (
        held and not sides & {(name, "pool") for name in held} and street.labels()[tmp_path / "empty/700.png"].objects
    )


def test_a_threshold_for_a_recall_becomes_the_models_own(street, tmp_path):
    with pytest.raises(InputError, match="cannot be shown on 20"):
        street.adapt(recall=0.99, model="ssd")
    result = street.adapt(recall=0.3, model="ssd")
    assert result.threshold > 0.9 and 30 <= result.after.source.recall < 60
    assert (
        street.predict(tmp_path / "val", tmp_path / "a", passes=0).objects["person"] == result.after.source.recall / 5
    )
    assert street.predict(tmp_path / "val", tmp_path / "b", passes=0, min_score=0.4).objects["person"] == 20


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_a_model_that_cannot_be_trained_gets_a_balanced_set(street, tmp_path, format):
    result = street.adapt(positives=scenes(tmp_path / "new", 400, 3, True, True), model=Bright(), format=format)
    names = [file.stem for file in result.exported.rglob("*.png") if "train" in file.parts]
    assert not result.adopted and len(names) == 24 and sum(name.startswith("40") for name in names) == 12
    again = Project.init(tmp_path / "again", "boxes")
    assert again.add(result.exported).labelled and again.status().objects == {"person": 35}


def test_it_picks_among_the_new_images_and_holds_some_out(street, tmp_path):
    street.add(scenes(tmp_path / "more", 500, 10, True, False, label=False), split="pool")
    result = street.adapt(scenes(tmp_path / "new", 600, 30, True, True, label=False), model="ssd", pick=8)
    assert {one.path.parent.name for one in result.batch.images} == {"new"} and not result.adopted
    assert sorted((one.split, one.prelabels) for one in result.batch.images) == [("pool", 2)] * 6 + [("val", 0)] * 2
    with pytest.raises(InputError, match="no labelled object"):
        street.adapt(positives=tmp_path / "new")


def test_a_worse_model_stays_out_of_use_until_it_is_restored(trained, tmp_path, cli, monkeypatch):
    from fieldpick.workflows.adapting import adapting

    monkeypatch.setattr(adapting, "_RATE_ON_NEGATIVES", 30)
    for seed in range(12):
        photo(tmp_path / f"empty/{seed}.jpg", seed, (256, 256))
    result = trained.adapt(negatives=tmp_path / "empty", replay=False, minutes=0.08)
    score = trained.evaluate().ap
    assert not result.adopted and "lower" in result.verdict and len(trained.models()) == 1
    assert trained.restore(result.path).number == 2 and trained.evaluate().ap != score
    assert [one["number"] for one in cli("-C", trained.path, "restore", 1, "--json")["models"]] == [1, 2, 3]
    assert trained.evaluate().ap == score and "in use" in cli("-C", trained.path, "restore")
    assert "neither" in cli("-C", trained.path, "restore", 9, code=2)


def test_the_projects_model_learns_from_both_fields_and_is_judged_on_unseen_images(trained, tmp_path):
    from fieldpick.workflows.opening import open_model

    draw_field(tmp_path / "new", 15, 0.3, seed=7)
    old = open_model(trained._space).stored.seen
    result = trained.adapt(positives=tmp_path / "new", minutes=0.03, force=True)
    learnt = set(open_model(trained._space).stored.notes["learnt"])
    assert result.adopted and old < learnt and len(learnt - old) + result.after.all.images == 15
    assert result.before.with_objects.objects == result.after.with_objects.objects > 0


@pytest.mark.parametrize(
    ("new", "alarms", "old", "taken"),
    [
        (45, 9, 46, True),
        (45, 1, 40, False),
        (39, 0, 60, False),
        (None, 1, 48.5, True),
        (None, 1, 47, False),
        (None, 3, 55, False),
    ],
)
def test_the_verdict(new, alarms, old, taken):
    def standing(new, alarms, old):
        return Standing(None, Figures(9, 9, new, *[None] * 3, 0), Figures(9, 9, old, *[None] * 3, 0), alarms)

    assert verdict(standing(new and 40, 2, 50), standing(new, alarms, old), "AP")[0] == taken
