"""Predictions that another model has made already: in files that the user names, or taken in by `add`."""

import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.images.photo import header
from fieldpick.labels import Annotation, Box
from fieldpick.models.recorded import Recorded
from fieldpick.workflows.intake import refuse
from fieldpick.workflows.pairing import fitted
from fieldpick.workflows.survey import Survey
from fieldpick.workflows.workspace import Workspace

type Matcher = Callable[[Sequence[str]], Sequence[str | None]]


def from_files(space: Workspace, path: Path, matched: Matcher, notes: list[str]) -> Recorded:
    images = [entry.image for entry in space.store.images.all()]
    photos, by_digest = {one.path: one for one in images if not one.piece}, {one.digest: one for one in images}
    stems = Counter(Path(image.name).stem for image in images)
    by_stem = {stem: image for image in images if stems[stem := Path(image.name).stem] == 1}
    with tempfile.TemporaryDirectory() as scratch:
        survey = Survey([path], Path(scratch), space.progress)
        survey.images = {}  # pictures among predictions are copies or overlays: the project's own are meant
        finds = survey.labels(photos, only_known=True)
    refuse([survey.shown(problem) for problem in survey.problems])
    objects, strays = dict[ImageRef, Sequence[Annotation]](), []
    for find in finds:
        image = by_digest.get(find.record.origin or "") or photos.get(find.image or Path())
        if image := image or by_stem.get(PurePosixPath(find.record.image).stem):
            *_, orientation = (not image.piece and header(image.path)) or (1,)
            objects[image] = fitted(find.file, find.record, image.width, image.height, orientation).targets
        else:
            strays.append(find.record.image)
    if not objects:
        example = f", such as {strays[0]}" if strays else ""
        raise InputError(
            " ".join(
                [
                    f"{path}: no predictions for this project's images{' but for others' * bool(strays)}{example}.",
                    *survey.notes,
                    "Name COCO results, YOLO text with confidences, or a model.",
                ]
            )
        )
    if all(one.score is None for found in objects.values() for one in found):
        raise InputError(
            f"{path}: no confidences, so these are labels, for `fieldpick add`. YOLO writes them with save_conf=True."
        )
    notes += [f"{len(strays):,} images in {path} are not in the project, such as {strays[0]}."] if strays else []
    return _recorded(space, str(path), objects, list(survey.classes), matched)


def from_store(space: Workspace) -> Recorded:
    found = ((entry.image, space.store.labels.prediction(entry.id)) for entry in space.store.images.all())
    objects = {image: labels.targets for image, labels in found if labels}
    return _recorded(space, "The added predictions", objects, [], lambda names: names)


def _recorded(
    space: Workspace, name: str, objects: Mapping[ImageRef, Sequence[Annotation]], listed: list[str], matched: Matcher
) -> Recorded:
    task, every = space.settings.task, [one for found in objects.values() for one in found]
    outlined = any(not isinstance(part, Box) for one in every for part in one.parts)
    if task == "semantic" or not every or (task == "instance" and not outlined):
        raise InputError(
            f"{name}: it holds {'outlined objects' if outlined else 'boxes'}, and this project is {task}. "
            f"Use it in a project made with `fieldpick init DIR --task {'instance' if outlined else 'boxes'}`."
        )
    names = list(dict.fromkeys([*listed, *sorted({one.label for one in every})]))
    meanings = {name: meaning for name, meaning in zip(names, matched(names), strict=True) if meaning}

    def on(image: ImageRef) -> list[Annotation]:
        return [replace(one, label=meanings[one.label]) for one in objects.get(image, ()) if one.label in meanings]

    return Recorded(on, list(dict.fromkeys(meanings.values())), task)
