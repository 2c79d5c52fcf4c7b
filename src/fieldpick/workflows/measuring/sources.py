"""The scenes to measure, with a model's objects or with their labels."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fieldpick.errors import InputError
from fieldpick.images import ImageRef, Window
from fieldpick.labels import CONFIDENT, ImageLabels
from fieldpick.labels.moving import shifted
from fieldpick.workflows.inputs import Inputs, gathered, on_mosaics, predicted
from fieldpick.workflows.measuring import Wish
from fieldpick.workflows.measuring.scenes import Scene
from fieldpick.workflows.measuring.siting import Plots, Site, site_of
from fieldpick.workflows.mosaics import Mosaic
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.workflows.guessing import Guessing
    from fieldpick.workflows.opening import Opened


class Sources:
    def __init__(self, space: Workspace, paths: Sequence[Path], wish: Wish, notes: list[str]) -> None:
        """With no `paths`, the project's own images: with `wish.labels`, those that are labelled."""
        self._space, self._wish, self._plots = space, wish, wish.plots and Plots(wish.plots)
        self.known = {entry.image.digest: entry for entry in space.store.images.all()}
        self.inputs = self._gathered(paths) if paths else self._own(notes)
        self._tell_apart()
        if not (self.inputs.images or self.inputs.mosaics):
            raise InputError("\n".join(self.inputs.left_out[:20]) or "There is no image to measure. Name a folder.")
        self.opened: Opened | None = None
        if not wish.labels:
            from fieldpick.workflows.opening import open_model

            if wish.model is None and not space.store.rounds.last():
                raise InputError("There is no model yet. Run `fieldpick train`, or measure the labels with --labels.")
            self.opened = open_model(space, wish.model, wish.rename)
            notes += self.opened.notes

    @property
    def guessing(self) -> Guessing:
        from fieldpick.workflows.guessing import Guessing

        assert self.opened
        # A threshold that was set for a recall lets in false objects, and those would be counted.
        for_recall = self.opened.stored and self.opened.stored.notes.get("recall") and self._wish.min_score is None
        return Guessing.of(self._space, CONFIDENT if for_recall else self.opened.least(self._wish.min_score), False)

    def scenes(self) -> Iterator[Scene]:
        space, (images, mosaics) = self._space, (self.inputs.images, self.inputs.mosaics)
        sites = [self._site(image.path, image.width, image.height) for image in images]  # a fault shows before the wait
        places = [self._site(one.path, *one.size) for one in mosaics]
        found: Iterator[ImageLabels | None] = (
            predicted(space, self.opened, self.guessing, images)
            if self.opened
            else space.progress.track(map(self._labels, images), "Measuring", len(images))
        )
        for image, labels, site in zip(images, found, sites, strict=True):
            yield Scene((self.inputs.folders[image.path] / image.name).as_posix(), [image], labels, site)
        wholes = on_mosaics(space, self.opened, self.guessing, mosaics) if self.opened else None
        for one, site in zip(mosaics, places, strict=True):
            panes, whole = (one.windows, next(wholes)) if wholes else self._of_windows(one)
            yield Scene((self.inputs.folders[one.path] / one.path.name).as_posix(), panes, whole, site)

    def _own(self, notes: list[str]) -> Inputs:
        entries = [one for one in self.known.values() if one.state == "labelled" or not self._wish.labels]
        images = [one.image for one in self._space.present([one for one in entries if one.state != "skipped"], notes)]
        files = dict.fromkeys(image.path for image in images if isinstance(image.piece, Window))
        inputs = self._gathered(list(files)) if files else Inputs()
        inputs.images += [image for image in images if image.path not in files]
        inputs.folders |= dict.fromkeys((image.path for image in inputs.images), Path())
        return inputs

    def _gathered(self, paths: Sequence[Path]) -> Inputs:
        """A mosaic that the project has is cut as it was then, so that its labels are found."""
        sampling = self._wish.sampling
        images = (one.image for one in self.known.values() if isinstance(one.image.piece, Window))
        own = [one for one in images if any(one.path.is_relative_to(path) for path in paths)]
        windows = [one.piece for one in own if one.path == own[0].path and isinstance(one.piece, Window)]
        if windows and not (sampling.window or sampling.bands):
            side = math.gcd(*(edge for one in windows for edge in (one.left, one.top))) or max(
                own[0].width, own[0].height
            )
            sampling = replace(sampling, window=side, bands=tuple(map(str, windows[0].bands)))
        return gathered(self._space, paths, sampling, self._space.settings.task == "semantic")

    def _tell_apart(self) -> None:
        """Where two files would go by one name, all get their folders."""
        folders = self.inputs.folders
        if len({folder / path.name for path, folder in folders.items()}) < len(folders):
            shared = len(os.path.commonprefix([path.parts[:-1] for path in folders]))  # noqa: RUF071 (of parts)
            self.inputs.folders = {path: Path(*path.parts[shared:-1]) for path in folders}

    def _site(self, path: Path, *size: int) -> Site:
        return site_of(path, (size[0], size[1]), self._wish.scale, self._plots or None)

    def _labels(self, image: ImageRef) -> ImageLabels | None:
        entry = self.known.get(image.digest)
        return self._space.store.labels.of(entry.id) if entry else None

    def _of_windows(self, mosaic: Mosaic) -> tuple[Sequence[ImageRef], ImageLabels | None]:
        """Only the windows that are labelled count as ground."""
        own = {window: labels for window in mosaic.windows if (labels := self._labels(window))}
        moved = [
            shifted(labels, window.piece.left, window.piece.top, *mosaic.size)
            for window, labels in own.items()
            if isinstance(window.piece, Window)
        ]
        objects = tuple(one for labels in moved for one in labels.objects)
        return (list(own), replace(moved[0], objects=objects)) if own else (mosaic.windows, None)
