import base64
import json
import shutil

import pytest
from helpers import labelme, photo, photos, pixels, shape
from PIL import Image

from fieldpick import InputError, Project
from fieldpick.store import STORE_FILE


def test_adding_twice_changes_nothing(project, field):
    assert (project.add(field).added, project.classes) == (40, ["crop", "grass", "thistle", "dock"])
    before = (project.path / STORE_FILE).read_bytes()
    again = project.add(field)
    assert (again.added, again.known, again.labelled) == (0, 40, 0)
    assert (project.path / STORE_FILE).read_bytes() == before


def test_labels_can_be_left_alone_and_taken_later(project, field):
    project.add(field, labels=False)
    assert project.status().images["unlabelled"] == 40 and not project.classes
    assert project.add(field / "annotations.json").labelled == 40


def test_bad_images_are_named_and_the_rest_go_in(project, tmp_path):
    cut, *_ = photos(tmp_path / "in", 4)
    cut.write_bytes(cut.read_bytes()[:-300])
    (tmp_path / "in" / "text.PNG").write_text("hello")
    (tmp_path / "in" / "._p1.jpg").write_text("left by macOS")
    (tmp_path / "in" / "gone.jpg").symlink_to("nowhere")
    result = project.add(tmp_path / "in")
    assert result.added == 3
    assert [line.split(":")[0].rsplit("/")[-1] for line in result.left_out] == ["gone.jpg", "p0.jpg", "text.PNG"]


def test_a_missing_label_file_is_unlabelled_and_an_empty_one_is_empty(project, tmp_path):
    _, soil, weedy = photos(tmp_path / "in", 3)
    labelme(soil)
    labelme(weedy, shape())
    project.add(tmp_path / "in")
    assert {path: len(labels.objects) for path, labels in project.labels().items()} == {soil: 0, weedy: 1}


def test_a_moved_folder_is_found_again_with_its_labels(project, tmp_path):
    labelme(photo(tmp_path / "old" / "a.jpg"), shape())
    project.add(tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "new")
    with pytest.raises(InputError, match="their new folder"):
        project.train()
    result = project.add(tmp_path / "new")
    assert (result.added, result.moved, result.labelled) == (0, 1, 0)
    assert list(project.labels()) == [tmp_path / "new" / "a.jpg"]


def test_an_old_copy_of_a_label_file_does_not_undo_a_correction(project, tmp_path):
    image = photo(tmp_path / "in" / "a.jpg")
    labelme(image, shape())
    project.add(image)
    shutil.copytree(tmp_path / "in", tmp_path / "backup")
    labelme(image, shape(), shape(points=((40, 5), (60, 5), (50, 30))))
    assert project.add(image).labelled == 1
    project.add(tmp_path / "backup")
    assert project.status().objects == {"weed": 2}


def test_a_project_moves_with_the_images_inside_it(project, tmp_path):
    labelme(photo(project.path / "photos" / "a.jpg"), shape())
    project.add(project.path / "photos")
    moved = Project(shutil.move(project.path, tmp_path / "elsewhere"))
    assert [path.exists() for path in moved.labels()] == [True]


def test_a_failed_import_changes_nothing(project, tmp_path):
    first, second, third = photos(tmp_path / "in", 3)
    labelme(first, shape())
    labelme(second, shape()).write_text("{")
    labelme(third, shape(), imageWidth=999)
    for cause in (r"p1\.json: not valid JSON", r"p2\.json: .* 999 x 48"):
        with pytest.raises(InputError, match=cause):
            project.add(tmp_path / "in", new_classes=["dock"])
        assert not project.status().splits and not project.classes
        labelme(second, shape())


def test_a_likely_misspelling_waits_for_the_users_word(project, tmp_path):
    for image, name in zip(
        photos(tmp_path / "in", 5), ["thistle", "thistle", "Thistle ", "weed1", "weed2"], strict=True
    ):
        labelme(image, shape(name))
    with pytest.raises(InputError, match="--map Thistle=thistle"):
        project.add(tmp_path / "in")
    project.add(tmp_path / "in", rename={"Thistle": "thistle"})
    assert project.status().objects == {"thistle": 3, "weed1": 1, "weed2": 1}


@pytest.mark.parametrize(
    ("size", "corners"), [((48, 64), ((38, 0), (48, 20))), ((64, 48), ((0, 0), (20, 10)))], ids=["upright", "raw"]
)
def test_labels_fit_an_exif_rotated_photo_either_way(project, tmp_path, size, corners):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = photo(tmp_path / "a.jpg", exif=exif)
    labelme(image, shape(points=corners, shape_type="rectangle"), imageWidth=size[0], imageHeight=size[1])
    project.add(image)
    mask = pixels(project.labels()[image].objects[0], 48, 64)
    assert mask[:20, 38:].all() and mask.sum() == 200


def test_an_image_that_lives_only_in_its_label_file(project, tmp_path):
    image = photo(tmp_path / "in" / "a.jpg")
    labelme(image, shape(), imageData=base64.b64encode(image.read_bytes()).decode())
    image.unlink()
    assert project.add(tmp_path / "in").labelled == 1


def test_coco_finds_images_of_one_name_in_their_own_folders(project, tmp_path):
    for seed, split in enumerate(["train2017", "val2017"]):
        photo(tmp_path / "in" / split / "1.JPG", seed)
        content = {
            "images": [{"id": 1, "file_name": "C:\\data\\1.jpg"}],
            "categories": [{"id": 1, "name": split[0]}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}],
        }
        (tmp_path / "in" / "annotations").mkdir(exist_ok=True)
        (tmp_path / "in" / "annotations" / f"instances_{split}.json").write_text(json.dumps(content))
    project.add(tmp_path / "in")
    assert {path.parent.name: one.objects[0].label for path, one in project.labels().items()} == {
        "train2017": "t",
        "val2017": "v",
    }
    assert project.status().splits.keys() == {"pool", "val"}


@pytest.mark.parametrize("to", ["coco", "labelme"])
def test_an_export_comes_back_whole_with_its_split(trained, tmp_path, to):
    trained.export(tmp_path / "out", to)
    other = Project.init(tmp_path / "other")
    other.add(tmp_path / "out")

    def content(project):
        labels = {path.name: [one.parts for one in labels.objects] for path, labels in project.labels().items()}
        status = project.status()
        return labels, status.objects, {name: one["labelled"] for name, one in status.splits.items() if one["labelled"]}

    assert content(other) == content(trained)


def test_an_export_never_overwrites_someones_work(project, field, tmp_path):
    project.add(field)
    project.export(tmp_path / "out")
    project.export(tmp_path / "out")
    (tmp_path / "out" / "annotations.json").write_text("edited")
    with pytest.raises(InputError, match="Name another folder"):
        project.export(tmp_path / "out")
    assert (tmp_path / "out" / "annotations.json").read_text() == "edited"


def coco_of(file, images, labelled):
    content = {
        "images": [{"id": name, "file_name": name} for name in images],
        "categories": [{"id": 1, "name": "weed"}],
        "annotations": [{"image_id": name, "category_id": 1, "bbox": [x, 1, 9, 9]} for x, name in enumerate(labelled)],
    }
    file.write_text(json.dumps(content))
    return file


def test_two_labellers_files_that_each_list_every_image_add_up(project, tmp_path):
    names = [path.name for path in photos(tmp_path, 4)]
    project.add(coco_of(tmp_path / "a.json", names, names[:2]))
    project.add(coco_of(tmp_path / "b.json", names, names[2:]))
    assert project.status().objects == {"weed": 4}


def test_labels_of_a_deleted_image_do_not_land_on_its_namesake(project, tmp_path):
    photo(tmp_path / "in" / "north" / "2.jpg", 1)
    photo(tmp_path / "in" / "south" / "1.jpg", 2)
    coco_of(tmp_path / "in" / "a.json", ["north/1.jpg"], ["north/1.jpg"])
    assert "north/1.jpg" in project.add(tmp_path / "in").notes[-1] and not project.labels()


def test_two_copies_with_different_labels_do_not_take_turns(project, tmp_path):
    names = [photo(tmp_path / "in" / name).name for name in ("a.jpg", "b.jpg")]
    coco_of(tmp_path / "in" / "a.json", names, names)
    assert [project.add(tmp_path / "in").labelled for _ in range(2)] == [1, 0]


def test_points_alone_are_not_bare_soil(project, tmp_path):
    labelme(photo(tmp_path / "in" / "a.jpg"), shape(points=[(3, 3)], shape_type="point"))
    assert "only lines or points" in project.add(tmp_path / "in").notes[0] and not project.labels()


def test_a_class_can_be_merged_or_ignored_and_brought_back(project, field):
    project.add(field)
    before = project.status().objects
    project.collect(rename={"dock": "thistle", "grass": "__ignore__"})
    assert project.status().objects == {"crop": before["crop"], "thistle": before["thistle"] + before["dock"]}
    assert {one.label for labels in project.labels().values() for one in labels.targets} == {"crop", "thistle"}
    project.collect(new_classes=["dock", "grass"])
    assert project.status().objects == before


def test_a_test_folder_added_after_its_train_folder_is_held_out(project, tmp_path):
    project.add(photos(tmp_path / "other" / "test", 1, first=9)[0].parent)
    project.add(photos(tmp_path / "set" / "train", 2)[0].parent)
    project.add(photos(tmp_path / "set" / "test", 2, first=5)[0].parent)
    assert {split: counts["unlabelled"] for split, counts in project.status().splits.items()} == {"pool": 3, "test": 2}


def test_an_image_that_changed_split_is_exported_once(project, tmp_path):
    for image in (images := photos(tmp_path / "in", 2)):
        labelme(image, shape())
    project.add(images)
    project.export(tmp_path / "out", "labelme")
    project.add(images[0], split="val")
    project.export(tmp_path / "out", "labelme")
    assert {str(file.relative_to(tmp_path / "out")) for file in (tmp_path / "out").rglob("*.json")} == {
        "train/p1.json",
        "val/p0.json",
    }


def test_a_label_file_whose_photo_is_gone_does_not_take_another_days(project, tmp_path):
    labelme(gone := photo(tmp_path / "in" / "day1" / "IMG_2.jpg"), shape())
    gone.rename(gone.with_name("IMG_1.jpg"))
    photo(tmp_path / "in" / "day2" / "IMG_2.jpg", 1)
    assert project.add(tmp_path / "in").labelled == 0
