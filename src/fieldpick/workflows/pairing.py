"""Which image a label file means, which split its folder stands for, and fitting its labels to the image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError
from fieldpick.formats import Record
from fieldpick.labels import ImageLabels
from fieldpick.labels.moving import stretched, turned_upright
from fieldpick.workflows.finding import normal

_SPLITS = {"train": "train", "training": "train", "pool": "train", "gap": "gap", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
_SPLIT_NAME = re.compile(
    rf"(?:obj_|instances?_|annotations?_)?({'|'.join(_SPLITS)})\d*(?:[_ -]?(?:data|set|images|labels|masks))?"
)
_IMAGE_ENDING = re.compile(r"[ _.-](image|img|rgb)$")
_MOST_OBJECTS = 20_000  # on one image


def split_named(names: Sequence[str | None]) -> str | None:
    """train, val, test or gap, by the last of the names that is one."""
    matches = (_SPLIT_NAME.fullmatch(name.lower()) for name in reversed(names) if name)
    return next((_SPLITS[match[1]] for match in matches if match), None)


class Pairing:
    """Label files spell paths as some other machine saw them, so names are matched from the end.

    Only the images that it is given can be meant: a label file cannot reach out to any other.
    """

    def __init__(self, images: Iterable[Path]) -> None:
        self.images = set(images)
        self._by_stem, self._by_loose_stem = defaultdict(list), defaultdict(list)
        self._folders = {path.parent.name.casefold() for path in self.images}
        for path in sorted(self.images, key=str):
            stem = path.stem.casefold()
            self._by_stem[stem].append(path)
            if stem != (loose := _IMAGE_ENDING.sub("", stem).lstrip("0")):
                self._by_loose_stem[loose].append(path)

    def find(self, file: Path, spelt: str, split: str | None = None, *, one_image: bool) -> Path | None:
        name = PurePosixPath(spelt)
        beside = [path for path in self._by_stem.get(file.stem.casefold(), ()) if path.parent == file.parent]
        if one_image and len(beside) == 1:  # the pair may have been renamed since
            return beside[0]
        stem = name.stem.casefold()
        alike = (
            self._by_stem.get(stem)
            or self._by_stem.get(name.name.casefold())
            or self._by_loose_stem.get(stem.lstrip("0"))
        )
        if not alike and one_image:
            alike = self._by_stem.get(file.stem.casefold())
        if alike and len(name.parts) > 1 and (direct := normal(file.parent / name)) in self.images:
            return direct
        split, folder = split_named([*file.parts[-3:-1], split]), name.parent.name.casefold()
        wanted, ranked = [part.casefold() for part in reversed(name.parts)], defaultdict(list)
        for path in alike or ():
            # A namesake in another folder or split is not the image, even if that one is gone.
            if folder and folder in self._folders and path.parent.name.casefold() != folder:
                continue
            if split and path.parent != file.parent and split_named(path.parts[-3:-1]) not in (None, split):
                continue
            tail = _in_common(wanted, [part.casefold() for part in reversed(path.parts)])
            kin = len(set(path.parts[:-1]) & set(file.parts)), path.parent.name.casefold() in file.stem.casefold()
            ranked[_in_common(path.parts, file.parts), kin[0], tail, kin[1]].append(path)
        best = ranked[max(ranked)] if ranked else []
        if len(best) > 1:
            raise InputError(f"{file}: {spelt} could be {best[0]} or {best[1]}. Put the label file beside its images.")
        return best[0] if best else None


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
