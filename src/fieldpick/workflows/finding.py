"""Finding images under the paths that a user names, and the image that a label file means."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from fieldpick.errors import ImageError, InputError
from fieldpick.files import walk
from fieldpick.images import IMAGE_SUFFIXES, Inspection
from fieldpick.images.ahead import ahead
from fieldpick.images.decode import inspect


def existing(paths: Sequence[str | Path]) -> list[Path]:
    found = [Path(path).expanduser().absolute() for path in paths]
    for path in found:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    return [normal(path) for path in found]


def normal(path: Path) -> Path:
    """Without `..`, but with links left as they are: a folder of links is a way to choose images."""
    return Path(os.path.normpath(path))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def no_images(paths: Sequence[Path]) -> InputError:
    return InputError(f"{', '.join(map(str, paths))}: no images found. fieldpick reads JPEG, PNG, BMP, TIFF and WebP.")


def inspections(paths: Iterable[Path], left_out: list[str]) -> Iterator[Inspection | None]:
    """None for each file that cannot be read; `left_out` says why."""

    def attempt(path: Path) -> Inspection | str:
        try:
            return inspect(path)
        except ImageError as error:
            return str(error)

    for result in ahead(attempt, paths):
        if isinstance(result, str):
            left_out.append(result)
        yield None if isinstance(result, str) else result


def images_near(file: Path) -> list[Path]:
    """Where a label file that is named alone may have its images."""
    folder = file.parent.parent if file.parent.name.lower() in ("annotations", "labels") else file.parent
    return [path for path in walk(folder) if is_image(path)]


class Pairing:
    """Label files spell paths as some other machine saw them, so names are matched from the end."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem, self._folders = defaultdict(list), set()
        for path in images:
            self._folders.add(path.parent.name.casefold())
            self._by_stem[path.stem.casefold()].append(path)

    def find(self, file: Path, spelt: str, *, one_image: bool) -> Path | None:
        name = PurePosixPath(spelt)
        beside = [path for path in self._by_stem.get(file.stem.casefold(), ()) if path.parent == file.parent]
        if one_image and len(beside) == 1:  # the pair may have been renamed since
            return beside[0]
        if is_image(direct := normal(file.parent / name)) and _is_file(direct):
            return direct
        wanted = [part.casefold() for part in reversed(name.parts)]
        ranked = defaultdict(list)
        folder_is_here = bool(name.parent.name) and name.parent.name.casefold() in self._folders
        for path in self._by_stem.get(name.stem.casefold(), ()):
            if folder_is_here and path.parent.name.casefold() != wanted[1]:
                continue  # that folder is here without the image, and a namesake in another is not it
            tail = _in_common(wanted, [part.casefold() for part in reversed(path.parts)])
            ranked[_in_common(path.parts, file.parts), tail].append(path)
        best = ranked[max(ranked)] if ranked else []
        if len(best) > 1:  # COCO's own layout: instances_val2017.json is for the folder val2017
            named = [path for path in best if path.parent.name.casefold() in file.stem.casefold()]
            if len(named) != 1:
                raise InputError(
                    f"{file}: {spelt} could be {best[0]} or {best[1]}. Put the label file beside its images."
                )
            return named[0]
        return best[0] if best else None


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib raises on a name that is too long)


def _in_common(first: Sequence[str], second: Sequence[str]) -> int:
    """How many parts agree from the start."""
    agree = [one == other for one, other in zip(first, second, strict=False)]
    return [*agree, False].index(False)
