"""Class tables: the files beside YOLO and PNG labels that say what their numbers and colours mean."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import yaml

from fieldpick.errors import InputError
from fieldpick.files import UNREVIEWED, read_text, tidy

_NAME_LISTS = ("labelmap.txt", "classes.txt", "class_names.txt", "labels.txt", "_darknet.labels")
_LEVELS_UP = 3
_MOST_BYTES = 10**6
_COMMENT = re.compile("#(?![0-9a-f]{6}(:|$))")  # but a class may be named after its colour
_COLOUR_LINE = re.compile(r"(.+?):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?")

type Colour = tuple[int, ...]


@dataclass(frozen=True)
class Table:
    file: Path
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[Colour, str] = field(default_factory=dict)
    keypoints: bool = False  # YOLO rows go on after the box with a pose

    @cached_property
    def by_text(self) -> dict[str, str]:
        return {str(index): name for index, name in self.names.items() if name}


class Surroundings:
    """What one import may know beside a label file. Nothing above a folder in `ceilings` is looked at."""

    def __init__(self, class_key: str | None = None, *, masks_anywhere: bool = False) -> None:
        self.class_key = class_key  # the attribute that holds the class, for VIA
        self.masks_anywhere = masks_anywhere  # a PNG may be a mask whatever it is called
        self.ceilings: set[Path] = set()
        self.roots: set[Path] = set()  # the folders that the user named
        self.size_of: Callable[[Path], tuple[int, int] | None] = lambda file: None  # of a label file's image
        # By a folder's parts, which are quicker to get and to compare than its path.
        self._tables, self._markers = cache(self._table), cache(_marked)
        self._splits, self._folders = cache(_image_sets), cache(self._named_folders)

    def table(self, file: Path) -> Table | None:
        """The nearest class table beside or above a file."""
        return self._tables(file.parts[:-1])

    def unreviewed(self, file: Path) -> Path | None:
        """The folder of a batch, or of predictions, that a file lies in."""
        return self._markers(file.parts[:-1])

    def folders_of(self, file: Path) -> tuple[str, ...]:
        """The names of the folders that hold a file, from the one that the user named."""
        return self._folders(file.parent)

    def _named_folders(self, folder: Path) -> tuple[str, ...]:
        if folder in self.roots or not any(parent in self.roots for parent in folder.parents):
            return (folder.name,)
        return *self._folders(folder.parent), folder.name

    def listed_split(self, file: Path) -> str | None:
        """The split in which VOC's ImageSets, beside the file's folder, list it."""
        return None if file.parent in self.ceilings else self._splits(file.parent.parent).get(file.stem)

    def _table(self, parts: tuple[str, ...]) -> Table | None:
        folder = Path(*parts)
        for place in (folder, *folder.parents[:_LEVELS_UP]):
            files = sorted(
                filter(is_table, place.iterdir()),
                key=lambda file: (file.suffix[:2] != ".y", file.name != "data.yaml", file),
            )
            if table := next(filter(None, map(_read, files)), None):
                return table
            if place in self.ceilings:
                break
        return None


def _marked(parts: tuple[str, ...]) -> Path | None:
    folder = Path(*parts)
    return next((place for place in (folder, *folder.parents[:_LEVELS_UP]) if (place / UNREVIEWED).exists()), None)


def _image_sets(folder: Path) -> dict[str, str]:
    files = (
        file
        for split in ("train", "gap", "val", "valid", "test")
        for file in sorted(folder.glob(f"ImageSets/*/{split}.txt"))
    )
    return {line.strip(): file.stem for file in files for line in read_text(file).splitlines()}


def is_table(file: Path) -> bool:
    name = file.name.lower()
    return name[:1] != "." and (name in _NAME_LISTS or name.endswith((".names", ".yaml", ".yml")))


def _read(file: Path) -> Table | None:
    if not file.is_file() or file.stat().st_size > _MOST_BYTES:
        return None
    text = read_text(file)
    if file.suffix.lower() in (".yaml", ".yml"):
        return _from_yaml(file, text)
    lines = [
        line for raw in text.splitlines() if (line := tidy(raw)) and not _COMMENT.match(line) and line != "__ignore__"
    ]
    matches = [_COLOUR_LINE.fullmatch(line) for line in lines]
    names = [
        match[1].strip() if match else line.removesuffix(":::") for line, match in zip(lines, matches, strict=True)
    ]
    colours = {tuple(map(int, match.group(2, 3, 4))): match[1].strip() for match in matches if match}
    return Table(file, dict(enumerate(names)), colours) if names else None


def _from_yaml(file: Path, text: str) -> Table | None:
    try:
        content = yaml.load(text, yaml.BaseLoader)  # every value stays text, or a class called "no" would be False
    except (yaml.YAMLError, RecursionError) as error:
        if "names" not in text:  # some other program's settings
            return None
        raise InputError(f"{file}: not valid YAML, or nested too deeply ({str(error)[:200]}). Correct it.") from error
    if not isinstance(content, dict):
        return None
    if names := content.get("names"):
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if isinstance(names, str) or not all(str(key).isdecimal() and isinstance(name, str) for key, name in pairs):
            raise InputError(f"{file}: `names` must be a list of classes, or a map from numbers to them. Correct it.")
        return Table(file, {int(key): tidy(name) for key, name in pairs}, keypoints="kpt_shape" in content)
    if content and all(
        re.fullmatch("#?[0-9a-fA-F]{6}", key) and isinstance(name, str) for key, name in content.items()
    ):
        return Table(file, colours={tuple(bytes.fromhex(key[-6:])): tidy(name) for key, name in content.items()})
    return None
