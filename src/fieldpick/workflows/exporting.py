"""`export`: the project's labels, with their images and split."""

from collections.abc import Iterator
from pathlib import Path

from fieldpick.errors import ImageError, InputError, choose
from fieldpick.files import distinct_names
from fieldpick.formats import Record
from fieldpick.formats.registry import FORMATS
from fieldpick.images.decode import portable_copy
from fieldpick.results import Written
from fieldpick.workflows.destination import Destination
from fieldpick.workflows.workspace import Workspace

_FOLDERS = ("", "train/", "val/", "test/", "gap/")


def export(space: Workspace, folder: str | Path, to: str, copy_images: bool) -> Written:
    format, store, out = choose("format", to, FORMATS), space.store, Destination(folder)
    entries, labels = store.images.all(state="labelled"), store.labels.current()
    if not entries:
        raise InputError(
            "No image is labelled yet, so there is nothing to export. Run `fieldpick status` for the next step."
        )
    folders = {"pool": "train"} if any(entry.split != "pool" for entry in entries) else {"pool": ""}
    names = distinct_names(Path(folders.get(entry.split, entry.split), entry.image.path.name) for entry in entries)
    notes: list[str] = []

    def records() -> Iterator[Record]:
        for entry, name in space.progress.track(zip(entries, names, strict=True), "Exporting", len(entries)):
            link: str | None = out.link(str(name), entry.image.path)
            if copy_images:
                try:
                    content, suffix = portable_copy(entry.image)
                except ImageError as error:
                    notes.append(f"{error} Its labels were exported without it.")
                else:
                    name, link = name.with_suffix(suffix), None
                    out.write(str(name), content)
            yield Record(str(name), labels[entry.id], reviewed=True, link=link)

    for name, text in format.write(records(), store.labels.classes(), notes):
        out.write(name, text)
    # An image whose split has changed since an earlier export must not stay in both.
    for name in out.written:
        split, _, rest = name.partition("/")
        for other in _FOLDERS:
            out.withdraw(f"{other}{rest or split}")
    return Written(out.folder, len(entries), store.labels.object_counts(), [], list(dict.fromkeys(notes)))
