"""Taking labels from files into the store, for `add` and `collect` alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.formats import Reading
from fieldpick.formats.registry import read_labels
from fieldpick.images import ImageRef
from fieldpick.labels import ImageLabels
from fieldpick.labels.compare import same_labels
from fieldpick.labels.upright import turned_upright
from fieldpick.store.labels import reading_digest
from fieldpick.workflows import classes
from fieldpick.workflows.workspace import Workspace

_MOST_OBJECTS = 20_000  # on one image
_STROKES = "Lines and points are kept for export, but not trained on. An image with nothing else is not labelled."


@dataclass(frozen=True)
class Arrival:
    file: Path
    image_id: int
    labels: ImageLabels
    only_listed: bool = False  # a file for a whole set names the image with no object, perhaps unseen


class Intake:
    """Gathers problems instead of stopping at the first, so that one bad file holds up no other."""

    def __init__(self, space: Workspace, command: str) -> None:
        self.space, self.command = space, command
        self.notes: list[str] = []
        self.problems: list[str] = []

    def read(self, file: Path, format: str | None = None) -> Reading | None:
        try:
            reading = read_labels(file, format)
        except InputError as error:
            self.problems.append(str(error))
            return None
        self.notes += [note for note in (reading.notes if reading else ()) if note not in self.notes]
        return reading

    def fitted(self, file: Path, labels: ImageLabels, image: ImageRef, orientation: int = 1) -> ImageLabels | None:
        """The labels on the upright image, or None if they were drawn on another."""
        size = labels.width, labels.height
        if labels.strokes and _STROKES not in self.notes:
            self.notes.append(_STROKES)
        if len(labels.objects) > _MOST_OBJECTS:
            self.problems.append(
                f"{file}: over the limit of {_MOST_OBJECTS:,} objects on {image.path.name}. Cut it into pieces."
            )
        elif size == (image.width, image.height) or not all(size):
            return replace(labels, width=image.width, height=image.height)
        elif size == (image.height, image.width) and orientation > 4:
            return turned_upright(labels, orientation)
        else:
            self.problems.append(
                f"{file}: its labels are for an image of {size[0]} x {size[1]}, but {image.path} is "
                f"{image.width} x {image.height}. Use the image that they were drawn on."
            )
        return None

    def source(self, file: Path) -> str:
        root = self.space.root
        return file.relative_to(root).as_posix() if file.is_relative_to(root) else str(file)

    def save(self, arrivals: Sequence[Arrival], listed: Sequence[str] = (), *, open_to_new: bool) -> int:
        """Store what is new in `arrivals`, and return how many images that changed."""
        store = self.space.store
        changed: set[int] = set()
        held = defaultdict(list)
        with store.atomic():
            unknown = classes.admit(
                store, listed, (one.labels for one in arrivals), self.notes, open_to_new=open_to_new
            )
            sources, replaced = store.labels.sources(), []
            # Two copies of one image in one file have one entry between them.
            last = {(one.file, one.image_id): one for one in sorted(arrivals, key=lambda one: not one.only_listed)}
            for one in last.values():
                names = {thing.label for thing in one.labels.objects} & unknown
                for name in names:
                    held[name].append(str(one.file))
                source, holds_objects = sources.get(one.image_id, (None, False))
                from_another = holds_objects and source != self.source(one.file)
                if not names and not (one.only_listed and from_another) and self._save(one):
                    replaced += [one.file] * from_another
                    sources[one.image_id] = self.source(one.file), bool(one.labels.objects)
                    changed.add(one.image_id)
        if replaced:
            self.notes.append(
                f"{len(replaced):,} images had labels from another file, which are kept as older versions. "
                f"The new ones count ({replaced[0]}{', ...' * (len(replaced) > 1)})."
            )
        for name, files in held.items():
            self.problems.append(classes.question(name, files[0], len(files), store.labels.classes(), self.command))
        return len(changed)

    def finish(self, done: str) -> None:
        if self.problems:
            more = [f"... and {len(self.problems) - 20:,} more."] if len(self.problems) > 20 else []
            raise InputError("\n".join([*self.problems[:20], *more, done, *self.notes]))

    def _save(self, one: Arrival) -> bool:
        stored, source, digest = self.space.store.labels, self.source(one.file), reading_digest(one.labels)
        before = stored.last_read(source, one.image_id)
        if before == digest:
            return False
        stored.mark_read(source, one.image_id, digest)
        # A moved or copied old file must not undo the corrections made since.
        if before is None and any(same_labels(one.labels, old) for old in stored.history(one.image_id)):
            return False
        stored.save(one.image_id, one.labels, source)
        return True
