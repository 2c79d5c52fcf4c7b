import importlib
import json
import shutil

import pytest
from helpers import draw, editing, photo, photos, shape, tick

from fieldpick import InputError, Project
from fieldpick.labels import Annotation, ImageLabels, Polygon
from fieldpick.store import STORE_FILE


@pytest.fixture
def batch(project, tmp_path):
    """Four images out, with no pre-labels."""
    photos(tmp_path / "in", 8)
    project.add(tmp_path / "in", new_classes=["weed", "thistle"])
    return project.pick(4, strategy="random")


@pytest.fixture
def prelabelled(trained, monkeypatch):
    """Three images out, each with one known pre-label."""

    def predictions(space, model, images, *_, **__):
        guess = Annotation("crop", (Polygon((5.1, 5.2, 30.3, 6.4, 20.5, 30.6)),), 0.8)
        return (ImageLabels(image.width, image.height, (guess,)) for image in images)

    importlib.import_module("fieldpick.workflows.guiding")  # now, or what it imports would keep the stand-in for good
    with monkeypatch.context() as patch:
        patch.setattr("fieldpick.workflows.guessing.predictions", predictions)
        return trained.pick(3, split="pool")


def test_a_batch_is_a_folder_that_labelme_opens(batch):
    for one in batch.images:
        content = json.loads(one.file.read_text())
        assert {"version", "flags", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"} <= content.keys()
        assert (batch.batch / content["imagePath"]).read_bytes() == one.path.read_bytes()
    assert (batch.batch / "labels.txt").read_text().split() == ["weed", "thistle"]


def test_only_what_was_changed_or_ticked_is_collected(project, batch):
    drawn, empty, skipped, _ = batch.images
    draw(drawn.file, shape())
    tick(empty.file)
    tick(skipped.file, "skip")
    result = project.collect()
    assert (result.labelled, result.skipped, result.waiting) == (2, 1, 1)
    assert project.status().images == {"unlabelled": 4, "out": 1, "labelled": 2, "skipped": 1}
    assert project.labels()[empty.path].objects == ()
    before = (project.path / STORE_FILE).read_bytes()
    assert project.collect().labelled == 0 and (project.path / STORE_FILE).read_bytes() == before


def test_an_untouched_prelabel_is_no_label_even_if_the_tool_saved_it(trained, prelabelled):
    resaved, moved, ticked = prelabelled.images
    with editing(resaved.file) as content:
        assert content["shapes"][0]["description"] == "certainty 0.80"
        del content["shapes"][0]["score"], content["fieldpick"]
        content["shapes"][0]["points"][0][0] += 1e-9
    with editing(moved.file) as content:
        content["shapes"][0]["points"][0][0] += 1
    tick(ticked.file)
    assert trained.collect().labelled == 2
    labels = trained.labels()
    assert resaved.path not in labels and labels[ticked.path].objects[0].score is None
    assert trained.collect(accept_unchanged=True).labelled == 1


def test_deleting_every_prelabel_labels_the_image_empty(trained, prelabelled):
    draw(prelabelled.images[0].file)
    trained.collect()
    assert trained.labels()[prelabelled.images[0].path].objects == ()


def test_a_batch_comes_back_in_pieces_from_another_folder(project, batch, tmp_path):
    for number, one in enumerate(batch.images[:2]):
        (tmp_path / f"mail{number}").mkdir()
        draw(shutil.copy(one.file, tmp_path / f"mail{number}" / "renamed.JSON"), shape())
        assert project.collect(tmp_path / f"mail{number}").waiting == 3 - number
    assert project.collect(accept_unchanged=True).labelled == 2
    assert project.status().objects["weed"] == 2


def test_a_later_correction_is_taken_and_so_is_its_undoing(project, batch):
    for shapes in ([shape()], [shape("thistle")], [shape()], []):
        draw(batch.images[0].file, *shapes)
        assert project.collect().labelled == 1
        assert [one.label for one in project.labels()[batch.images[0].path].objects] == [one["label"] for one in shapes]


def test_cancelling_keeps_finished_work_and_frees_the_rest(project, batch):
    draw(batch.images[0].file, shape())
    result = project.cancel()
    assert (result.labelled, result.returned, project.status().images["unlabelled"]) == (1, 3, 7)
    assert project.collect(accept_unchanged=True).labelled == 0
    draw(batch.images[1].file, shape())
    assert project.collect().labelled == 1


def test_an_unknown_class_is_neither_dropped_nor_made(project, batch):
    for one, name in zip(batch.images, ["weed", "thisle", "dock"], strict=False):
        draw(one.file, shape(name))
    with pytest.raises(InputError, match=r"(?s)(?=.*--map thisle=thistle)(?=.*--new-class dock)"):
        project.collect()
    assert project.status().objects == {"weed": 1, "thistle": 0}
    assert project.collect(rename={"thisle": "thistle"}, new_classes="dock").labelled == 2
    draw(batch.images[3].file, shape("thisle"))
    project.collect()
    assert project.status().objects == {"weed": 1, "thistle": 2, "dock": 1}


def test_classes_come_from_the_first_batch_if_there_are_none(project, tmp_path):
    project.add(photos(tmp_path / "in", 2))
    draw(project.pick(1, strategy="random").images[0].file, shape("soy"))
    assert "soy" in project.collect().notes[0] and project.classes == ["soy"]


def test_images_of_one_name_keep_their_own_labels(project, tmp_path):
    for seed, name in enumerate(["a/IMG.jpg", "b/img.JPG", "b/img.png"]):
        photo(tmp_path / "in" / name, seed)
    project.add(tmp_path / "in")
    picked = project.pick(3, strategy="random").images
    for count, one in enumerate(picked, 1):
        draw(one.file, *[shape()] * count)
    project.collect()
    assert [len(project.labels()[one.path].objects) for one in picked] == [1, 2, 3]


def test_no_image_is_out_twice(project, batch):
    rest = project.pick(99, strategy="random")
    assert len({one.path for one in batch.images + rest.images}) == 8 and "Only 4" in " ".join(rest.notes)
    with pytest.raises(InputError, match="left to pick"):
        project.pick(1, strategy="random")


def test_an_image_that_a_returned_coco_file_only_lists_keeps_waiting(trained, prelabelled, tmp_path):
    images = [{"id": row, "file_name": f"{one.file.stem}.jpg"} for row, one in enumerate(prelabelled.images)]
    annotations = [{"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9]}]
    content = {"images": images, "categories": [{"id": 1, "name": "crop"}], "annotations": annotations}
    (tmp_path / "back.json").write_text(json.dumps(content))
    result = trained.collect(tmp_path / "back.json")
    assert (result.labelled, result.waiting) == (1, 2)


def test_accepting_unchanged_spares_an_older_batch(project, batch):
    project.pick(2, strategy="random")
    result = project.collect(accept_unchanged=True)
    assert (result.labelled, result.waiting) == (2, 4) and "2 blank images" in result.notes[0]


def test_an_old_skip_does_not_remove_newer_labels(project, batch, tmp_path):
    tick(copy := shutil.copy(batch.images[0].file, tmp_path / "old.json"), "skip")
    draw(batch.images[0].file, shape())
    project.collect()
    assert project.collect(copy).skipped == 0 and project.status().objects["weed"] == 1


def test_a_batch_made_after_the_backup_is_not_lost(project, tmp_path):
    photo(tmp_path / "in" / "a.tif")
    project.add(tmp_path / "in")
    backup = (project.path / STORE_FILE).read_bytes()
    batch = project.pick(1, strategy="random")
    draw(batch.images[0].file, shape())
    project.close()
    (project.path / STORE_FILE).write_bytes(backup)
    restored = Project(project.path)
    assert "not a batch of this store" in restored.collect().notes[0]
    assert restored.pick(1, strategy="random").batch.name == "002"
    assert restored.add(batch.batch).added == 0 and list(restored.labels()) == [tmp_path / "in" / "a.tif"]
