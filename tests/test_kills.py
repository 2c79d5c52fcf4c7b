"""A real process dies before each of its writes in turn. The same command must then finish the job."""

import itertools
import shutil
import subprocess
import sys

import pytest
from helpers import draw, labelme, photos, shape

from fieldpick import InputError, Progress, Project

DYING = """
import os, sqlite3, sys
from fieldpick.cli import main

left = int(sys.argv[1])

def count():
    global left
    left -= 1
    if left < 0:
        os._exit(9)

def connect(*arguments, connect=sqlite3.connect, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda sql: sql.startswith(("COMMIT", "UPDATE batches")) and count())
    return connection

sqlite3.connect = connect
sys.addaudithook(lambda event, _: event == "os.rename" and count())
main(sys.argv[2:])
"""


def survivors(project, tmp_path, *command):
    """A copy of the project for each moment at which the command can die."""
    for moment in itertools.count():
        copy = shutil.copytree(project.path, tmp_path / f"copy{moment}")
        arguments = [sys.executable, "-B", "-c", DYING, moment, "-C", copy, *command]
        ending = subprocess.run(list(map(str, arguments)), capture_output=True).returncode
        if not ending:
            assert moment
            return
        assert ending == 9
        yield Project(copy)


def test_add(project, tmp_path):
    for image in photos(tmp_path / "in", 3):
        labelme(image, shape())
    for copy in survivors(project, tmp_path, "add", tmp_path / "in"):
        copy.add(tmp_path / "in")
        assert copy.status().objects == {"weed": 3}


def test_pick(project, tmp_path):
    project.add(photos(tmp_path / "in", 6))
    for copy in survivors(project, tmp_path, "pick", 2, "--strategy", "random"):
        batch = copy.pick(2, strategy="random")
        assert copy.status().images["out"] == 2 and all(one.file.exists() for one in batch.images)
        assert [folder.name for folder in batch.batch.parent.iterdir()] == ["001"]


def test_collect(project, tmp_path):
    project.add(photos(tmp_path / "in", 3))
    for one in project.pick(3, strategy="random").images:
        draw(one.file, shape())
    for copy in survivors(project, tmp_path, "collect"):
        copy.collect()
        assert copy.status().objects == {"weed": 3} and not copy.status().batches


def test_training_carries_on_after_ctrl_c(trained, monkeypatch):
    from fieldpick.models.field.model import FieldModel

    def losses(*arguments, losses=FieldModel.losses):
        yield from itertools.islice(losses(*arguments), 2)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FieldModel, "losses", losses)
        patch.setattr("fieldpick.workflows.schedule._VIEWS_SHARE", 0)
        trained.train(minutes=0.15, seed=1)
    said = []
    progress = Progress()
    progress.say = said.append
    assert Project(trained.path, progress=progress).train(minutes=0.15, seed=1).path.name == "002.safetensors"
    assert any("Carrying on" in line for line in said)
    assert sorted(file.name for file in (trained.path / "models").iterdir()) == ["001.safetensors", "002.safetensors"]


def test_two_commands_do_not_change_a_project_at_once(project, tmp_path):
    class Meddler(Progress):
        def task(self, title, total):
            with pytest.raises(InputError, match="another fieldpick command"):
                project.collect()
            assert project.status().rounds == 0
            return super().task(title, total)

    assert Project(project.path, progress=Meddler()).add(photos(tmp_path / "in", 1)).added == 1
