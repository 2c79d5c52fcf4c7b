"""Every command on the other two tasks, and with the other models. Training is brief: these check the flow."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import cocoeval, photo, train_briefly
from PIL import Image

from fieldpick import InputError, Project, Recipe, Uncertainty
from fieldpick.demo import run_demo
from fieldpick.demo.field import draw_field
from fieldpick.labels import Annotation, Box, ImageLabels
from fieldpick.labels.classmap import class_map
from fieldpick.labels.outline import outlined_patches
from fieldpick.labels.raster import Cutout, to_bitmap
from fieldpick.picking.registry import STRATEGIES


@pytest.fixture(scope="module")
def _farms(tmp_path_factory, tiny_encoder, field):
    """The field's instance labels feed both."""
    root = tmp_path_factory.mktemp("tasks")
    draw_field(root / "unlabelled", 24, 0.3, seed=1)
    for task in ("semantic", "boxes"):
        with Project.init(root / task, task, encoder=tiny_encoder) as made:
            made.add(field)
            made.add(root / "unlabelled", labels=False)
            train_briefly(made)
    return root


@pytest.fixture
def farm(_farms, tmp_path):
    return lambda task: Project(shutil.copytree(_farms / task, tmp_path / task))


@pytest.mark.parametrize("task", ["semantic", "boxes"])
def test_every_strategy_picks_and_prelabels_or_is_refused(farm, cli, task):
    project, kinds = farm(task), set()
    for name, strategy in STRATEGIES.items():
        command = "-C", project.path, "pick", 2, "--split", "pool", "--strategy", name, "--top-pixels", 0.1, "--json"
        if task not in strategy.tasks:
            assert "needs objects" in cli(*command, code=2)["error"]
            continue
        picked = cli(*command, "--passes", 4, "--confidence", 0.1)["images"]
        assert len(picked) == 2 and "no model" not in picked[0]["reason"]
        assert project.collect().labelled == 0 and project.cancel().returned == 2
        kinds |= {
            shape["shape_type"] for one in picked for shape in json.loads(Path(one["file"]).read_text())["shapes"]
        }
    assert kinds <= {"rectangle" if task == "boxes" else "polygon"}
    project.pick(2, split="pool")
    text = cli("-C", project.path, "next", 2, "--accept-unchanged", "--minutes", 0.02)
    metric = {"semantic": "mIoU", "boxes": "box AP"}[task]
    assert "Trained" in text and metric.lower() in text.lower() and metric in cli("-C", project.path, "status")
    page = project.report().read_text()
    assert metric in page and "mask AP" not in page
    assert ('id="confusion"' in page and 'id="uncertainty"' in page) == (task == "semantic")


def test_box_scores_equal_pycocotools(farm, tmp_path):
    project = farm("boxes")
    ours = project.evaluate()
    assert ours.metric == "box AP" and (ours.ap, ours.ap50) == pytest.approx(
        cocoeval(project, tmp_path, "bbox"), abs=1e-6
    )


def test_pixel_scores_on_real_class_maps_equal_a_plain_count(cli, shared, tiny_encoder, tmp_path):
    camvid = shared / "data" / "camvid"
    training, test = (sorted((camvid / split / "images").iterdir())[::40] for split in ("train", "test"))
    with Project.init(tmp_path / "road", "semantic", encoder=tiny_encoder) as project:
        project.add(training, split="pool")
        project.add(test, split="test")
        project.train(minutes=0.05)
        project.predict(test, tmp_path / "out", to="png-index")
    ours = cli("-C", tmp_path / "road", "evaluate", "--split", "test", "--json")
    names = (camvid / "classes.txt").read_text().split()
    listed = [line.split(":")[0] for line in (tmp_path / "out" / "labelmap.txt").read_text().splitlines()]
    true = np.array([Image.open(camvid / "test" / "masks" / f"{one.stem}.png") for one in test])
    said = np.array([Image.open(tmp_path / "out" / "SegmentationClass" / f"{one.stem}.png") for one in test])
    said, true = np.array(listed)[said[true != 255]], np.array(names)[true[true != 255]]
    held = sorted(set(true))
    right, said_as, labelled = (
        np.array([np.count_nonzero(pixels == name) for name in held]) for pixels in (true[true == said], said, true)
    )
    wanted = (
        right / (said_as + labelled - right),
        right.sum() / len(true),
        right / np.maximum(said_as, 1),
        right / labelled,
    )
    assert [ours[key] for key in ("miou", "accuracy", "precision", "recall")] == pytest.approx(
        [100 * np.mean(one) for one in wanted]
    )
    assert ours["confusion"]["road"]["sky"] == np.count_nonzero((true == "road") & (said == "sky"))
    assert ours["images_per_second"] > 0 and not ours["per_class"].get("background", {}).get("measured")


def test_a_class_map_as_polygons_keeps_its_holes_and_what_lies_in_them():
    leaf = np.zeros((120, 160), bool)
    leaf[10:110, 10:150], leaf[20:50, 20:50], leaf[60:90, 80:120] = True, False, False
    objects = Annotation("leaf", (to_bitmap(Cutout(0, 0, leaf)),)), Annotation("rust", (Box(80, 60, 120, 90),))
    exact = ImageLabels(160, 120, objects, class_map=True)
    light = outlined_patches(exact)
    np.testing.assert_array_equal(class_map(light, ["leaf", "rust"]), class_map(exact, ["leaf", "rust"]))
    assert [len(one.parts[0].xy) // 2 for one in light.objects] == [10, 4]


@pytest.mark.parametrize("dest", ["out", "out.zip"])
def test_predicted_masks_become_labels_only_once_someone_has_changed_them(farm, tmp_path, dest):
    project = farm("semantic")
    draw_field(tmp_path / "new", 3, 0.5, seed=5)
    (tmp_path / "new" / "annotations.json").unlink()
    assert any(project.predict(tmp_path / "new", tmp_path / dest, to="png", overlays=True).objects.values())
    if dest == "out":
        mask = Image.open(file := next((tmp_path / "out" / "SegmentationClass").iterdir()))
        mask.paste(1, (0, 0, 9, 9))
        mask.save(file)
    assert project.add([tmp_path / "new", tmp_path / dest]).labelled == (dest == "out")


def test_predict_gives_each_object_its_certainties_and_a_novelty(trained, field, tmp_path):
    images = [*sorted(field.glob("*.jpg"))[:2], photo(tmp_path / "=noise.jpg", size=(320, 320))]
    result = trained.predict(images, tmp_path / "out", min_score=0.02, passes=5)
    rows = list(csv.DictReader((tmp_path / "out" / "objects.csv").open()))
    terms = [f"{term}_certainty" for term in ("class", "box", "mask", "occurrence")]
    assert len(rows) == sum(result.objects.values()) and all(
        0 <= float(row[term]) <= 1 for row in rows for term in terms
    )
    assert max(float(row["occurrence_certainty"]) for row in rows) == 1 and not any(
        row["image"][0] == "=" for row in rows
    )
    assert all((float(row["novelty"]) > 1.001) <= (row["novel"] == "True") for row in rows)
    shape = json.loads((tmp_path / "out" / f"{images[0].stem}.json").read_text())["shapes"][0]
    assert {*terms, "novelty"} <= shape["attributes"].keys() and "novel" in shape["flags"]


def test_stability_shows_more_passes_nearer_the_reference(farm, cli):
    result = cli("-C", farm("semantic").path, "stability", "--images", 4, "--json")
    assert result["images"] == 4 and result["passes"]["40"]["difference"] < result["passes"]["2"]["difference"]


@pytest.mark.parametrize(
    ("task", "model", "recipe", "strategy"),
    [
        ("semantic", "fchardnet", Recipe(size=64, dropout=0.3), "powerbald"),
        ("boxes", "maskrcnn", Recipe("resnet18", "none", 0.3, 64), "maskal"),
    ],
)
def test_a_papers_system_runs_in_the_loop_and_keeps_its_settings(farm, task, model, recipe, strategy):
    from fieldpick.workflows.trained import stored_model

    project = farm(task)
    first = project.next(2, model=model, recipe=recipe, strategy=strategy, minutes=0.02, uncertainty=Uncertainty(2))
    second = project.next(2, accept_unchanged=True, minutes=0.02)
    assert first.training.model == second.training.model == second.evaluation.model == model
    assert {"size": 64, "dropout": 0.3}.items() <= stored_model(project._space).model.describe().items()
    assert project.evaluate(model="field").model == "field"


def test_another_projects_model_is_the_start_and_its_images_are_never_scored(_farms, field, tiny_encoder, tmp_path):
    from safetensors.numpy import load_file

    draw_field(tmp_path / "second", 8, 0.3, seed=3)
    with Project.init(tmp_path / "new", "boxes", ["thistle"], encoder=tiny_encoder) as project:
        project.add(tmp_path / "second", split="pool")
        project.add(field, split="val")
        trainings = [project.train(start_from=_farms / "boxes", minutes=0.001), project.train(minutes=0.001)]
        theirs = load_file(_farms / "boxes" / "models" / "001.safetensors")["detector.mix.0.weight"].ravel()
        for training in trainings:
            assert np.corrcoef(theirs, load_file(training.path)["detector.mix.0.weight"].ravel())[0, 1] > 0.9
        scores = project.evaluate()
        assert scores.images < 12 and "has learnt from them" in scores.notes[0]


@pytest.mark.parametrize(
    ("task", "command", "message"),
    [
        ("boxes", "train --model fchardnet", "Use field, lite or maskrcnn"),
        ("semantic", "next 2 --model maskrcnn", "Use field or fchardnet"),
        ("boxes", "train --backbone resnet18", "field has no --backbone"),
        ("boxes", "train --model maskrcnn --backbone vgg", "Choose from: resnet18"),
        ("boxes", "train --start-from {farms}/semantic", "cannot start from"),
        ("boxes", "train --model maskrcnn --start-from {farms}/boxes", "a field model"),
        ("boxes", "train --start-from {farms}/unlabelled", "not a project with a trained model"),
        ("semantic", "evaluate --model {farms}/boxes/models/001.safetensors", "a model for boxes"),
        ("semantic", "pick 2 --model ssd", "gives boxes"),
        ("boxes", "evaluate --model maskrcnn", "train --model maskrcnn"),
        ("boxes", "pick 2 --model best.pt", "yolo export model=best.pt format=onnx"),
        ("boxes", "pick 2 --term-weights 1,x", "commas"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_before_any_work(farm, _farms, cli, task, command, message):
    project = farm(task)
    shutil.rmtree(project.path / "cache")
    assert message in cli("-C", project.path, *(word.format(farms=_farms) for word in command.split()), code=2)
    assert not [file for file in (project.path / "cache").rglob("*") if file.is_file()] and not project.status().batches


def test_the_demo_runs_for_pixels(field, tiny_encoder, tmp_path):
    result = run_demo(tmp_path / "demo", field, task="semantic", minutes=0.005, encoder=tiny_encoder)
    assert result.metric == "mIoU" and len(result.miou["auto"]) == 3 and re.search("mIoU", result.path.read_text())
    with pytest.raises(InputError, match="no task"):
        run_demo(tmp_path / "demo", task="pose")


def test_a_kind_named_before_any_label_is_the_one_that_is_trained(tiny_encoder, field, tmp_path):
    with Project.init(tmp_path / "farm", "semantic", encoder=tiny_encoder) as project:
        project.add(sorted(field.glob("*.jpg"))[:4], labels=False)
        assert project.next(1, strategy="bald", model="fchardnet", recipe=Recipe(size=64)).training is None
        project.add(sorted(field.glob("*.jpg"))[:3])
        assert project.train(minutes=0.001).model == "fchardnet"


def test_neighbouring_patches_leave_no_background_between_them():
    noise = np.random.default_rng(0).integers(256, size=(3, 9, 12), dtype=np.uint8)
    winners = np.argmax([Image.fromarray(one).resize((240, 180), Image.Resampling.BICUBIC) for one in noise], 0)
    objects = tuple(Annotation(name, (to_bitmap(Cutout(0, 0, winners == row)),)) for row, name in enumerate("abc"))
    light = class_map(outlined_patches(ImageLabels(240, 180, objects, class_map=True)), "abc")
    assert (light[1:-1, 1:-1] > 0).all() and (light == winners + 1).mean() > 0.9


def test_a_second_predict_keeps_the_first_ones_rows(trained, field, tmp_path):
    images = sorted(field.glob("*.jpg"))[:2]
    for image in [*images, images[0]]:
        last = trained.predict(image, tmp_path / "out", min_score=0.02, passes=0)
    names = [row["image"] for row in csv.DictReader((tmp_path / "out" / "objects.csv").open())]
    assert images[1].name in names and names.count(images[0].name) == sum(last.objects.values())
