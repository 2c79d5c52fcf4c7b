"""What the API returns. `--json` prints the same fields under the same names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

type Interval = tuple[float, float]
METRICS = {"instance": "mask AP", "boxes": "box AP", "semantic": "mIoU"}  # by task


@dataclass(frozen=True)
class Added:
    added: int  # images new to the project
    known: int  # files whose content it already had
    moved: int  # images found again in another place
    near_duplicates: int  # about how many of the new images nearly repeat another
    labelled: int  # images whose labels were taken in
    predicted: int  # images that came with a model's guesses
    left_out: list[str]  # each unreadable file, with the cause
    notes: list[str]


@dataclass(frozen=True)
class Collected:
    labelled: int  # by this call
    waiting: int  # still out, over all batches
    skipped: int
    notes: list[str]


@dataclass(frozen=True)
class Cancelled:
    returned: int  # images that can be picked again
    labelled: int  # finished ones, collected first
    notes: list[str]


@dataclass(frozen=True)
class Undone:
    command: str
    images: int


@dataclass(frozen=True)
class Split:
    images: dict[str, int]  # by split
    groups: dict[str, int]
    objects: dict[str, dict[str, int]]  # by split, then class
    notes: list[str]


@dataclass(frozen=True)
class Training:
    model: str
    path: Path
    images: int
    objects: int
    steps: int
    seconds: float  # what `minutes` limits
    encoding_seconds: float  # the first look at newly labelled images, on top of that
    notes: list[str]


@dataclass(frozen=True)
class ClassScore:
    objects: int
    measured: bool  # whether there are enough objects for the scores to mean much
    ap: float | None  # None with no object at all
    ap50: float | None
    interval: Interval | None


@dataclass(frozen=True)
class Evaluation:
    """COCO AP of masks or boxes, from 0 to 100, with 95% intervals from resampling groups of images."""

    split: str
    images: int
    objects: int
    ap: float
    ap50: float
    interval: Interval | None  # None with under four groups
    interval50: Interval | None
    per_class: dict[str, ClassScore]
    notes: list[str]
    metric: str = METRICS["instance"]
    model: str = ""
    images_per_second: float | None = None  # on images not seen before, from the file to the objects

    @property
    def score(self) -> float:
        return self.ap


@dataclass(frozen=True)
class PixelScore:
    pixels: int
    images: int
    measured: bool  # whether it is on enough images for the scores to mean much
    iou: float | None  # None with no pixel at all
    precision: float | None
    recall: float | None
    interval: Interval | None


@dataclass(frozen=True)
class PixelEvaluation:
    """Scores of class maps from 0 to 100. Means are over the classes that the labels hold, background included."""

    split: str
    images: int
    miou: float
    interval: Interval | None
    accuracy: float  # of all pixels
    precision: float
    recall: float
    per_class: dict[str, PixelScore]
    confusion: dict[str, dict[str, int]]  # pixels by true class, then predicted class
    notes: list[str]
    metric: str = METRICS["semantic"]
    model: str = ""
    images_per_second: float | None = None

    @property
    def score(self) -> float:
        return self.miou


def headline(scores: Mapping[str, Any]) -> float:
    """The AP or the IoU among the fields of any evaluation, or of one of its classes."""
    return next(scores[key] for key in ("ap", "miou", "iou") if key in scores)


@dataclass(frozen=True)
class Wobble:
    difference: float  # the mean distance of an image's value from the reference's
    agreement: float  # the rank correlation of the two


@dataclass(frozen=True)
class Stability:
    measure: str
    images: int
    reference: int  # passes
    passes: dict[int, Wobble]
    enough: int | None  # the fewest passes from which the agreement stays at 0.95 or more
    notes: list[str]


@dataclass(frozen=True)
class Picked:
    path: Path  # the original
    name: str
    score: float
    reason: str
    split: str
    file: Path  # its label file in the batch
    prelabels: int
    labeller: str | None
    time: float | None  # seconds into the video at `path`
    window: tuple[int, int, int, int] | None  # left, top, width and height in the mosaic at `path`


@dataclass(frozen=True)
class Batch:
    batch: Path | None  # None when `next` finds nothing left to pick
    images: list[Picked]
    notes: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)  # where it is labelled, if on a server
    opening: str = ""  # how to open it; {folder} stands for its folder
    passing: str = ""  # how to say that an image needs no change
    page: Path | None = None  # of an audit: its doubts as pictures
    # What `next` did before it picked.
    collected: Collected | None = None
    training: Training | None = None
    evaluation: Evaluation | PixelEvaluation | None = None


@dataclass(frozen=True)
class Written:
    path: Path
    images: int
    objects: dict[str, int]
    left_out: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Status:
    path: Path
    task: str
    images: dict[str, int]  # by state
    objects: dict[str, int]  # by class
    splits: dict[str, dict[str, int]]  # by split, then state
    batches: dict[str, int]  # each open batch's folder, and how many of its images are out
    rounds: int
    ap: float | None  # of the latest model on val, when it was last evaluated
    ap50: float | None
    next: str  # the command to type
    advice: str
    leaks: list[str]  # in a split that the user brought
    miou: float | None = None  # in place of `ap`, for semantic
    brought: str | None = None  # the user's model, while it picks and pre-labels
    forecast: Forecast | None = None  # once the latest model has a score on val


@dataclass(frozen=True)
class Comparison:
    path: Path  # the report
    drawn: bool  # whether the field was drawn rather than photographed
    labels: list[int]
    ap: dict[str, list[float]]  # by strategy, at each number of labels
    ap50: dict[str, list[float]]
    miou: dict[str, list[float]]  # in place of those two, for semantic
    metric: str


@dataclass(frozen=True)
class CurvePoint:
    """Means over the repeats, at one size."""

    labels: int
    score: float
    interval: Interval | None  # None with one repeat
    scores: list[float]  # of each repeat
    objects: float  # labelled so far
    rare_objects: float  # of those, in the rare classes
    per_class: dict[str, float]
    letters: str  # curves that share none differ at this size
    gain_p: float | None  # the paired t-test against the size before
    ap50: float | None  # these three are None for semantic
    overlap: float | None  # a labelled object's mean IoU with its best confident prediction
    precisions: list[float] | None  # at IoU 0.5, for each hundredth of recall


@dataclass(frozen=True)
class Saving:
    labels: int
    ratio: float  # the labels that random needs for this score, over `labels`
    bound: str | None  # "at least" or "at most", where the score lies beyond an end of random's curve
    interval: Interval | None  # None with one repeat
    open_below: bool  # the interval is cut off where random's curve starts
    open_above: bool  # or where it ends
    in_objects: float


@dataclass(frozen=True)
class PairedTest:
    labels: int
    first: str
    second: str
    difference: float  # first less second
    interval: Interval
    p: float


@dataclass(frozen=True)
class Simulation:
    path: Path  # the report
    csv: Path
    metric: str
    model: str
    steps: int
    repeats: int
    pool: int  # images
    held_out: int
    rare: dict[str, int]  # the rare classes, and their objects in the pool
    saving: dict[str, float]  # by strategy, at the last size
    savings: dict[str, list[Saving]]  # at every size
    curves: dict[str, list[CurvePoint]]
    anova: dict[int, float]  # p at each size
    paired: list[PairedTest]
    notes: list[str]


@dataclass(frozen=True)
class Gain:
    labels: int  # more than now
    points: float
    range: Interval  # holds the measured gain about four times in five


@dataclass(frozen=True)
class Forecast:
    gains: list[Gain]
    stop: bool
    advice: str


@dataclass(frozen=True)
class Agreement:
    """Of a predicted trait with the held-out labels."""

    count: int
    r2: float | None  # None where the labels do not vary
    mae: float
    bias: float  # predicted less true


@dataclass(frozen=True)
class Widths:
    level: float
    labels: int  # ratios that the intervals were calibrated on
    width: float  # the mean of those written
    constant_width: float  # what intervals of one width would have


@dataclass(frozen=True)
class Contrast:
    first: str
    second: str
    test: str  # paired or Welch
    plots: tuple[int, int]
    means: tuple[float, float]
    interval: Interval | None  # of first less second; None with too few plots
    p: float | None


@dataclass(frozen=True)
class Measured:
    path: Path  # the table, or the folder with all three
    page: Path | None  # None within a zip
    images: int
    rows: int
    empty: int  # images with no value, each with its reason in the table
    trait: str  # what treatments are compared on
    validation: dict[str, Agreement]  # by trait
    intervals: Widths | None
    contrasts: list[Contrast]
    not_two: list[str]  # with sides: photos that do not have exactly two wholes
    confusion: dict[str, dict[str, int]]  # with sides: which has more, by the labels and then by the model
    left_out: list[str]
    notes: list[str]
    batch: Batch | None = None


@dataclass(frozen=True)
class Kept:
    """One of the project's models."""

    number: int
    created: str
    model: str
    images: int  # that it learnt from
    score: float | None  # on val, when it was last evaluated
    path: Path
    origin: str  # trained, adapted, or which it is a copy of
    threshold: float | None  # its own, in place of 0.4


@dataclass(frozen=True)
class Shift:
    distance: float  # of the usual new image from what is known; labelled images lie within 1 of each other
    unfamiliar: float  # the share of new images over 1
    strangest: list[Path]


@dataclass(frozen=True)
class Figures:
    """From 0 to 100. Precision and recall are at IoU 0.5, and at the model's threshold."""

    images: int
    objects: int
    ap: float | None  # mIoU for semantic; None with no object
    ap50: float | None
    precision: float | None
    recall: float | None
    false_alarms: float  # for each image


@dataclass(frozen=True)
class Standing:
    """A model on held-out images."""

    with_objects: Figures | None  # of the new field
    all: Figures | None
    source: Figures | None
    false_alarms_at_equal_recall: float | None  # for each new image, at the recall of the model before


@dataclass(frozen=True)
class Adapted:
    adopted: bool  # whether the project's model has changed
    verdict: str
    path: Path | None  # the new model, in use or not
    page: Path
    shift: Shift | None  # None with too few labelled images to compare with
    before: Standing | None
    after: Standing | None
    threshold: float | None  # for the recall that was asked for
    suspects: list[Path]  # "empty" images with a confident object
    exported: Path | None
    notes: list[str]
    batch: Batch | None = None
