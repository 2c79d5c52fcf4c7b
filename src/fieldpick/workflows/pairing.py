"""Which image a label file means, which split its folder stands for, and fitting its labels to the image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.formats import Record
from fieldpick.labels import ImageLabels
from fieldpick.labels.moving import stretched, turned_upright
from fieldpick.workflows.finding import IMAGE_FOLDERS, normal

_SPLITS = {"train": "train", "training": "train", "pool": "train", "gap": "gap", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
_SPLIT_NAME = re.compile(
    rf"(?:obj_|instances?_|annotations?_)?({'|'.join(_SPLITS)})\d*(?:[_ -]?(?:data|set|images|labels|masks))?"
)
_IMAGE_ENDING = re.compile(r"[ _.-](image|img|rgb)$")
_MOST_OBJECTS = 20_000  # on one image


type Parts = tuple[str, ...]


@lru_cache(4096)
def split_named(names: tuple[str | None, ...]) -> str | None:
    """train, val, test or gap, by the last of the names that is one."""
    matches = (_SPLIT_NAME.fullmatch(name.lower()) for name in reversed(names) if name)
    return next((_SPLITS[match[1]] for match in matches if match), None)


class Pairing:
    """Label files spell paths as some other machine saw them, so names are matched from the end.

    Only the images that it is given can be meant: a label file cannot reach out to any other.
    """

    def __init__(self, images: Iterable[Path]) -> None:
        # By stem, then by folder. Paths are handled as their parts: pathlib is slow for a whole data set.
        self._by_stem: dict[str, dict[Parts, list[Path]]] = defaultdict(dict)
        for path in images:
            stem, folder = _stem(path), path.parts[:-1]
            self._by_stem[stem].setdefault(folder, []).append(path)
        self._folders = {folder for places in self._by_stem.values() for folder in places}
        self._names = {folder[-1].casefold() for folder in self._folders}

    def find(self, file: Path, spelt: str, split: str | None = None, *, one_image: bool) -> Path | None:
        here, own_stem = file.parts[:-1], _stem(file)
        if one_image and len(beside := self._by_stem.get(own_stem, {}).get(here, [])) == 1:
            return beside[0]  # whatever the file says: the pair may have been renamed since
        *folders, name = spelt.casefold().split("/")
        stem = name.rpartition(".")[0] or name
        places = self._by_stem.get(stem) or self._by_stem.get(name) or self._loosely.get(stem.lstrip("0"))
        if not (places := places or (self._by_stem.get(own_stem) if one_image else None)):
            return None
        direct = normal(file.parent / spelt).parts[:-1] if folders else here
        if direct in places:
            best = [direct]
        elif one_image and here in self._folders:
            return None  # its own folder holds images, and a namesake in another is not the one that is gone
        else:
            best = self._nearest(places, here, own_stem, folders, split)
        if len(best) == 1 == len(places[best[0]]):
            return places[best[0]][0]
        found = [path for folder in best for path in places[folder]]
        found = (
            [path for path in found if path.name.casefold() == name] or found if len(best) == 1 < len(found) else found
        )
        if len(found) > 1:
            raise InputError(
                f"{file}: {spelt} could be {found[0]} or {found[1]}. Put the label file beside its images."
            )
        return found[0] if found else None

    def _nearest(
        self, places: Mapping[Parts, list[Path]], here: Parts, stem: str, spelt: list[str], split: str | None
    ) -> list[Parts]:
        """The folders that best fit a label file's own place and what it spells, but none of another split."""
        split, named = split_named((*here[-2:], split)), spelt[-1] if spelt and spelt[-1] in self._names else None
        twins = (
            [folder for name in IMAGE_FOLDERS if (folder := (*here[:-1], name)) in places]
            if len(places) > 1 and not spelt
            else []
        )
        fitting = [
            folder
            for folder in twins or places
            if (not named or folder[-1].casefold() == named)
            and (not split or split_named(folder[-2:]) in (None, split))
        ]
        if len(fitting) < 2:
            return fitting
        ranked = defaultdict(list)
        for folder in fitting:
            tail = _in_common(spelt[::-1], [part.casefold() for part in reversed(folder)])
            ranked[_in_common(folder, here), len(set(folder) & set(here)), tail, folder[-1].casefold() in stem].append(
                folder
            )
        return ranked[max(ranked)]

    @cached_property
    def _loosely(self) -> dict[str, dict[Parts, list[Path]]]:
        """By stem without leading zeros or an ending such as _image, as masks and COCO results name them."""
        loose: dict[str, dict[Parts, list[Path]]] = defaultdict(dict)
        for stem, places in self._by_stem.items():
            for folder, paths in places.items():
                loose[_IMAGE_ENDING.sub("", stem).lstrip("0")].setdefault(folder, []).extend(paths)
        return loose


def _stem(path: Path) -> str:
    name = path.parts[-1].casefold()
    return name.rpartition(".")[0] or name


def _in_common(first: Sequence[str], second: Sequence[str]) -> int:
    """How many parts agree from the start."""
    agree = [one == other for one, other in zip(first, second, strict=False)]
    return [*agree, False].index(False)


def fitted(file: Path | str, record: Record, width: int, height: int, orientation: int = 1) -> ImageLabels:
    """The labels on the upright image of this size."""
    labels, size = record.labels, (record.labels.width, record.labels.height)
    if len(labels.objects) > _MOST_OBJECTS:
        raise InputError(f"{file}: over the limit of {_MOST_OBJECTS:,} objects on {record.image}. Cut it into pieces.")
    if size == (width, height):
        return labels
    if record.relative:
        return stretched(labels, width, height)
    if not all(size):
        return replace(labels, width=width, height=height)
    if size == (height, width) and orientation > 4:
        return turned_upright(labels, orientation)
    raise InputError(
        f"{file}: its labels are for an image of {size[0]} x {size[1]}, but {record.image} is {width} x {height}. "
        "Use the image that they were drawn on."
    )
