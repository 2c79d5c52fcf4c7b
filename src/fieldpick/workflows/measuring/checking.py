"""The model's traits beside the true ones, on labels that neither trained nor chose it."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from fieldpick.metrics.calibration import Conformal
from fieldpick.store.images import Entry
from fieldpick.workflows.inputs import predicted
from fieldpick.workflows.measuring.scenes import Line, Measurer, Reading, Scene
from fieldpick.workflows.measuring.sources import Sources
from fieldpick.workflows.workspace import Workspace

ENOUGH_TEST, _MOST = 50, 400  # images
_SAME_WHOLE = 0.5  # IoU
NOT_TWO = "not two"


@dataclass
class Errors:
    """Of ratios."""

    digests: list[str] = field(default_factory=list)  # of each one's image
    errors: list[float] = field(default_factory=list)
    doubts: list[float] = field(default_factory=list)

    def note(self, guess: Line, true: Line | None) -> None:
        """A ratio of something that is not there is as wrong as can be."""
        ratio, right = guess.cells.get("ratio"), true and true.cells.get("ratio")
        if isinstance(ratio, float):
            self.digests.append(guess.image.digest)
            self.errors.append(abs(ratio - right) if isinstance(right, float) else 1.0)
            self.doubts.append(guess.doubt)

    def conformal(self, level: float) -> Conformal:
        return Conformal(np.array(self.errors), np.array(self.doubts), level)


@dataclass
class Check:
    values: dict[str, dict[str, tuple[float, float]]] = field(default_factory=lambda: defaultdict(dict))
    """By trait and then by image: what was predicted, and the truth."""
    of_images: Errors = field(default_factory=Errors)
    of_wholes: Errors = field(default_factory=Errors)
    whole_biases: dict[tuple[str, object], float] = field(default_factory=dict)  # by image and object
    confusion: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    missed: set[str] = field(default_factory=set)  # images with a true ratio, on which nothing was found

    def note(self, guess: Reading, true: Reading, measurer: Measurer) -> None:
        (ours,), (theirs,), digest = guess.images, true.images, guess.images[0].image.digest
        for trait in measurer.traits:
            value, right = ours.cells.get(trait), theirs.cells.get(trait)
            if isinstance(right, int | float):
                self.values[trait][digest] = float(value or 0), float(right)
                self.missed |= {digest} if value is None else set()
        if not measurer.pair:
            return
        self.of_images.note(ours, theirs)
        self.confusion[str(theirs.cells.get("more") or NOT_TWO)][str(ours.cells.get("more") or NOT_TWO)] += 1
        for thing, line in zip(guess.things, guess.objects, strict=True):
            fits = [thing.mask.iou(other.mask) for other in true.things]
            match = true.objects[int(np.argmax(fits))] if max(fits, default=0) >= _SAME_WHOLE else None
            self.of_wholes.note(line, match)
            value, right = line.cells["ratio"], match.cells["ratio"] if match else None
            if isinstance(value, float) and isinstance(right, float):
                self.whole_biases[digest, line.cells["object"]] = value - right


def checked(space: Workspace, sources: Sources, measurer: Measurer, notes: list[str]) -> Check:
    check, opened = Check(), sources.opened
    if opened is None:
        return check
    entries = _fair(space, sources)
    images = [entry.image for entry in space.present(entries, notes)]
    for image, guess in zip(images, predicted(space, opened, sources.guessing, images), strict=True):
        labels = space.store.labels.of(sources.known[image.digest].id)
        guessed, true = (measurer(Scene("", [image], one, alone=True), False) for one in (guess, labels))
        check.note(guessed, true, measurer)
    if check.missed:
        notes.append(
            f"On {len(check.missed):,} held-out images the model found nothing. The validation counts them as 0."
        )
    return check


def _fair(space: Workspace, sources: Sources) -> list[Entry]:
    """`test`, and while that is small also `val`, unless `adapt` chose the model on it."""
    from fieldpick.models.recorded import Recorded

    assert sources.opened
    stored, model = sources.opened.stored, sources.opened.model
    seen = stored.seen if stored else set()
    test, val = (
        [one for one in space.store.images.all(split=split, state="labelled") if one.image.digest not in seen]
        for split in ("test", "val")
    )
    entries = test if len(test) >= ENOUGH_TEST or (stored and stored.notes.get("chosen_on_val")) else test + val
    if isinstance(model, Recorded):  # a file of predictions speaks only of the images that it was made for
        measured = {image.digest for image in sources.inputs.images}
        entries = [one for one in entries if one.image.digest in measured]
    return random.Random(0).sample(entries, _MOST) if len(entries) > _MOST else entries
