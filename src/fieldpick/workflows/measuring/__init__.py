"""`measure`: from masks to tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fieldpick.errors import InputError
from fieldpick.images import Sampling
from fieldpick.traits import Ground

TABLES = ("object", "image", "group")


@dataclass(frozen=True)
class Pair:
    part: str
    other: str
    beside: bool  # `other` is the rest of the whole, and not all of it


@dataclass(frozen=True)
class Wish:
    per: str = "image"
    pair: Pair | None = None
    labels: bool = False  # in place of predictions
    model: object = None
    rename: Mapping[str, str] = field(default_factory=dict)
    min_score: float | None = None
    scale: Ground | None = None
    plots: Path | None = None
    join: Path | None = None
    by: Sequence[str] = ()
    trait: str | None = None
    sides: bool = False
    equal: float = 0.05
    level: float = 0.9
    doubtful: int = 0
    to: str = "labelme"
    overlays: bool = False
    sampling: Sampling = field(default_factory=Sampling)

    def __post_init__(self) -> None:
        if self.doubtful < 0 or (self.doubtful and (self.labels or not self.pair)):
            raise InputError("--doubtful takes a number of images, and needs --part and a model's ratios.")
        if self.labels and self.model is not None:
            raise InputError("--labels measures the labels, and --model a model. Give one of them.")
        if not 0.5 <= self.level < 1:
            raise InputError(f"The intervals' level is {self.level}; it must be from 0.5 to under 1, such as 0.9.")


def pair_of(part: str | None, whole: str | None, rest: str | None) -> Pair | None:
    if not (part or whole or rest):
        return None
    if not part or bool(whole) == bool(rest):
        raise InputError("Give --part with either --whole, the class of all of it, or --rest, that of the remainder.")
    return Pair(part, str(whole or rest), beside=bool(rest))
