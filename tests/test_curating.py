"""Groups and `split`, classes, `skip` and `undo`."""

from collections import defaultdict

import pytest
from helpers import draw, labelme, photo, photos, shape
from PIL import Image

from fieldpick import InputError


@pytest.fixture
def plots(project, tmp_path):
    """20 plots of 5 photos, which every way of grouping should find. The rare weed grows in 4 plots."""
    rows = []
    for plot in range(20):
        for shot in range(5):
            exif = Image.Exif()
            exif.get_ifd(0x8769)[0x9003] = f"2026:06:01 {plot:02}:{shot:02}:00"
            exif.get_ifd(0x8825).update({1: "S", 2: (29, 42, plot * 2 + shot * 0.01), 3: "W", 4: (53, 42, 0)})
            image = photo(tmp_path / "in" / f"day{plot}" / f"cam{plot}_frame{shot}.jpg", plot * 5 + shot, exif=exif)
            labelme(image, shape("soy"), *[shape("caruru")] * (plot % 5 == 0))
            rows.append(f"{image.name.upper()};Größe {plot}")
    (tmp_path / "plots.csv").write_text("\r\n".join(["Trial 2026", "", "Image ;Plot ID", *rows, ";"]), "cp1252")
    project.add(tmp_path / "in")
    return project


def sides(project, tmp_path):
    project.export(tmp_path / "out", "labelme", images=False)
    found = defaultdict(set)
    for file in (tmp_path / "out").glob("*/*.json"):
        found[file.name.split("_")[0]].add(file.parent.name)
    return found


@pytest.mark.parametrize("way", ["folder", "video", r"name:cam(\d+)", "gps", "time", "plots.csv"])
def test_groups_stay_whole_and_the_rare_class_gets_its_share(plots, tmp_path, monkeypatch, way):
    monkeypatch.chdir(tmp_path)
    result = plots.split(way, val=0.25, test=0.25)
    assert result.groups == {"pool": 10, "val": 5, "test": 5}
    assert [result.objects[split]["caruru"] for split in ("pool", "val", "test")] == [10, 5, 5]
    assert all(len(own) == 1 for own in sides(plots, tmp_path).values())


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("name:(", "regular expression"),
        ("name:zzz", "No image has a group"),
        ("gps:far", "a number"),
        ("nope.csv", "no file"),
    ],
)
def test_a_bad_way_of_grouping_changes_nothing(plots, way, cause):
    with pytest.raises(InputError, match=cause):
        plots.split(way)
    assert list(plots.status().splits) == ["pool"]


def test_groups_given_to_add_hold_in_the_first_pick_and_for_later_images(project, tmp_path):
    for plot in range(20):
        photos(tmp_path / "in" / f"plot{plot}", 3, first=3 * plot)
    project.add(tmp_path / "in", group_by="folder")
    held = project.pick(99, strategy="random", split="val").images
    assert len(held) == 6 and len({one.path.parent for one in held}) == 2
    late = photo(held[0].path.with_name("late.jpg"), 999)
    project.add(tmp_path / "in", group_by="folder")
    assert [one.path for one in project.pick(9, strategy="random", split="val").images] == [late]


def test_what_was_picked_for_training_is_not_moved_to_val(project, tmp_path):
    project.add(photos(tmp_path / "in", 20))
    picked = {one.path for one in project.pick(8, strategy="random", split="pool").images}
    assert project.split(val=0.5, test=0).images["val"] >= 8
    assert project.status().splits["pool"]["out"] == len(picked)


def test_status_reports_a_leak_until_the_split_is_mended(project, tmp_path):
    project.add(photos(tmp_path / "in", 12))
    project.add(photo(tmp_path / "twin.png", 3), split="test")
    assert "twin.png and p3.jpg" in project.status().leaks[0]
    project.split()
    assert not project.status().leaks


def test_a_pick_can_be_limited_to_a_folder_or_a_group(project, tmp_path):
    for number, name in enumerate(["north", "south"]):
        photos(tmp_path / "in" / name, 4, first=4 * number)
    project.add(tmp_path / "in", group_by="folder")
    for within in ("north", tmp_path / "in" / "south"):
        assert {one.path.parent for one in project.pick(9, strategy="random", within=within).images} == {
            tmp_path / "in" / within
        }
    with pytest.raises(InputError, match="The groups are: north, south"):
        project.pick(1, within="east")


def test_a_renamed_class_keeps_its_place_its_labels_and_its_model(trained, cli, tmp_path):
    before = trained.status().objects
    after = cli(
        "-C", trained.path, "classes", "--rename", "crop=soy", "--merge", "dock=thistle", "--ignore", "grass", "--json"
    )
    assert list(after["objects"].items()) == [("soy", before["crop"]), ("thistle", before["thistle"] + before["dock"])]
    assert list(trained.evaluate().per_class) == ["soy", "thistle"]
    assert list(trained.predict(photo(tmp_path / "a.jpg"), tmp_path / "out", min_score=0).objects) == ["soy", "thistle"]
    assert "Undid `classes`" in cli("-C", trained.path, "undo") and trained.status().objects == before


def test_a_skipped_image_keeps_its_labels(project, tmp_path):
    first, second = photos(tmp_path / "in", 2)
    labelme(first, shape())
    project.add(tmp_path / "in")
    assert project.skip([first, second.name]) == 2 and not project.labels()
    assert project.add(tmp_path / "in").labelled == 0 and project.status().images["skipped"] == 2
    project.skip(tmp_path / "in", restore=True)
    assert list(project.labels()) == [first] and project.status().images["unlabelled"] == 1


def test_an_import_can_be_undone_and_done_again(project, tmp_path):
    image = photo(tmp_path / "in" / "a.jpg")
    states = [project.status()]
    for shapes in ([shape()], [shape("dock"), shape("dock")]):
        labelme(image, *shapes)
        project.add(tmp_path / "in")
        states.append(project.status())
    for state in states[1::-1]:
        assert project.undo().images == 1 and project.status() == state
    with pytest.raises(InputError, match="nothing to undo"):
        project.undo()
    result = project.add(tmp_path / "in")
    assert (result.added, result.labelled, project.status().objects) == (1, 1, {"dock": 2})


def test_undoing_a_collect_sends_its_images_back_out(project, tmp_path):
    project.add(photos(tmp_path / "in", 3))
    draw(project.pick(3, strategy="random").images[0].file, shape())
    before = project.status()
    with pytest.raises(InputError, match="cancel"):
        project.undo()
    project.collect(accept_unchanged=True)
    assert project.undo().command == "collect" and project.status() == before
    result = project.collect()
    assert (result.labelled, result.waiting) == (1, 2)


def test_a_name_that_stored_labels_use_is_not_given_to_another_class(plots):
    plots.edit_classes(rename={"soy": "crop"})
    for names in ({"caruru": "soy"}, {"crop": "caruru", "caruru": "crop"}):
        with pytest.raises(InputError, match="another class"):
            plots.edit_classes(rename=names)
    assert plots.edit_classes(rename={"crop": "soy"}) == {"caruru": 20, "soy": 100}
