"""`export`: the project's labels, with their images and split."""

from functools import cache
from pathlib import Path

from fieldpick.errors import InputError, choose
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.results import Written
from fieldpick.workflows.destination import destination
from fieldpick.workflows.finding import is_image
from fieldpick.workflows.workspace import Workspace
from fieldpick.workflows.writing import write_set


def export(space: Workspace, dest: str | Path, to: str, copy_images: bool) -> Written:
    format, store = choose("format", to, FORMATS), space.store
    (entries, labels), classes = store.labelled(), store.labels.classes()
    if not entries:
        raise InputError(
            "No image is labelled yet, so there is nothing to export. Run `fieldpick status` for the next step."
        )
    names = {"pool": "train" if any(entry.split != "pool" for entry in entries) else None}
    items = (
        (
            Record(
                entry.image.name,
                labels[entry.id],
                reviewed=True,
                origin=entry.image.digest,
                split=names.get(entry.split, entry.split),
            ),
            entry.image,
        )
        for entry in space.progress.track(entries, "Exporting", len(entries))
    )
    with destination(dest, f"export {store.fact('key')}") as out:
        outcome = write_set(out.write, format, items, classes, None if copy_images else out.link)
        # An image that was skipped or changed its split since an earlier export must not stay there.
        in_use = cache(lambda: {entry.image.path for entry in store.images.all()})
        out.withdraw_the_rest(
            lambda file: file in in_use() or (not copy_images and is_image(file) and format.suffix != ".png")
        )
    return Written(out.path, len(entries), dict.fromkeys(classes, 0) | outcome.objects, [], outcome.notes)
