"""The Python API under the labelling page."""

import shutil
import sqlite3
import time
import zipfile
from contextlib import chdir
from dataclasses import replace

import pytest
from helpers import labelme, photos, shape

from bench.running import configure
from fieldpick import InputError, Project
from fieldpick.desk import Desk, Prompt
from fieldpick.desk.settling import project_for
from fieldpick.errors import StaleError
from fieldpick.labels import Annotation, Box, Polygon, bounds
from fieldpick.labels.depth import deepest
from fieldpick.labels.raster import rasterise
from fieldpick.store import database

WEED = Annotation("weed", (Polygon((5, 5, 30, 6, 20, 30)),))
CROP = Annotation("crop", (Box(30, 10, 60, 40),))


@pytest.fixture
def desk(project, tmp_path):
    project.add(photos(tmp_path / "photos", 8))
    with Desk(project) as opened:
        opened.set_up(["crop", "weed"])
        yield opened


def draw(desk, labeller="me"):
    return desk.next(labeller, or_random=True)[0]


def test_accepted_empty_and_skipped_are_three_things(desk, project):
    assert desk.next() == []
    for objects in ([replace(WEED, score=0.7)], []):
        sheet = draw(desk)
        desk.accept(sheet.id, sheet.revision, objects, seconds=2)
    desk.skip(draw(desk).id, draw(desk).revision)
    assert sorted((one.objects for one in project.labels().values()), key=len) == [(), (WEED,)]
    status = project.status()
    assert (status.images["labelled"], status.images["skipped"], status.next) == (2, 1, "fieldpick label")
    assert (desk.overview().worked_on, desk.overview().seconds) == (3, 4)
    assert project.collect().notes == [] and project.cancel().returned == status.images["out"]


def test_undo_takes_back_one_answer_and_never_the_add_beneath_it(desk, project):
    sheet = draw(desk)
    desk.accept(sheet.id, sheet.revision, [WEED])
    assert project.undo().command == f"label {sheet.name}" and project.labels() == {}
    assert (desk.open(sheet.id).state, desk.open(sheet.id).labels.objects) == ("out", (WEED,))


def test_undo_takes_back_a_grid_change_to_a_draft_and_leaves_later_splits(desk, project):
    first, second = desk.next(or_random=True)
    desk.accept(first.id, first.revision, [WEED])
    desk.save(second.id, second.revision, [WEED, CROP])
    desk.review([desk.grid("crop").tiles[0].key], "weed")
    assert project.undo().images == 1 and len(project.labels()) == 1
    assert desk.open(second.id).labels.objects == (WEED, CROP) and not desk.grid("weed").tiles[-1].confirmed
    desk._store._database.run("UPDATE images SET split = 'val', split_by = 'fieldpick'")
    project.undo()
    assert (desk.open(first.id).state, desk.open(first.id).split) == ("out", "val")


def test_labels_that_come_later_take_the_place_of_a_draft(desk, project, tmp_path):
    sheet = draw(desk)
    revision = desk.save(sheet.id, sheet.revision, [CROP])
    project.cancel()
    labelme(image := next((tmp_path / "photos").rglob(sheet.name)), shape("weed"))
    project.add(image.parent)
    assert [one.label for one in desk.open(sheet.id).labels.objects] == ["weed"]
    with pytest.raises(StaleError):
        desk.accept(sheet.id, revision, [CROP])


def test_an_image_on_a_screen_is_held_again_after_a_restart(desk):
    sheet = draw(desk, "ann")
    desk.save(sheet.id, sheet.revision, [WEED], "ann")
    desk.leave("ann")
    desk.activity("ann", sheet.id)
    assert sheet.id not in {one.id for one in desk.next("bob")}


def test_two_people_get_different_images_until_one_leaves(desk):
    ann, bob = ({sheet.id for sheet in desk.next(name, or_random=True)} for name in ("ann", "bob"))
    assert len(ann) == len(bob) == 2 and not ann & bob
    first = draw(desk, "ann")
    desk.save(first.id, first.revision, [WEED], "ann")
    assert first.id not in {sheet.id for sheet in desk.next("bob")}
    desk.leave("ann")
    assert first.id in {sheet.id for sheet in desk.next("bob")}


def test_a_stale_save_is_refused_and_a_repeated_one_is_not(desk, project):
    sheet = draw(desk)
    revision = desk.save(sheet.id, sheet.revision, [WEED], "ann")
    assert desk.save(sheet.id, sheet.revision, [WEED], "ann") == revision
    for stale in (desk.save, desk.accept):
        with pytest.raises(StaleError):
            stale(sheet.id, sheet.revision, [CROP])
    with pytest.raises(StaleError):
        desk.skip(sheet.id, sheet.revision)
    for _ in range(2):
        desk.accept(sheet.id, revision, [WEED])
    with pytest.raises(StaleError):
        desk.accept(sheet.id, revision, [])
    assert [one.objects for one in project.labels().values()] == [(WEED,)]


def test_a_draft_is_no_label_and_outlives_the_desk_a_cancel_and_a_rename(project, tmp_path):
    project.add(photos(tmp_path / "photos", 8))
    with Desk(project) as desk:
        desk.set_up(["weed"])
        with pytest.raises(InputError, match="being labelled already"):
            Desk(project)
        sheet = desk.next(or_random=True)[1]
        desk.save(sheet.id, sheet.revision, [WEED])
    project.cancel()
    project.edit_classes(rename={"weed": "thistle"})
    with Desk(project) as desk:
        (again,) = desk.next("someone else")
    assert (again.id, again.labels.objects) == (sheet.id, (replace(WEED, label="thistle"),)) and project.labels() == {}


def test_an_unknown_class_is_refused(desk):
    with pytest.raises(InputError, match="no class 'wed'"):
        desk.accept(draw(desk).id, draw(desk).revision, [replace(WEED, label="wed")])


def test_the_grid_changes_many_objects_or_none(desk, project):
    for _ in range(3):
        desk.accept(draw(desk).id, draw(desk).revision, [WEED, CROP])
    keys = [tile.key for tile in desk.grid("weed").tiles]
    with pytest.raises(StaleError):
        desk.review([*keys, "1-gone"], "crop")
    assert project.status().objects == {"crop": 3, "weed": 3}
    desk.review(keys[:2], "crop")
    assert project.status().objects == {"crop": 5, "weed": 1} and len(desk.grid("crop", unconfirmed=True).tiles) == 3
    with pytest.raises(StaleError):
        desk.review(keys[:1])
    desk.review([tile.key for tile in desk.grid().tiles if tile.object.parts == WEED.parts], delete=True)
    assert project.status().objects == {"crop": 3, "weed": 0}
    project.undo()
    assert project.status().objects == {"crop": 5, "weed": 1}


def awaited(ask):
    while (found := ask()).pending:
        time.sleep(0.1)
    return found.tiles


def test_the_second_process_picks_compares_audits_and_writes(trained):
    trained.add(photos(trained.path / "more", 4), split="val")
    with Desk(trained) as desk:
        assert desk.pick(8).result() == 8
        sheets = [desk.open(id) for id in desk._store.batches.queue()]
        assert {one.split for one in sheets} == {"pool", "val"} and any(one.hints for one in sheets)
        assert all(one.reason for one in sheets) and not any(one.hints for one in sheets if one.split == "val")

        example = desk.grid().tiles[5]
        alike = awaited(lambda: desk.grid(like=example.key))
        assert alike[0].key == example.key and len(alike) == len(desk.grid().tiles)
        first, *others = awaited(desk.suspects)
        desk.review([first.key])
        assert first.reason and [one.key for one in desk.suspects().tiles] == [one.key for one in others]

        with zipfile.ZipFile(desk.download("predictions", "labelme").result().path) as predictions:
            assert sum(name.endswith(".json") for name in predictions.namelist()) == 74
        running = desk.train()
        while desk.activity().doing is None:
            time.sleep(0.05)
        desk.interrupt()
        with pytest.raises(InputError, match="stopped"):
            running.result()


def test_a_folder_becomes_a_project_beside_it_once(tmp_path):
    photos(tmp_path / "photos", 3)
    with chdir(tmp_path / "photos"):
        project, added = project_for(".")
    assert (project.path, added.added) == (tmp_path / "photos-fieldpick", 3)
    with Desk(project) as desk:
        assert desk.activity().unasked
        desk.set_up(["ear"], "boxes")
        assert not desk.activity().unasked
    again, added = project_for(tmp_path / "photos")
    assert (again.status().task, again.classes, added.known) == ("boxes", ["ear"], 3)
    assert project_for(project.path)[0].path == project.path
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError):
        project_for(tmp_path / "empty")
    assert not (tmp_path / "empty-fieldpick").exists()
    with pytest.raises(InputError, match="its task is boxes"):
        project_for(project.path, task="semantic")


def test_a_project_of_the_first_format_opens_whole(tmp_path, field, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", database.MIGRATIONS[:1])
    with Project.init(tmp_path / "old") as old:
        old.add(field)
        labels = old.labels()
    monkeypatch.undo()
    assert sqlite3.connect(old.path / "project.sqlite").execute("PRAGMA user_version").fetchone() == (1,)
    with Project(old.path) as new, Desk(new) as desk:
        assert new.labels() == labels and desk.open(1).labels in labels.values()


def test_without_sam_a_click_says_why(project, tmp_path, tiny_encoder):
    project.add(photos(tmp_path / "photos", 1))
    configure(project.path, sam=str(shutil.copytree(tiny_encoder, tmp_path / "other")))
    with Desk(project) as desk, pytest.raises(InputError, match="not usable as SAM"):
        desk.set_up(["weed"])
        desk.click(1, [], Prompt([(5, 5)]))


def test_sam_outlines_real_lesions_and_takes_corrections(project, shared, sam):
    image = sorted((shared / "data/strawberry/pool").rglob("*.jpg"))[::400]
    project.add(image)
    with Desk(project) as desk:
        fits = []
        for sheet in map(desk.open, range(1, len(image) + 1)):
            tools, true = desk.editor(sheet.id, ()), sheet.labels.objects[0]
            guess = Annotation(true.label, (bounds(*true.parts),), 0.5)
            change = desk.click(sheet.id, [guess], Prompt(box=bounds(*true.parts).edges))
            assert change.removed == [0]
            fits.append(tools.mask(change.added[0]).iou(tools.mask(true)))
        assert sorted(fits)[len(fits) // 2] > 0.7

        before = tools.mask(change.added[0])
        half = before._replace(pixels=before.pixels[:, : before.pixels.shape[1] // 3])
        (less,) = desk.click(sheet.id, change.added, Prompt(outside=[deepest(half)[1]], row=0)).added
        assert rasterise(less.parts, sheet.labels.width, sheet.labels.height).pixels.sum() < before.pixels.sum()
