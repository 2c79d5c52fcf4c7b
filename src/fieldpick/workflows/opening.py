"""Any model that the user can name: fieldpick's own, one from elsewhere, or a file of predictions."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.labels import CONFIDENT, IGNORE_LABEL
from fieldpick.models import Model, Stored
from fieldpick.models.outside import is_outside, open_outside
from fieldpick.models.registry import MODELS
from fieldpick.workflows.classes import plain
from fieldpick.workflows.recordings import from_files
from fieldpick.workflows.trained import is_project, stored_model
from fieldpick.workflows.workspace import Workspace

_LISTED = 12


@dataclass(frozen=True)
class Opened:
    model: Model
    name: str
    stored: Stored | None = None  # if fieldpick trained it
    notes: list[str] = field(default_factory=list)
    stamp: str | None = None  # for a slow model: changes whenever its answers may, so that they can be kept
    source: object = None  # what another machine can open it from: a path, a name or the object

    def least(self, given: float | None) -> float:
        """The lowest certainty to keep: the one given, or the one that `adapt --recall` set."""
        own = self.stored.notes.get("threshold", CONFIDENT) if self.stored else CONFIDENT
        return own if given is None else given

    @property
    def encoded(self) -> bool:
        """Whether it runs on the encoder's features."""
        return self.stored is not None and self.stored.kind in MODELS and MODELS[self.stored.kind].encoded


def open_model(space: Workspace, source: object = None, rename: Mapping[str, str] | None = None) -> Opened:
    """With no `source`, the latest model. One that does not fit the task or the classes is refused."""
    named, notes = isinstance(source, str | Path), list[str]()
    name = str(source) if named else type(source).__name__
    path = Path(name).expanduser()
    if source is None or (named and (name in MODELS or path.suffix == ".safetensors" or is_project(path))):
        stored = stored_model(space, None if source is None else name if name in MODELS else path)
        opened = Opened(stored.model, stored.kind if source is None else name, stored, source=stored.path)
        return opened if opened.encoded else replace(opened, stamp=stamp_of(stored.path))
    matched = partial(_matched, space, name, rename or {}, notes)
    if not named or is_outside(name):
        hardware = space.reader.encoder.hardware
        model, labels = open_outside(source, hardware, space.settings.task, matched), space.store.labels
        stamp = repr((stamp_of(path), labels.classes(), labels.aliases(), rename or {})) if named else None
        return Opened(model, name, None, notes, stamp, path.resolve() if named and path.exists() else source)
    if not path.exists():
        raise InputError(
            f"{name}: neither a file, nor a kind of model ({', '.join(MODELS)}, ssd, ssdlite), "
            "nor a name on huggingface.co such as facebook/detr-resnet-50."
        )
    return Opened(from_files(space, path.resolve(), matched, notes), name, None, notes)


def stamp_of(path: Path) -> str:
    """A name that is no path stands for itself."""
    if not path.exists():
        return str(path)
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return repr([(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _matched(
    space: Workspace, model: str, rename: Mapping[str, str], notes: list[str], names: Sequence[str]
) -> list[str | None]:
    """For each of a model's classes, the project's class of that name.

    A project with none yet takes those that are mapped, or else all that have a name and not just a number.
    """
    classes, aliases = space.store.labels.classes(), space.store.labels.aliases()
    meanings = {plain(name): meaning for name, meaning in (aliases | {name: name for name in classes}).items()}
    for name, meaning in rename.items():
        if classes and plain(meaning) not in meanings:
            raise InputError(f"--map {name}={meaning}: there is no such class. They are: {', '.join(classes)}.")
    given = {plain(name): meanings.get(plain(meaning), meaning) for name, meaning in rename.items()}
    takes_all = not (classes or rename)
    found = [(meanings | given).get(plain(name), name if takes_all and not name.isdigit() else None) for name in names]
    found = [None if name == IGNORE_LABEL else name for name in found]
    if not any(found):
        example = shlex.quote(f"{names[0] if names else 'NAME'}={classes[0] if classes else 'CLASS'}")
        raise InputError(
            f"{model}: none of its classes ({_listed(names)}) is one of this project's "
            f"({_listed(classes) or 'none yet'}). "
            f"Say which is which, as in --map {example}."
        )
    if takes_all and len(names) > _LISTED:
        notes.append(
            f"The project has no classes yet, so all {len(names):,} of {model} were used. "
            "To keep to yours, run `fieldpick classes --new-class NAME`."
        )
    if dropped := [name for name, meaning in zip(names, found, strict=True) if not meaning]:
        notes.append(f"These classes of {model} are not the project's, and were left out: {_listed(dropped)}.")
    if lacking := [name for name in classes if name not in found]:
        notes.append(f"{model} does not know {_listed(lacking)}. If it has another name there, use --map NAME=CLASS.")
    return found


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")
