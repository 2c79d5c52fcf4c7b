"""The user's own model in the loop. Its adapters are tested in test_outside.py."""

import json
import re
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from helpers import editing, tick

from fieldpick import InputError, Project
from fieldpick.demo.field import draw_field
from fieldpick.labels import bounds


@pytest.fixture
def farm(tmp_path, tiny_encoder, field):
    """Boxes: the field's labels in val, and a pool whose labels the project has not seen."""
    draw_field(tmp_path / "pool", 12, 0.3, seed=2)
    with Project.init(tmp_path / "farm", "boxes", encoder=tiny_encoder) as made:
        made.add(sorted(field.glob("*.jpg"))[:6], split="val")
        made.add(tmp_path / "pool", labels=False, split="pool")
        yield made


def truths(*folders):
    """Each labelled object as its image's name, its class and its COCO box."""
    for content in (json.loads((folder / "annotations.json").read_text()) for folder in folders):
        names, classes = ({one["id"]: one for one in content[key]} for key in ("images", "categories"))
        for one in content["annotations"]:
            yield names[one["image_id"]], classes[one["category_id"]]["name"], one["bbox"]


@pytest.fixture
def yolo_text(tmp_path, field):
    """Perfect predictions, as `yolo predict save_txt=True save_conf=True` leaves them: numbers, and no names."""
    folder, numbers = tmp_path / "runs" / "labels", {}
    folder.mkdir(parents=True)
    for image, name, (x, y, w, h) in truths(field, tmp_path / "pool"):
        box = np.array([x + w / 2, y + h / 2, w, h]) / ([image["width"], image["height"]] * 2)
        with (folder / Path(image["file_name"]).with_suffix(".txt").name).open("a") as file:
            print(numbers.setdefault(name, len(numbers)), *box, 0.9, file=file)
    return folder, {str(number): name for name, number in numbers.items()}


class Blind:
    classes = ("Crop", "tractor")

    def predict(self, pixels):
        return {"boxes": [], "labels": [], "scores": []}


def test_the_manuals_example_runs(project, field, tmp_path, monkeypatch, capsys):
    (example,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs" / "own-model.md").read_text(), re.S
    )
    draw_field(tmp_path / "pool", 24, 0.3, seed=2)
    project.add(sorted(field.glob("*.jpg"))[:8], split="val")
    project.add(tmp_path / "pool", labels=False, split="pool")
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    assert len(example.splitlines()) <= 30 and "images_per_second" in capsys.readouterr().out
    assert len(names["batch"].images) == 20 and sum(one.prelabels for one in names["batch"].images) > 20
    assert project.evaluate(model=names["GreenBlobs"]()).per_class["crop"].ap50 > 50


def test_yolo_text_is_scored_picks_and_is_remembered(farm, yolo_text, cli):
    folder, names = yolo_text
    assert "--map 0=" in cli("-C", farm.path, "pick", 2, "--model", folder, code=2)
    mapping = [word for pair in names.items() for word in ("--map", "=".join(pair))]
    scores = cli("-C", farm.path, "evaluate", "--model", folder, *mapping, "--json")
    assert scores["ap"] == pytest.approx(100) and scores["images_per_second"] is None
    assert "no dropout" in cli("-C", farm.path, "pick", 2, "--model", folder, *mapping, "--strategy", "maskal", code=2)
    first = cli("-C", farm.path, "pick", 3, "--model", folder, *mapping, "--json")
    for one in first["images"]:
        assert one["prelabels"] == len((folder / f"{Path(one['path']).stem}.txt").read_text().splitlines())
        tick(Path(one["file"]))
    second = farm.next(2, minutes=0.01, strategy="entropy")
    assert second.training and any("stays in use" in note for note in second.notes)
    assert all(one.prelabels for one in second.images) and farm.status().brought == str(folder)
    folder.rename(folder.with_name("moved"))
    assert "`--model field` forgets it" in cli("-C", farm.path, "pick", 1, code=2)
    assert farm.pick(1, model="field").images and farm.status().brought is None


def test_coco_results_beside_their_ground_truth(farm, field, tmp_path):
    content = json.loads((field / "annotations.json").read_text())
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "instances.json").write_text(json.dumps(content))
    results = [
        {"score": 0.8, **{key: one[key] for key in ("image_id", "category_id", "bbox")}}
        for one in content["annotations"]
    ]
    (tmp_path / "run" / "results.json").write_text(json.dumps(results))
    assert farm.evaluate(model=tmp_path / "run" / "results.json").ap == pytest.approx(100)
    with pytest.raises(InputError, match="no confidences"):
        farm.evaluate(model=tmp_path / "run" / "instances.json")


def test_added_predictions_pick_as_well_as_prelabel(farm, tmp_path):
    with editing(tmp_path / "pool" / "annotations.json") as content:
        for one in content["annotations"]:
            one["score"] = 0.7
        content["images"] = [
            {key: one[key] for key in ("id", "file_name", "width", "height")} for one in content["images"]
        ]
    assert farm.add(tmp_path / "pool").predicted == 12
    batch = farm.pick(2)
    assert "certainty 0.70" in batch.images[0].reason and batch.images[0].prelabels


def test_the_projects_model_takes_over_once_it_is_better(trained):
    class Poor:
        classes, task = ("crop",), "instance"

        def predict(self, pixels):
            return {"boxes": [], "labels": [], "scores": [], "masks": []}

    assert trained.evaluate().ap > 0
    assert "Picked and pre-labelled with Poor." in trained.pick(1, split="pool", model=Poor()).notes
    assert any("takes over" in note for note in trained.next(1).notes)
    assert not any("Poor" in note for note in trained.pick(1, split="pool").notes)


def test_a_model_that_sees_nothing_still_gives_a_batch_and_one_of_other_classes_is_refused(farm, trained):
    batch = farm.pick(3, model=Blind())
    assert len(batch.images) == 3 and any("tractor" in note for note in batch.notes)
    Tractors = type("Tractors", (Blind,), {"classes": ("tractor",)})
    with pytest.raises(InputError, match="none of its classes"):
        farm.evaluate(model=Tractors())
    with pytest.raises(InputError, match="gives boxes"):
        trained.next(1, model=Blind())


def test_a_hub_detector_is_scored_and_prelabels_people(shared, tiny_encoder, tmp_path):
    images = sorted((shared / "data" / "people" / "images" / "val").iterdir())
    with Project.init(tmp_path / "yard", "boxes", encoder=tiny_encoder) as yard:
        yard.add(images[:2], split="val")
        scores = yard.evaluate(model="facebook/detr-resnet-50")
        assert scores.ap50 > 50 and scores.images_per_second > 0
        yard.add(images[2], labels=False, split="pool")
        assert yard.pick(1, model="facebook/detr-resnet-50").images[0].prelabels
        assert yard.collect(accept_unchanged=True).labelled == 1
        assert all(min(astuple(bounds(*one.parts))) >= 0 for one in yard.labels()[images[2]].objects)


def test_mapping_a_models_classes_in_next_leaves_the_projects_alone(farm):
    before = farm.status().objects
    other = next(name for name in before if name != "crop")
    Other = type("Other", (Blind,), {"classes": (other,)})
    assert farm.next(1, model=Other(), rename={other: "crop"}).images and farm.status().objects == before


def test_a_named_model_goes_through_the_pool_once_until_its_file_changes(farm, tmp_path, monkeypatch):
    looks = []

    class Counting(Blind):
        def predict(self, pixels):
            looks.append(1)
            return {"boxes": [(5, 5, 60, 60)], "labels": [0], "scores": [0.6]}

    monkeypatch.setattr("fieldpick.models.outside._load", lambda *_: Counting())
    (file := tmp_path / "best.onnx").write_text("1")
    farm.pick(1, model=file)
    assert len(looks) == 12 + 1  # the pool, and the pre-labels of one image
    assert "certainty 0.60" in farm.pick(1).images[0].reason and len(looks) == 14
    file.write_text("22")
    farm.pick(1)
    assert len(looks) == 14 + 13
