import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import train_briefly
from hypothesis import settings

from fieldpick import InputError, Project
from fieldpick.cli import main
from fieldpick.demo.field import draw_field
from fieldpick.hub import locate
from fieldpick.settings import Settings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def _made_once(tmp_path_factory, name, make):
    """A folder that the first of this run's processes makes, and the others share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            make(folder)
    return folder


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("FIELDPICK_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"no real data at {folder}; set FIELDPICK_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """An untrained DINOv2 of two narrow layers, saved by the library that publishes the real one."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=280)
    Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def sam():
    try:
        return locate(Settings().sam, ("config.json", "model.safetensors"), "")
    except InputError as error:
        pytest.skip(f"SAM 2.1 cannot be downloaded here: {error}")


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    """40 drawn images with COCO labels. Tests must leave it as it is."""
    return _made_once(tmp_path_factory, "field", lambda folder: draw_field(folder, 40, 0.3, seed=0))


@pytest.fixture
def project(tmp_path, tiny_encoder):
    with Project.init(tmp_path / "farm", encoder=tiny_encoder) as made:
        yield made


@pytest.fixture(scope="session")
def _trained(tmp_path_factory, tiny_encoder, field):
    def make(root):
        draw_field(root / "unlabelled", 30, 0.3, seed=1)
        with Project.init(root / "farm", encoder=tiny_encoder) as made:
            made.add(field)
            made.add(root / "unlabelled", labels=False)
            train_briefly(made)

    return _made_once(tmp_path_factory, "trained", make) / "farm"


@pytest.fixture
def trained(_trained, tmp_path):
    """A project with 40 labelled images, 30 unlabelled ones and a briefly trained model."""
    with Project(shutil.copytree(_trained, tmp_path / "trained")) as copy:
        yield copy


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns its standard output, parsed if it is JSON, or its error."""

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ending:
            main([str(word) for word in arguments])
        out, err = capsys.readouterr()
        assert (ending.value.code or 0) == code, err
        if "--json" in arguments:
            return json.loads(out)
        return err if code else out

    return run
