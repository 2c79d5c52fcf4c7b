"""Teaching the outliner, and finding how far to trust it beside SAM. It runs in the learner's process."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import numpy as np

from fieldpick.desk.assistant import Assistant, outliner_file, window_for
from fieldpick.desk.masking import Prompt, masks
from fieldpick.desk.pictures import cut
from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.labels import Box
from fieldpick.labels.raster import Cutout, rasterise
from fieldpick.store import Store
from fieldpick.workflows.workspace import Workspace

type Example = tuple[ImageRef, list[Cutout]]
_COACHED = "outliner objects"  # a fact: how many were labelled at the last lesson
_FEWEST, _GROWTH, _MOST = 60, 1.5, 3_000  # objects
_TRIAL_IMAGES, _TRIAL_OBJECTS = 10, 12  # the second is for each image
_SHARES = (0, 0.3, 0.5, 0.7, 0.85)
_STEPS = 300, 900


def due(space: Workspace) -> bool:
    store = space.store
    before = (store.fact(_COACHED) or 0) * outliner_file(space).exists()
    return _objects(store) >= max(_FEWEST, _GROWTH * before)


def coach(space: Workspace) -> None:
    import torch

    from fieldpick.models.outliner import PACE, Outliner, losses, patch
    from fieldpick.models.training import fit

    labelled, examples, patches = _objects(space.store), list(_examples(space)), []
    held = min(_TRIAL_IMAGES, len(examples) // 4)
    for image, objects in examples[held:]:
        with suppress(InputError):  # an image that cannot be read
            pixels = cut(image, (0, 0, image.width, image.height), 4096)
            patches += [patch(pixels, pixels.shape[1] / image.width, one) for one in objects]
    torch.manual_seed(0)
    with closing(Assistant(space)) as assistant:
        outliner, steps = Outliner(assistant.sam().hardware), int(np.clip(len(patches), *_STEPS))
        if held and patches:
            with space.progress.task("Learning your outlines", steps) as reach:
                fit(outliner, losses(outliner, patches), PACE, lambda step: reach(step) or step / steps)
            fits = np.zeros(len(_SHARES))
            for image, objects in space.progress.track(examples[:held], "Trying the outlines", held):
                with suppress(InputError):
                    for true, prompt in _trials(image, objects):
                        fits += [one.iou(true) for one in masks(assistant, image, prompt, None, outliner, _SHARES)]
            outliner.share = _SHARES[fits.argmax()]
    outliner.save(outliner_file(space))
    space.store.set_fact(_COACHED, labelled)


def _objects(store: Store) -> int:
    return sum(store.labels.object_counts("pool").values())


def _examples(space: Workspace) -> Iterator[Example]:
    """In a random order, and with no more objects than can be learnt in the time."""
    (entries, labels), count = space.store.labelled("pool"), 0
    entries = [entry for entry in entries if entry.split_by]  # the others may still be held out
    for entry in random.Random(0).sample(entries, len(entries)):
        drawn = (one for one in labels[entry.id].targets if not isinstance(one.parts[0], Box))
        objects = (rasterise(one.parts, entry.image.width, entry.image.height) for one in drawn)
        if kept := [one for one in objects if one.pixels.sum() >= 16]:
            yield entry.image, kept
        if (count := count + len(kept)) >= _MOST:
            return


def _trials(image: ImageRef, objects: Sequence[Cutout]) -> Iterator[tuple[Cutout, Prompt]]:
    """Boxes as a hand would draw them, zoomed in as far as the first object calls for."""
    rng, edges = np.random.default_rng(0), np.array([one.edges for one in objects], float)
    reach = 8 * np.median(edges[:, 2:] - edges[:, :2])
    view = tuple(edges[0] + (-reach, -reach, reach, reach))
    window = window_for(image, view)
    seen = (edges[:, :2] >= window[:2]).all(1) & (edges[:, 2:] <= window[2:]).all(1)
    for row in np.flatnonzero(seen)[:_TRIAL_OBJECTS]:
        box = edges[row] + rng.normal(0, 0.03, 4) * np.tile(objects[row].pixels.shape[::-1], 2)
        yield objects[row], Prompt(box=tuple(box.clip(window[:2] * 2, window[2:] * 2)), view=view)
