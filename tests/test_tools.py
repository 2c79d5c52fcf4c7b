"""A batch goes out to each labelling tool, and comes back."""

from dataclasses import replace

import pytest
from helpers import draw, labelme, photos, read_back, shape

from fieldpick import InputError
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
