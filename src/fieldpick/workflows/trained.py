"""The project's trained models, and their predictions as label values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.images.views import whole
from fieldpick.labels import Annotation, ImageLabels
from fieldpick.labels.outline import outline
from fieldpick.labels.raster import to_bitmap
from fieldpick.models import Model, Stored
from fieldpick.models.registry import MODELS, load_model
from fieldpick.workflows.workspace import Workspace


def open_model(space: Workspace, name: str | Path | None = None) -> Stored:
    """The latest model, the latest of one kind, or a file."""
    named = name is not None and name not in MODELS and not Path(name).is_relative_to(space.root)
    if name is None or name in MODELS:
        last = space.store.rounds.last(name and str(name))
        if last is None:
            raise InputError("There is no model yet. Label a batch, then run `fieldpick train` or `fieldpick next 20`.")
        name = space.model_file(last.id)
    elif not Path(name).is_file():
        raise InputError(f"{name}: neither a file nor a kind of model ({', '.join(MODELS)}).")
    stored = load_model(Path(name), space.reader.encoder.hardware)
    if stored.notes["encoder"] != space.reader.encoder.digest:
        raise InputError(
            f"{name}: trained on other encoder weights than {space.settings.encoder}. "
            "Set `encoder` in fieldpick.toml back, or run `fieldpick train`."
        )
    known = {*space.store.labels.classes(), *space.store.labels.aliases()}
    if named and (foreign := [label for label in stored.model.classes if label not in known]):
        raise InputError(
            f"{name}: its {', '.join(foreign)} are not classes of this project. "
            "Add them with `fieldpick classes --new-class NAME`."
        )
    return stored


def predictions(
    space: Workspace, model: Model, images: Sequence[ImageRef], min_score: float, *, polygons: bool
) -> Iterator[ImageLabels]:
    """Exact masks, or light polygons for a person to edit."""
    aliases = space.store.labels.aliases()  # classes may have been merged since the model was trained
    views = [whole(image, model.span(image, space.reader)) for image in images]
    for image, found in zip(images, model.predict(views, space.reader, min_score=min_score), strict=True):
        objects = [
            Annotation(model.classes[label], outline(mask) if polygons else (to_bitmap(mask),), round(float(score), 5))
            for label, score, mask in zip(found.labels, found.scores, found.masks or (), strict=True)
        ]
        labels = ImageLabels(image.width, image.height, tuple(objects)).renamed(aliases)
        yield replace(labels, objects=labels.targets)
