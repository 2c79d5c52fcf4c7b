"""The images that a user means by a folder, a file or a group's name; and `skip`."""

import os
from collections.abc import Sequence

from fieldpick.errors import InputError
from fieldpick.store.images import Entry
from fieldpick.urls import typed
from fieldpick.workflows.finding import normal
from fieldpick.workflows.workspace import Workspace


def selected(entries: Sequence[Entry], words: Sequence[str]) -> list[Entry]:
    chosen: set[int] = set()
    for word in words:
        path = normal(typed(word))
        text = os.path.normcase(path)  # pathlib takes seconds to compare a large pool's paths
        under = text.rstrip("/" + os.sep) + os.sep
        own = [
            one
            for one in entries
            if one.group == word
            or (its := os.path.normcase(one.image.path)).startswith(under)
            or text in (its, one.image.piece and os.path.normcase(one.image.address))
        ]
        own = own or [
            one for one in entries if word in (one.image.name, one.image.path.name, one.image.path.parent.name)
        ]
        if not own:
            groups = sorted({entry.group for entry in entries if entry.group})
            listing = f" The groups are: {', '.join(groups[:12])}{', ...' * (len(groups) > 12)}." * bool(groups)
            raise InputError(f"{word}: no image, folder or group of this project is called that.{listing}")
        chosen.update(entry.id for entry in own)
    return [entry for entry in entries if entry.id in chosen]


def skip(space: Workspace, words: Sequence[str], restore: bool) -> int:
    """Skipped images are neither picked nor trained on. Their labels stay, and count again once they are restored."""
    entries = [one for one in selected(space.store.images.all(), words) if (one.state == "skipped") == restore]
    with space.store.actions.recorded(f"skip{' --restore' * restore} {' '.join(words[:3])}"):
        for entry in entries:
            space.store.batches.close(entry.id, None if restore else "skipped")
    return len(entries)
