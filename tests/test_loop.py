"""The commands, end to end. Training is brief, so these check the flow and not the scores."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cocoeval, draw, photo, photos, shape

from fieldpick import InputError, Project
from fieldpick.cli.commands import app
from fieldpick.demo import run_demo
from fieldpick.demo.field import draw_field
from fieldpick.picking.registry import STRATEGIES


def test_the_loop_on_real_images(cli, shared, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool = shared / "data" / "strawberry" / "pool"
    images = sorted(pool.rglob("*.jpg"))[:80]

    def label(batch):
        for one in batch["images"]:
            draw(Path(one["file"]), *json.loads(Path(one["path"]).with_suffix(".json").read_text())["shapes"])

    classes = {one["label"] for image in images for one in json.loads(image.with_suffix(".json").read_text())["shapes"]}
    cli("init", "farm", "--task", "instance", "--encoder", tiny_encoder, "--classes", ",".join(classes))
    cli("-C", "farm", "add", *images, "--no-labels")
    first = cli("-C", "farm", "--json", "pick", 12)
    assert Path(first["batch"]).is_dir() and {"path", "score", "reason"} <= first["images"][0].keys()
    label(first)
    second = cli("-C", "farm", "next", 8, "--minutes", 0.05, "--json")
    assert (second["collected"]["labelled"], second["training"]["images"], second["evaluation"]["images"]) == (12, 9, 3)
    label(second)
    assert {"labelled": 8, "waiting": 0}.items() <= cli("--json", "-C", "farm", "collect").items()
    monkeypatch.chdir("farm/batches")
    assert cli("status", "--json")["images"] == {"unlabelled": 60, "out": 0, "labelled": 20, "skipped": 0}
    assert "Trained" in cli("train", "--minutes", 0.02)
    assert {"ap", "ap50", "per_class"} <= cli("evaluate", "--json").keys()
    assert "Mask AP" in cli("next", 4) and "Next: fieldpick next 20" in cli("status")
    assert "on 2 images" in cli("predict", *images[:2], "--out", tmp_path / "results")
    assert "put 4 back" in cli("cancel") and "on 20 images" in cli("export", tmp_path / "export", "--to", "coco")
    assert Path(cli("report", "--json")["path"]).read_text().count("<circle") == 2


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_picks_from_a_model(trained, strategy):
    picked = trained.pick(3, strategy=strategy, split="pool").images
    assert len(picked) == 3 and not {one.path for one in picked} & trained.labels().keys()


def test_evaluate_equals_pycocotools_on_exported_files(trained, tmp_path):
    ours = trained.evaluate()
    assert (ours.ap, ours.ap50) == pytest.approx(cocoeval(trained, tmp_path, "segm"), abs=1e-6)


def test_predictions_point_at_their_images_and_never_become_labels(trained, tmp_path):
    draw_field(tmp_path / "new" / "north", 2, 0.5, seed=5)
    (tmp_path / "new" / "north" / "annotations.json").unlink()
    photo(tmp_path / "new" / "strip.png", size=(700, 3))
    (tmp_path / "new" / "broken.jpg").write_text("?")
    result = trained.predict(tmp_path / "new", tmp_path / "out", min_score=0, overlays=True)
    assert result.images == 3 and "broken.jpg" in result.left_out[0]
    file = tmp_path / "out" / "north" / "drawn-5-000.json"
    content = json.loads(file.read_text())
    assert (file.parent / content["imagePath"]).exists() and 0 < content["shapes"][0]["score"] <= 1
    assert (tmp_path / "out" / "overlays" / "north" / "drawn-5-000.jpg").exists()
    added = trained.add([tmp_path / "new", tmp_path / "out"])
    assert (added.added, added.labelled, added.predicted) == (3, 0, 3)
    trained.predict(tmp_path / "new", tmp_path / "none", to="yolo", min_score=1)
    assert trained.add([tmp_path / "new", tmp_path / "none"]).labelled == 0


def test_a_class_added_midway_is_learnt(trained):
    draw(trained.pick(1, split="pool").images[0].file, shape("poppy"))
    batch = trained.next(1, minutes=0.02, new_classes=["poppy"])
    assert batch.training and not batch.evaluation.per_class["poppy"].measured
    assert "poppy" in trained.predict(batch.images[0].path, trained.path / "out").objects


def test_a_pool_larger_than_the_cache_goes_through_the_funnel(trained, tmp_path):
    shutil.rmtree(trained.path / "cache")
    settings = trained.path / "fieldpick.toml"
    settings.write_text(re.sub(r"cache_gb = .*", "cache_gb = 0.01", settings.read_text()))
    draw_field(tmp_path / "many", 300, 0.1, seed=7)
    project = Project(trained.path)
    project.add(tmp_path / "many", labels=False)
    batch = project.pick(5)
    assert len(batch.images) == 5 and any("shortlist" in note for note in batch.notes)
    assert sum(file.stat().st_size for file in (trained.path / "cache").rglob("*") if file.is_file()) <= 10**7


def test_the_report_is_one_file_in_which_users_text_stays_text(trained, tmp_path):
    hostile = "<img src=x onerror=alert(1)>"
    trained.add(photo(tmp_path / f"{hostile}.jpg"), split="val", new_classes=["<script>"])
    trained.pick(9, split="val")
    page = trained.report().read_text()
    assert hostile not in page and "<script>" not in page and "&lt;script&gt;" in page and "&lt;img src=x" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert all(f'id="{section}"' in page for section in ("curve", "classes", "picks"))


def test_the_demo_compares_with_random_and_says_that_its_field_is_drawn(tiny_encoder, tmp_path):
    result = run_demo(tmp_path / "demo", minutes=0.01, encoder=tiny_encoder)
    assert result.drawn and {name: len(scores) for name, scores in result.ap.items()} == {"auto": 3, "random": 3}
    assert "drawn, not photographed" in result.path.read_text()


def test_the_demo_takes_a_labelled_set_and_spares_other_folders(field, tiny_encoder, tmp_path):
    with pytest.raises(InputError, match="not an earlier demo's"):
        run_demo(field, encoder=tiny_encoder)
    result = run_demo(tmp_path / "demo", field, minutes=0.01, encoder=tiny_encoder)
    assert not result.drawn and "drawn, not photographed" not in result.path.read_text()


def test_commands_that_need_no_model_do_not_import_torch(field, tmp_path):
    commands = [
        ["init", "."],
        ["add", str(field)],
        ["add", str(photos(tmp_path / "in", 3)[0].parent)],
        ["pick", "2", "--strategy", "random"],
        ["collect"],
        ["cancel"],
        ["status"],
        ["export", "out"],
        ["report"],
    ]
    script = f"""
import sys
from fieldpick.cli import main
for command in {commands}:
    try:
        main(command)
    except SystemExit as ending:
        assert not ending.code, command
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add nowhere", "no such file"),
        ("pick 0", "1 or more"),
        ("pick 5 --strategy best", "Choose from: auto"),
        ("train", "no labelled object"),
        ("train --minutes nan", "Cannot train"),
        ("evaluate", "No val image"),
        ("collect --map oops", "NAME=CLASS"),
        ("export out", "nothing to export"),
        ("pick many", "many"),
    ],
)
def test_bad_input_exits_2_with_a_message(cli, project, command, message):
    assert message in cli("-C", project.path, *command.split(), code=2)
    assert message in cli("-C", project.path, *command.split(), "--json", code=2)["error"]


def test_every_command_and_option_is_in_the_manual():
    manual = (Path(__file__).parents[1] / "docs" / "commands.md").read_text()
    for name, command in app.commands.items():
        assert command.help and f"`{name}" in manual
        assert not [word for one in command.params for word in one.opts if word[0] == "-" and word not in manual]


def test_a_model_file_from_before_tasks_and_recipes_still_opens_and_trains_on(trained):
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file

    file, before = trained.path / "models" / "001.safetensors", trained.evaluate().ap
    with safe_open(file, "pt") as stored:
        header = json.loads(stored.metadata()["fieldpick"])
    header["model"] = {key: header["model"][key] for key in ("classes", "depth", "spans", "may_share")}
    header["notes"] = {key: header["notes"][key] for key in ("encoder", "learnt", "job")}
    save_file({key: one.clone() for key, one in load_file(file).items()}, file, {"fieldpick": json.dumps(header)})
    assert trained.evaluate().ap == before and trained.train(minutes=0.001).model == "field"
