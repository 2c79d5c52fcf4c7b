"""`pick --like`: the pool's images that hold something like the user's examples."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fieldpick.errors import InputError
from fieldpick.files import walk
from fieldpick.images import ImageRef, Sampling
from fieldpick.images.views import CELL, GLANCE, Reader, View, whole
from fieldpick.models import Model
from fieldpick.picking import Pick
from fieldpick.picking.alike import Finder
from fieldpick.store.images import Entry
from fieldpick.workflows.finding import inspections, is_image, no_images
from fieldpick.workflows.glancing import embeddings
from fieldpick.workflows.selection import selected
from fieldpick.workflows.splits import HELD_OUT
from fieldpick.workflows.workspace import Workspace

_NUMBER = r"\s*\d+(?:\.\d*)?\s*"
_PLACE = re.compile(rf"(.+)@({_NUMBER}(?:,{_NUMBER})*)")
_MOST_EXAMPLES = 100
_SAMPLED_VIEWS = 100


@dataclass(frozen=True)
class Example:
    image: ImageRef
    box: tuple[float, ...]  # left, top, right, bottom; a point has no size


def examples(space: Workspace, words: Sequence[str]) -> list[Example]:
    """Each word is a picture or a folder of them, or IMAGE@X,Y or IMAGE@LEFT,TOP,RIGHT,BOTTOM in pixels."""
    found = []
    for word in words:
        placed = None if Path(word).expanduser().exists() else _PLACE.fullmatch(word)
        images, numbers = _images(space, placed[1] if placed else word), placed[2].split(",") if placed else []
        if not placed:
            found += [Example(image, (0, 0, image.width, image.height)) for image in images]
            continue
        if len(images) > 1:
            raise InputError(f"--like {word}: {len(images):,} images go by that name. Give the path of one.")
        box, size = tuple(map(float, numbers * (2 if len(numbers) == 2 else 1))), (images[0].width, images[0].height)
        if len(box) != 4 or not all(box[axis] <= box[axis + 2] <= size[axis] for axis in (0, 1)):
            raise InputError(
                f"--like {word}: not a place in this image of {size[0]:,} x {size[1]:,} pixels. "
                "Write IMAGE@X,Y or IMAGE@LEFT,TOP,RIGHT,BOTTOM."
            )
        found.append(Example(images[0], box))
    held = (
        {entry.image.digest: entry.split for split in HELD_OUT for entry in space.store.images.all(split=split)}
        if found
        else {}
    )
    if image := next((one.image for one in found if one.image.digest in held), None):
        raise InputError(
            f"--like {image.name}: it is a {held[image.digest]} image, and training on its like would raise the score "
            "on it unfairly. Point at another picture."
        )
    if len(found) > _MOST_EXAMPLES:
        raise InputError(f"--like: that is {len(found):,} examples. Give {_MOST_EXAMPLES} at most.")
    return found


def ranked(
    space: Workspace,
    pool: Sequence[Entry],
    wanted: Sequence[Example],
    model: Model | None,
    count: int,
    notes: list[str],
) -> list[Pick]:
    """The images of the pool, the most alike first. They are seen at the model's scale, or at a glance."""
    from fieldpick.workflows.evidence import looks_at, scored, shortlisted
    from fieldpick.workflows.spreading import spread

    reader, rows = space.reader, list(range(len(pool)))
    some = [view for entry in pool[:: len(pool) // _SAMPLED_VIEWS + 1] for view in looks_at(space, model, entry.image)]
    sample = reader.read(some[:: (len(some) - 1) // _SAMPLED_VIEWS + 1], colours=False)
    finder = Finder(np.concatenate([features.grid.reshape(-1, reader.depth)[::3] for features in sample]))
    shown = [whole(one.image, model.span(one.image, reader) if model else GLANCE) for one in wanted]
    marks = np.concatenate([_marks(space, finder, one, view) for one, view in zip(wanted, shown, strict=True)])
    if (most := scored(space, pool, model, count)) < len(pool):
        notes.append(shortlisted(most, len(pool)))
        hints = (finder.marks(embeddings(space, [entry.image for entry in pool])) @ marks.T).max(1)
        rows = sorted(np.argsort(-hints)[:most].tolist())
    looks = [looks_at(space, model, pool[row].image) for row in rows]
    views, picks, search = [view for own in looks for view in own], [], partial(_best_spots, finder, marks)
    with reader.in_passing():
        stream = reader.announced(views, "Searching the pool", spread(space, search, views))
        for row, own in zip(rows, looks, strict=True):
            likeness, nearest = max(next(stream) for _ in own)
            picks.append(
                Pick(row, likeness, f"its nearest spot to {wanted[nearest].image.name} has likeness {likeness:.2f}")
            )
        stream.close()
    return sorted(picks, key=lambda one: -one.score)


def _best_spots(
    finder: Finder, marks: np.ndarray, _model: None, views: Sequence[View], reader: Reader
) -> Iterator[tuple[float, int]]:
    return (finder.best(features.grid, marks) for features in reader.read(views, colours=False))


def _marks(space: Workspace, finder: Finder, example: Example, view: View) -> np.ndarray:
    features = next(space.reader.read([view], colours=False))
    corners = np.reshape(example.box, (2, 2)) * view.scale
    centre, half = corners.mean(0), np.maximum(np.ptp(corners, axis=0) / 2, CELL / 2)
    return finder.marks(features.pooled(np.concatenate([centre - half, centre + half])[None]))


def _images(space: Workspace, word: str) -> list[ImageRef]:
    path = Path(word).expanduser().absolute()
    if not path.exists():
        try:
            return [entry.image for entry in selected(space.store.images.all(), [word])]
        except InputError:
            raise InputError(
                f"--like {word}: no such file or folder, and no image of this project. "
                "A spot is written IMAGE@X,Y or IMAGE@LEFT,TOP,RIGHT,BOTTOM."
            ) from None
    files, problems = [file for file in walk(path) if file == path or is_image(file)], list[str]()
    if len(files) > _MOST_EXAMPLES:
        raise InputError(f"--like {word}: that is {len(files):,} pictures. Give {_MOST_EXAMPLES} at most.")
    images = [one.image for own in inspections(files, Sampling(), problems, space.progress) for one in own]
    if problems or not images:
        raise InputError(problems[0]) if problems else no_images([path])
    return images
