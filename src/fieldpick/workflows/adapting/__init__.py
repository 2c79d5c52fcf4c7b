"""`adapt`: moving a model to a new field, season or camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fieldpick.errors import InputError


@dataclass(frozen=True)
class Wish:
    paths: Sequence[Path] = ()  # of the new field, labelled or not
    negatives: Sequence[Path] = ()
    positives: Sequence[Path] = ()
    model: object = None
    rename: Mapping[str, str] = field(default_factory=dict)
    replay: bool = True
    all_empty: bool = False  # also the negatives that look as if they hold an object
    recall: float | None = None
    force: bool = False
    pick: int = 0
    to: str = "labelme"
    export: Path | None = None
    format: str = "yolo"
    minutes: float | None = None
    seed: int = 0

    def check(self, task: str) -> None:
        if not (self.paths or self.negatives or self.positives) and self.recall is None:
            raise InputError("Name the new field's images: a PATH, --negatives PATH or --positives PATH.")
        if self.recall is not None and task == "semantic":
            raise InputError("--recall is of objects, and this project names pixels. Leave it out.")
        if self.recall is not None and not 0 < self.recall < 1:
            raise InputError(f"--recall is {self.recall:g}; it must be over 0 and under 1, such as 0.95.")
        if self.pick < 0 or (self.pick and not (self.paths or self.positives)):
            raise InputError("--pick takes a number of images, and a PATH to pick them from.")
