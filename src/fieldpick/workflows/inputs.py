"""The photos, frames and mosaics at the paths that a user names, and a model's objects on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldpick.files import walk
from fieldpick.images import ImageRef, Sampling, Window
from fieldpick.labels import ImageLabels
from fieldpick.workflows.finding import inspections, is_image, no_images
from fieldpick.workflows.mosaics import Mosaic
from fieldpick.workflows.workspace import Workspace

if TYPE_CHECKING:
    from fieldpick.workflows.opening import Opened


@dataclass
class Inputs:
    folders: dict[Path, Path] = field(default_factory=dict)  # by file: its folder within the one that was named
    images: list[ImageRef] = field(default_factory=list)  # photos and frames
    mosaics: list[Mosaic] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def gathered(space: Workspace, paths: Sequence[Path], sampling: Sampling, class_maps: bool) -> Inputs:
    inputs = Inputs()
    for path in paths:
        for file in (file for file in walk(path) if file == path or is_image(file)):
            inputs.folders[file] = Path() if file == path else Path(*file.parent.parts[len(path.parts) :])
    if not inputs.folders:
        raise no_images(paths)
    sampling = replace(sampling, least_data=0)
    files = inspections(list(inputs.folders), sampling, inputs.left_out, space.progress, space.cluster)
    for pieces in filter(None, space.progress.track(files, "Reading images", len(inputs.folders))):
        own = [one.image for one in pieces]
        if isinstance(own[0].piece, Window):
            inputs.mosaics.append(Mosaic(own, sampling.side, class_maps))
        else:
            inputs.images += own
    return inputs


def predicted(space: Workspace, opened: Opened, job: Any, images: Sequence[ImageRef]) -> Iterator[ImageLabels]:
    """`job` is a `Guessing`, or works like one."""
    from fieldpick.workflows.guessing import whole_views
    from fieldpick.workflows.spreading import spread

    if views := whole_views(space, opened.model, images):
        yield from space.progress.track(spread(space, job, views, opened), "Predicting", len(views))


def on_mosaics(space: Workspace, opened: Opened, job: Any, mosaics: Sequence[Mosaic]) -> Iterator[ImageLabels]:
    """Each mosaic's objects, whole. `job` has to give exact masks."""
    from fieldpick.workflows.guessing import whole_views

    looks = [look for mosaic in mosaics for look in mosaic.looks]
    # The model settles on a scale by the first windows that it sees, and a mosaic's corner is mostly nodata.
    whole_views(space, opened.model, looks[len(looks) // 13 :: len(looks) // 6 + 1])
    stream = predicted(space, opened, job, looks)
    return (mosaic.whole(islice(stream, len(mosaic.looks))) for mosaic in mosaics)
