"""A batch goes out to each labelling tool, and comes back."""

import shutil
from dataclasses import replace

import pytest
from helpers import draw, editing, labelme, photos, read_back, shape, tick

from fieldpick import InputError, convert
from fieldpick.formats.registry import FORMATS
from fieldpick.labels import Annotation, Box
from fieldpick.workflows.destination import destination
from fieldpick.workflows.writing import write_set


@pytest.fixture
def guessed(project, tmp_path):
    """Four images with another model's predictions, one part of which is too faint to keep."""
    for image in photos(tmp_path / "in", 4):
        parts = [
            shape(points=((5.3, 5.6), (30.2, 6), (20, 30.7)), group_id=1, score=0.9),
            shape(points=((40, 5), (50, 5), (45, 15)), group_id=1),
        ]
        labelme(image, *parts, shape(score=0.1))
    result = project.add(tmp_path / "in")
    assert (result.predicted, result.labelled, project.labels()) == (4, 0, {})
    return project


@pytest.mark.parametrize("tool", FORMATS)
def test_untouched_prelabels_are_no_labels(guessed, tool):
    batch = guessed.pick(4, strategy="random", to=tool)
    assert all(one.prelabels == 1 and one.file.is_file() for one in batch.images)
    assert guessed.collect().labelled == 0
    assert guessed.collect(accept_unchanged=True).labelled == 4
    assert all(one.score is None for labels in guessed.labels().values() for one in labels.objects)
    assert guessed.collect().labelled == 0


@pytest.mark.parametrize("tool", [name for name, one in FORMATS.items() if one.tool])
def test_an_export_in_the_batchs_folder_brings_what_was_changed_or_passed(guessed, tool):
    batch = guessed.pick(4, strategy="random", to=tool)
    changed, passed, emptied, untouched = (replace(one, origin=None) for one in read_back(batch.batch))
    more = (*changed.labels.objects, Annotation("weed", (Box(1, 30, 9, 40),)))
    records = [
        replace(changed, labels=replace(changed.labels, objects=more)),
        replace(passed, reviewed=True),
        replace(emptied, reviewed=True, labels=replace(emptied.labels, objects=())),
        untouched,
    ]
    with destination(batch.batch / "export.zip") as out:
        write_set(out.write, FORMATS[tool], [(record, None) for record in records], ["weed"])
    result = guessed.collect()
    assert (result.labelled, result.waiting) == (3, 1)
    assert guessed.collect(accept_unchanged=True).labelled == 1
    assert sorted(len(labels.objects) for labels in guessed.labels().values()) == [0, 1, 1, 2]


@pytest.mark.parametrize("tool", FORMATS)
def test_prelabels_that_overlap_or_cross_the_edge_are_no_labels_either(project, tmp_path, tool):
    labelme(photos(tmp_path / "in", 1)[0], shape(score=0.9), shape("dock", ((-0.6, 2), (25, 9), (9, 20)), score=0.8))
    project.add(tmp_path / "in", new_classes=["weed", "dock"])
    project.pick(1, strategy="random", to=tool)
    assert project.collect().labelled == 0


def test_the_tools_own_model_is_no_labeller_but_a_set_flag_is_an_edit(guessed):
    first, second = guessed.pick(2, strategy="random").images
    draw(first.file, shape(score=0.55))
    with editing(second.file) as content:
        content["shapes"][0]["flags"] = {"wilted": True}
    guessed.collect()
    assert list(guessed.labels()) == [second.path]


def test_a_reviewer_may_go_back_to_an_earlier_version(guessed, tmp_path):
    file = guessed.pick(1, strategy="random").images[0].file
    for shapes in ([shape()], [shape(), shape(points=((1, 1), (9, 1), (5, 9)))]):
        draw(file, *shapes)
        guessed.collect()
    draw(copy := shutil.copy(file, tmp_path / "review.json"), shape())
    assert "corrected since" in guessed.collect(shutil.copy(copy, tmp_path / "old.json")).notes[0]
    tick(copy)
    assert guessed.collect(copy).labelled == 1 and guessed.status().objects == {"weed": 1}


@pytest.mark.parametrize("to", FORMATS)
def test_no_format_turns_an_unfinished_image_into_a_label(project, tmp_path, to):
    done, untouched, skipped = photos(tmp_path / "in", 3)
    labelme(done, shape())
    labelme(untouched, flags={"reviewed": False})
    labelme(skipped, shape(), flags={"skip": True, "reviewed": False})
    convert(tmp_path / "in", tmp_path / "out", to)
    assert project.add(tmp_path / "out").labelled == 1


def test_an_image_in_which_a_model_found_nothing_is_not_empty(project, tmp_path):
    for image, text in zip(photos(tmp_path / "labels", 2), ["0 0.5 0.5 0.2 0.2 0.9", ""], strict=True):
        image.with_suffix(".txt").write_text(text)
    result = project.add(tmp_path / "labels")
    assert (result.predicted, result.labelled) == (1, 0)


def test_a_batch_is_divided_and_collected_again_after_review(guessed, cli):
    batch = cli("-C", guessed.path, "pick", 4, "--strategy", "random", "--labellers", "north,south", "--json")
    files = sorted(guessed.path.glob("batches/001/*/*.json"))
    assert (
        [file.parent.name for file in files]
        == ["north", "north", "south", "south"]
        == sorted(one["labeller"] for one in batch["images"])
    )
    draw(files[0], shape())
    assert guessed.collect(files[0].parent).waiting == 3
    draw(files[0], shape(), shape(points=((1, 1), (9, 1), (5, 9))))
    assert guessed.collect().labelled == 1 and guessed.status().objects == {"weed": 2}
    with pytest.raises(InputError, match="become folders"):
        guessed.pick(1, labellers=["../up"])


def test_a_model_with_more_classes_than_the_project_is_refused_before_anything_is_written(trained, project, tmp_path):
    project.edit_classes(new_classes=["crop"])
    with pytest.raises(InputError, match=r"grass.*not classes of this project"):
        project.predict(photos(tmp_path / "in", 1), tmp_path / "out", model=trained.path / "models" / "001.safetensors")
    assert not (tmp_path / "out").exists()
