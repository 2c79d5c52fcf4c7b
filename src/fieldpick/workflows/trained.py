"""Models that fieldpick trained, from their files."""

from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.files import PROJECT_FILE
from fieldpick.models import Stored
from fieldpick.models.registry import MODELS, is_encoded, load_model
from fieldpick.workflows.workspace import Workspace


def stored_model(space: Workspace, name: str | Path | None = None) -> Stored:
    """The latest model, the latest of one kind, or a file."""
    named = name is not None and name not in MODELS and not Path(name).is_relative_to(space.root)
    if name is None or name in MODELS:
        last = space.store.rounds.last(name and str(name))
        if last is None:
            raise InputError(
                f"There is no {f'{name} ' if name else ''}model yet. Label a batch, then run "
                + (f"`fieldpick train --model {name}`." if name else "`fieldpick train` or `fieldpick next 20`.")
            )
        name = space.model_file(last.id)
    stored, task = read_model(space, Path(name)), space.settings.task
    if stored.model.task not in (task, {"boxes": "instance"}.get(task)):
        raise InputError(f"{name}: a model for {stored.model.task}, and this project is {task}. Name one for {task}.")
    known = {*space.store.labels.classes(), *space.store.labels.aliases()}
    if (named or task == "semantic") and (foreign := [label for label in stored.model.classes if label not in known]):
        raise InputError(
            f"{name}: its {', '.join(foreign)} are not classes of this project. "
            "Add them with `fieldpick classes --new-class NAME`, or run `fieldpick train`."
        )
    return stored


def is_project(path: Path) -> bool:
    return (path / PROJECT_FILE).is_file()


def read_model(space: Workspace, path: Path) -> Stored:
    """From its file, or the latest in another project's folder."""
    files = sorted(path.glob("models/[0-9]*.safetensors"), key=lambda file: (len(file.name), file.name))
    if path.is_dir() and not files:
        raise InputError(f"{path}: not a project with a trained model. Name such a project, or a model file.")
    stored = load_model(files[-1] if files else path, space.reader.encoder.hardware)
    if is_encoded(stored.kind) and stored.notes["encoder"] != space.reader.encoder.digest:
        raise InputError(
            f"{path}: trained on other encoder weights than {space.settings.encoder}. "
            "Set `encoder` in fieldpick.toml back, or run `fieldpick train`."
        )
    return stored
