"""A project's folder, opened. Torch is loaded only when a workflow asks for the encoder."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fieldpick.errors import BusyError, InputError
from fieldpick.files import PROJECT_FILE
from fieldpick.progress import Progress
from fieldpick.settings import Settings
from fieldpick.store import Store
from fieldpick.store.images import Entry
from fieldpick.workflows.cluster import Cluster
from fieldpick.workflows.crew import Crew

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from fieldpick.features.reader import FeatureReader

# Facts in the store.
BROUGHT = "brought model"  # the `source` and `rename` of the user's model, while it picks
BEATEN = "beaten predictions"  # the id of the last added prediction that the project's model has outdone
UNASKED = "unasked"  # `label` made the project, and its page has yet to ask for the task
WANTED = "wanted model"  # the `kind` and `recipe` that `next` was given before there was a label to learn from


class Workspace:
    def __init__(self, root: Path, progress: Progress, cache: Path | None = None) -> None:
        self.root, self.progress, self.cache = root, progress, cache or root / "cache"
        self.settings = Settings.read(root / PROJECT_FILE)
        self.store = Store(root)
        self.cluster: Cluster | None = None
        self.crew: Crew | None = None
        self.lent: tuple[object, Mapping[str, str]] | None = None  # a Python object in its place, and its --map

    def source(self, weights: str) -> str:
        """A folder, which may be given from the project's, or else a name on the hub."""
        folder = self.root / Path(weights).expanduser()
        return str(folder) if folder.is_dir() else weights

    @property
    def encoder_source(self) -> str:
        return self.source(self.settings.encoder)

    @cached_property
    def reader(self) -> FeatureReader:
        from fieldpick.features.encoder import Encoder
        from fieldpick.features.reader import FeatureReader
        from fieldpick.hardware import choose_hardware

        hardware = choose_hardware(self.settings.device, self.settings.precision)
        encoder = Encoder(self.encoder_source, hardware)
        return FeatureReader(encoder, self.cache, int(self.settings.cache_gb * 1e9), self.progress)

    def batch_folder(self, id: int) -> Path:
        return self.root / "batches" / f"{id:03}"

    def model_file(self, id: int) -> Path:
        return self.root / "models" / f"{id:03}.safetensors"

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """One command at a time may change the project. The system frees the lock of one that is killed."""
        from filelock import Timeout

        try:
            held = self._lock.acquire(timeout=0)
        except Timeout as error:
            raise BusyError(f"{self.root}: another fieldpick command is at work here. Wait for it to end.") from error
        with held:
            yield

    @contextmanager
    def on(self, ray: str | None) -> Iterator[None]:
        """Meanwhile, work on images goes to the Ray cluster at this address, or may be shared among processes here."""
        self.cluster, self.crew = (Cluster(ray), None) if ray else (None, Crew())
        try:
            yield
        finally:
            if self.crew:
                self.crew.dismiss()
            self.cluster = self.crew = None

    def present(self, entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
        """The images whose files are in place. If most are not, their folder has moved and work stops."""
        missing = self.store.images.missing(entries)
        if missing:
            problem = (
                f"{missing[0].image.path}: gone or changed since it was added ({len(missing):,} of {len(entries):,} "
                "images are). If they have moved, `fieldpick add` their new folder."
            )
            if 2 * len(missing) > len(entries):
                raise InputError(problem)
            notes.append(f"{problem} They were left out.")
        gone = {entry.id for entry in missing}
        return [entry for entry in entries if entry.id not in gone]

    @cached_property
    def _lock(self) -> BaseFileLock:
        from filelock import FileLock

        return FileLock(self.root / ".lock")
