"""Taking labels from files into the store, for `add` and `collect` alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.formats import Reading
from fieldpick.formats.registry import read_labels
from fieldpick.images import ImageRef
from fieldpick.labels import IGNORE_LABEL, ImageLabels
from fieldpick.labels.compare import same_labels
from fieldpick.labels.upright import turned_upright
from fieldpick.store.labels import reading_digest
from fieldpick.workflows import classes
from fieldpick.workflows.workspace import Workspace

_MOST_OBJECTS = 20_000  # on one image


@dataclass(frozen=True)
class Arrival:
    file: Path
    image_id: int
    labels: ImageLabels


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
            aliases = store.labels.aliases()
            for one in arrivals:
                names = {thing.label for thing in one.labels.objects} & unknown
                for name in names:
                    held[name].append(str(one.file))
                if not names and self._save(one, aliases):
                    if one.image_id in changed:
                        self.notes.append(
                            f"{one.file} labels an image that another file labels too. "
                            "It counts; the other is kept as an older version."
                        )
                    changed.add(one.image_id)
        for name, files in held.items():
            self.problems.append(classes.question(name, files[0], len(files), store.labels.classes(), self.command))
        return len(changed)

    def finish(self, done: str) -> None:
        if self.problems:
            more = [f"... and {len(self.problems) - 20:,} more."] if len(self.problems) > 20 else []
            raise InputError("\n".join([*self.problems[:20], *more, done, *self.notes]))

    def _save(self, one: Arrival, aliases: dict[str, str]) -> bool:
        stored, source, digest = self.space.store.labels, self.source(one.file), reading_digest(one.labels)
        before = stored.last_read(source, one.image_id)
        if before == digest:
            return False
        stored.mark_read(source, one.image_id, digest)
        labels = one.labels.renamed(aliases)
        objects = (replace(thing, ignore=thing.ignore or thing.label == IGNORE_LABEL) for thing in labels.objects)
        labels = replace(labels, objects=tuple(objects))
        # A moved or copied old file must not undo the corrections made since.
        if before is None and any(same_labels(labels, old) for old in stored.history(one.image_id)):
            return False
        stored.save(one.image_id, labels, source)
        return True
