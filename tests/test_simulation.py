import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest

from fieldpick import InputError, Project
from fieldpick.labels import ImageLabels
from fieldpick.picking.registry import SIMULATED, STRATEGIES
from fieldpick.progress import SILENT
from fieldpick.workflows import replay
from fieldpick.workflows.picking import Request
from fieldpick.workflows.training import Course, train
from fieldpick.workflows.workspace import Workspace

QUICK = "--model", "lite", "--steps", 25, "--plain", "--sizes", "4,8", "--repeats", 2


@pytest.fixture(scope="module")
def _labelled(tmp_path_factory, tiny_encoder, field):
    images = sorted(field.rglob("*.jpg"))
    with Project.init(tmp_path_factory.mktemp("labelled") / "<b>farm", encoder=tiny_encoder) as made:
        made.add(images[:30], split="pool")
        made.add(images[30:], split="test")
        made.edit_classes(rename={made.classes[0]: "=<i>crop"})
    return made.path


@pytest.fixture
def labelled(_labelled, tmp_path):
    return shutil.copytree(_labelled, tmp_path / _labelled.name)


def test_a_simulation_reports_and_repeats_itself_after_a_kill(labelled, cli, tmp_path):
    command = "-C", labelled, "simulate", "--strategies", "auto,oracle", *QUICK, "--json"
    before = Project(labelled).status()
    result = cli(*command)
    assert Project(labelled).status() == before
    assert result["saving"].keys() == {"random", "auto", "oracle"} and result["metric"] == "box AP"
    baseline = result["curves"]["random"]
    best = max(one["score"] for name in ("auto", "oracle") for one in result["curves"][name])
    assert best > 0 and (baseline[-1]["labels"] == 30 or max(one["score"] for one in baseline) >= best)
    assert all(one["letters"] and one["interval"] for one in result["curves"]["auto"]) and len(result["paired"]) == 6
    table = (labelled / "simulation" / "scores.csv").read_text()
    rows = [row for row in csv.DictReader(table.splitlines()) if (row["strategy"], row["labels"]) == ("auto", "8")]
    assert np.mean([float(row["score"]) for row in rows]) == pytest.approx(
        result["curves"]["auto"][1]["score"], abs=1e-3
    )
    page = (labelled / "simulation" / "report.html").read_text()
    assert "&lt;i&gt;crop" in page and "<i>" not in page and "<b>farm" not in page and 'id="paired"' in page

    again = tmp_path / "again"
    words = [sys.executable, "-m", "fieldpick", *map(str, command), "--out", str(again), "--jobs", "1"]
    with subprocess.Popen(words, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while len(list(again.glob("runs/*/*.json"))) < 5:
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    kept = {file: file.stat().st_mtime_ns for file in again.glob("runs/*/*.json")}
    assert cli(*command, "--out", again)["curves"] == result["curves"]
    assert (again / "scores.csv").read_text() == table
    assert all(file.stat().st_mtime_ns == written for file, written in kept.items())
    assert "Saving" in cli(*command[:-1])


def test_sweeps_give_a_curve_for_each_mix(labelled):
    sweep = {"combine": ["average", "minimum"], "batch": [2], "passes": [3], "dropout": [0.3], "training": ["full"]}
    result = Project(labelled).simulate("maskal", [4, 8], 1, model="lite", steps=5, plain=True, sweep=sweep)
    assert len(result.curves) == 3 and not result.paired and result.savings[list(result.curves)[1]][0].interval is None
    assert "maskal combine=minimum batch=2 passes=3 dropout=0.3 training=full" in result.curves
    assert len(list(labelled.glob("simulation/runs/maskal-*/6.json"))) == 2


def test_stratified_subsets_of_a_semantic_pool(tmp_path, tiny_encoder, field):
    project = Project.init(tmp_path / "farm", "semantic", encoder=tiny_encoder)
    project.add(field)
    result = project.simulate(["stratified"], [3, 20], 2, steps=3, afresh=True, plain=True)
    first, second = result.curves["stratified"]
    assert result.metric == "mIoU" and first.gain_p is None and 0 <= second.gain_p <= 1 and second.precisions is None
    assert "mIoU" in result.path.read_text()


def arrays(value):
    return [arrays(getattr(value, one.name)) for one in fields(value)] if is_dataclass(value) else value


@pytest.mark.parametrize("name", [*STRATEGIES, "oracle"])
def test_only_a_seeing_strategy_learns_anything_of_the_hidden_labels(labelled, tmp_path, name):
    """With other labels on every image that is not picked yet, a strategy is handed the very same evidence."""
    source = Workspace(labelled, SILENT)
    pool, labels = source.store.images.all(split="pool"), source.store.labels.current()
    truth, handed = {entry.image: labels[entry.id] for entry in pool}, []

    def watched(evidence, count, rng):
        handed.append(json.dumps(arrays(evidence), default=np.ndarray.tolist))
        return SIMULATED[name].pick(evidence, count, rng)

    def second_round(folder, disguise):
        Project.init(folder, "boxes").close()
        space = Workspace(folder, SILENT)
        space.reader = source.reader
        replay.stock(space, pool, "pool", source.store.labels.classes())
        replay.label(space, Request(5, "random"), truth)
        train(space, Course("lite", steps=3, plain=True), time.monotonic())
        known = {entry.image for entry in space.store.images.all(state="labelled")}
        assert len(known) == len(space.store.labels.current()) == 5
        hidden = {image: own if image in known else disguise(own) for image, own in truth.items()}
        replay.label(space, Request(3, name, own=replace(SIMULATED[name], pick=watched)), hidden)
        return handed[-1]

    true = second_round(tmp_path / "true", lambda own: own)
    blank = second_round(tmp_path / "blank", lambda own: ImageLabels(own.width, own.height))
    assert (true == blank) == (name != "oracle")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sizes 8,4", "rise"),
        ("--sizes 4,x", "whole numbers"),
        ("--sizes 4,400", "fewer than 400"),
        ("--strategies best", "oracle"),
        ("--repeats 0", "1 to 100"),
        ("--steps 0", "steps"),
        ("--jobs 0", "jobs"),
        ("--model fchardnet", "semantic"),
        ("--sweep colour=red", "dropout"),
        ("--sweep passes=many", "whole number"),
        ("--sweep passes=1", "from 2"),
        ("--sweep batch=0", "from 1"),
        ("--sweep passes", "NAME=A,B"),
        ("--strategies random --sweep passes=5", "other than random"),
        ("--backbone resnet18", "has no --backbone"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(labelled, cli, words, message):
    assert message in cli("-C", labelled, "simulate", "--sizes", "4,8", *words.split(), code=2)
    assert not (labelled / "simulation").exists()


def test_other_folders_and_unlabelled_pools_are_refused(labelled, project, field):
    with pytest.raises(InputError, match="not an earlier simulation"):
        Project(labelled).simulate(sizes=[4], out=field)
    project.add(field, labels=False)
    with pytest.raises(InputError, match="labelled already"):
        project.simulate()
    with pytest.raises(InputError, match="oracle"):
        project.pick(3, strategy="oracle")
