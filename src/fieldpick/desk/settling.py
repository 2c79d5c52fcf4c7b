"""From a bare folder to a project that can be labelled."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from fieldpick.arguments import PathLike, many
from fieldpick.errors import InputError
from fieldpick.files import PROJECT_FILE
from fieldpick.progress import SILENT, Progress
from fieldpick.project import Project
from fieldpick.results import Added
from fieldpick.store import Store
from fieldpick.urls import Url
from fieldpick.workflows.finding import existing
from fieldpick.workflows.workspace import UNASKED


def project_for(
    paths: PathLike | Sequence[PathLike] = (),
    folder: PathLike | None = None,
    *,
    task: str | None = None,
    classes: Sequence[str] = (),
    encoder: PathLike | None = None,
    progress: Progress = SILENT,
) -> tuple[Project, Added | None]:
    """The project with these images in it: at `folder`, around the working folder, or beside the first path."""
    found = existing(many(paths), urls=True) if paths else []
    if folder is None and found and not isinstance(found[0], Url) and (found[0] / PROJECT_FILE).is_file():
        folder, *found = found
    root = Path(folder or ".").expanduser().resolve()
    known = root.exists() and any((one / PROJECT_FILE).is_file() for one in (root, *root.parents))
    if not (known or found):
        raise InputError(f"{root}: not a fieldpick project. Name a folder of images: `fieldpick label photos/`.")
    if not known and folder is None:
        first = found[0]
        root = (root if isinstance(first, Url) else first.parent) / f"{first.name}-fieldpick"
    new, ours = not (known or (root / PROJECT_FILE).is_file()), not root.exists()
    try:
        project = (
            Project.init(root, task or "instance", classes, encoder=encoder, progress=progress)
            if new
            else Project(root, progress=progress)
        )
    except PermissionError as error:
        raise InputError(f"{root}: cannot be written. Name another place for the project with -C DIR.") from error
    if new and not task:
        with closing(Store(root)) as store:
            store.set_fact(UNASKED, True)
    if task not in (None, actual := project.status().task):
        raise InputError(f"{project.path}: its task is {actual}. For {task}, name a new project with -C DIR.")
    claimed(project.path).release()
    project.edit_classes(new_classes=classes)
    try:
        return project, project.add(found) if found else None
    except InputError:
        if ours:
            project.close()
            shutil.rmtree(root)
        raise


def claimed(root: Path) -> BaseFileLock:
    """The right to be the project's one desk."""
    lock = FileLock(root / ".desk.lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"{root}: it is being labelled already. Open the address that the first `fieldpick label` printed, "
            "or stop that one with Ctrl-C."
        ) from error
    return lock
