"""The part of the Python API that needs no project."""

from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.progress import SILENT, Progress
from fieldpick.results import Written


def convert(
    source: str | Path,
    dest: str | Path,
    to: str,
    *,
    format: str | None = None,
    images: bool = True,
    class_key: str | None = None,
    size: tuple[int, int] | None = None,
    progress: Progress = SILENT,
) -> Written:
    """Write the labels in a file, folder or zip in another format. `size` is for images that are not there."""
    from fieldpick.workflows import converting
    from fieldpick.workflows.finding import existing, normal

    if size and not (min(size) > 0 and size[0] * size[1] < 10**12):
        raise InputError(f"An image cannot be {size[0]} x {size[1]} pixels. Give its width and height.")
    place = normal(Path(dest).expanduser().absolute())
    return converting.convert(existing([source])[0], place, to, format, class_key, size, images, progress)
