"""What lies under some paths: the images, and each label file's records paired with them. It changes no project."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath

from fieldpick.errors import InputError
from fieldpick.files import walk, write_whole
from fieldpick.formats import Reading, Record, Surroundings, png
from fieldpick.formats.registry import FORMATS, LABEL_SUFFIXES, read_labels
from fieldpick.formats.surroundings import is_table
from fieldpick.images.identity import digest_of
from fieldpick.images.photo import header
from fieldpick.labels import value
from fieldpick.labels.compare import with_masks
from fieldpick.memory import no_collecting
from fieldpick.progress import Progress
from fieldpick.workflows import archives
from fieldpick.workflows.destination import Destination
from fieldpick.workflows.finding import images_near, is_image, label_folders_beside, normal
from fieldpick.workflows.pairing import Pairing, split_named

_FOREIGN = {".avif", ".gif", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".zip", ".rar", ".7z"}


@value
class Find:
    file: Path
    reading: Reading
    record: Record
    image: Path | None  # None if it is not there


class Survey:
    """Zips, and images inside label files, are unpacked under `scratch`."""

    def __init__(
        self,
        paths: Sequence[Path],
        scratch: Path,
        progress: Progress,
        *,
        format: str | None = None,
        class_key: str | None = None,
    ) -> None:
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.classes: dict[str, None] = {}
        self.around = Surroundings(class_key, masks_anywhere=str(format).startswith("png"))
        self._scratch, self._progress, self._format, self._made = scratch, progress, format, list[Path]()
        self._archives: dict[Path, Path] = {}
        self._ledgers = cache(lambda folder: Destination(folder, folder, ""))
        self._roots = [
            self.unpacked(path) if archives.is_zip(path) else path.parent if is_table(path) else path for path in paths
        ]
        self.around.roots = set(self._roots)
        self.files = {file: root for root in self._roots for file in walk(root)}
        self.images = {
            file: None
            for file, root in self.files.items()
            if (is_image(file) or (file is root and file.suffix.lower() not in LABEL_SUFFIXES))
            and not self._is_mask(file)
        }

    def include(self, urls: Sequence[Path]) -> list[Path]:
        """Count the images at these URLs among `images`. Returns the label files there, which are not read."""
        self.around.roots.update(urls)
        unread = []
        for file, root in {file: url for url in urls for file in walk(url)}.items():
            suffix = file.suffix.lower()
            if png.named_as_mask(file, self.around) if suffix == ".png" else suffix in LABEL_SUFFIXES:
                unread.append(file)
            elif is_image(file) or file == root:
                self.images[file] = None
        return unread

    def unpacked(self, archive: Path) -> Path:
        folder = archives.unpacked_place(archive, self._scratch)
        if not folder.exists():
            archives.unpack(archive, folder)
            self._made.append(folder)
        self.around.ceilings.add(folder)
        self._archives[folder] = archive
        return folder

    def shown(self, text: str) -> str:
        """With the paths of unpacked files as the user knows them."""
        for folder, archive in self._archives.items():
            text = text.replace(str(folder), str(archive))
        return text

    def discard(self) -> None:
        for folder in self._made:
            shutil.rmtree(folder, ignore_errors=True)

    def passed_over(self) -> list[str]:
        foreign = Counter(
            suffix for file in self.files if (suffix := file.suffix.lower()) in _FOREIGN and file not in self.images
        )
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in foreign.items())
        return [
            f"These files were passed over: {kinds}. Name a zip itself; save pictures as JPEG, PNG or TIFF."
        ] * bool(foreign)

    def read(self, file: Path) -> Reading | None:
        try:
            reading = read_labels(file, self._format, self.around)
        except InputError as error:
            self.problems.append(str(error))
            return None
        if reading:
            self.notes += [note for note in dict.fromkeys(reading.notes) if note not in self.notes]
        return reading

    @no_collecting()
    def labels(self, known: Iterable[Path] = (), *, only_known: bool = False) -> list[Find]:
        """Label files may also mean `known` images: by their very path or, if no others are here, by name."""
        named = [file for file in self.files if file not in self.images and file.suffix.lower() in LABEL_SUFFIXES]
        pairing, known = Pairing(known if only_known else self.images or self._near(named) or known), set(known)

        paired = lru_cache(1)(pairing.find)  # a YOLO file asks twice

        def size_of(file: Path) -> tuple[int, int] | None:
            image = paired(file, f"{file.stem}.jpg", None, one_image=True)
            return size[:2] if image and (size := header(image)) else None

        self.around.size_of = size_of
        files, finds, used = [*named, *self._beside()], list[Find](), set[Path]()
        for file in self._progress.track(files, "Reading labels", len(files)):
            problems, reading, root = len(self.problems), self.read(file), self.files.get(file)
            if reading is None:
                if root == file and len(self.problems) == problems:
                    self.problems.append(f"{file}: not labels in {self._format or 'any of: ' + ', '.join(FORMATS)}.")
                continue
            used.update(reading.used)
            before = len(finds)
            unreviewed = self.around.unreviewed(file)
            guessed = unreviewed and reading.holds_objects and self._ledgers(unreviewed).as_written(file)
            for record in reading.records:
                if guessed and not record.predicted:  # from `predict`, in a format with no room for certainties
                    objects = tuple(replace(one, score=1.0) for one in record.labels.objects)
                    record = replace(record, labels=replace(record.labels, objects=objects))
                if unreviewed and record.reviewed is None:
                    record = replace(record, reviewed=False)
                try:
                    image = paired(file, record.image, record.split, one_image=reading.one_image)
                except InputError as error:
                    self.problems.append(str(error))
                    continue
                if image is None and (direct := normal(file.parent / record.image)) in known:
                    image = direct
                if root or image in self.images:  # a file from beside may speak of other images
                    finds.append(Find(file, reading, record, image or self._written_out(record)))
            self.classes |= dict.fromkeys(reading.classes if len(finds) > before else ())
        for file in used:
            self.images.pop(file, None)
        return _blanks_among_predictions(
            _masks_joined([find for find in finds if find.file not in used] if used else finds)
        )

    def splits(self, finds: Sequence[Find]) -> dict[Path | int, str]:
        """By image, or by a find's row where it has none: the split that its folders or its label file name."""
        named: dict[Path | int, str | None] = {
            image: split_named(self.around.folders_of(image)) for image in self.images
        }
        for row, find in enumerate(finds):
            words = *self.around.folders_of(find.file), find.record.split, *find.record.image.split("/")[-3:-1]
            named[find.image or row] = named.get(find.image or row) or split_named(words)
        return {key: split for key, split in named.items() if split}

    def _is_mask(self, file: Path) -> bool:
        return file.parts[-1][-4:].lower() == ".png" and png.recognises(file, None, self.around)

    def _near(self, named: list[Path]) -> list[Path]:
        roots = {
            root if root.is_dir() else root.parent for root in {self.files[file] for file in named}
        } - self.around.ceilings
        return [image for root in roots for image in images_near(root) if not self._is_mask(image)]

    def _beside(self) -> list[Path]:
        """Label files that were not named, but belong to images that were."""
        stems, found = {image.stem for image in self.images}, []
        for folder in sorted({root if root.is_dir() else root.parent for root in self._roots} - self.around.ceilings):
            listing = [] if folder in self._roots else sorted(file for file in folder.iterdir() if file.name[0] != ".")
            if self.images and (folder in self._roots or any(image.parent == folder for image in self.images)):
                others = {file.stem for file in listing if is_image(file) and not self._is_mask(file)} - stems
                found += [file for file in listing if file.stem not in others and file.is_file()]
                found += [file for other in label_folders_beside(folder) for file in walk(other)]
        return [
            file for file in dict.fromkeys(found) if file.suffix.lower() in LABEL_SUFFIXES and file not in self.files
        ]

    def _written_out(self, record: Record) -> Path | None:
        """An image that exists only inside its label file gets a file of its own."""
        if not record.embedded:
            return None
        name, folder = Path(PurePosixPath(record.image).name), self._scratch / digest_of(record.embedded)[:12]
        path = folder / f"{name.stem[:100].lstrip('.') or 'image'}{name.suffix if is_image(name) else '.jpg'}"
        self._made += [] if folder.exists() else [folder]
        write_whole(path, record.embedded) if not path.exists() else None
        return path


def _blanks_among_predictions(finds: list[Find]) -> list[Find]:
    """Where all objects are a model's, an image with none is where it found nothing, and no empty label."""

    def home(find: Find) -> Path:
        return find.file.parent if find.reading.one_image else find.file

    if all(find.record.labels.objects for find in finds):
        return finds
    guessed = {home(find) for find in finds if find.record.predicted}
    guessed -= {home(find) for find in finds if guessed and find.record.labels.objects and not find.record.predicted}
    return [
        replace(find, record=replace(find.record, reviewed=False))
        if guessed and find.record.reviewed is None and home(find) in guessed
        else find
        for find in finds
    ]


def _masks_joined(finds: list[Find]) -> list[Find]:
    """A VOC set has boxes and masks of the same objects in two files."""

    def key(find: Find) -> tuple[Path, str]:
        return find.file.parent.parent, find.file.stem

    masks = {key(find): find for find in finds if find.file.parts[-1][-4:].lower() == ".png"}
    if not masks:
        return finds
    boxed = {
        key(find) for find in finds if find.file.suffix.lower() == ".xml" and find.reading.one_image
    } & masks.keys()
    joined = []
    for find in finds:
        if key(find) not in boxed:
            joined.append(find)
        elif find is not masks[key(find)]:
            labels = with_masks(find.record.labels, masks[key(find)].record.labels)
            joined.append(replace(find, record=replace(find.record, labels=labels)))
    return joined
