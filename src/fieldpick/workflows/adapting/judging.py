"""Before and after: a model on the held-out images of both fields, and whether the new one may take over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldpick.errors import InputError
from fieldpick.labels.moving import patches
from fieldpick.metrics.precision import match_image
from fieldpick.models import Model
from fieldpick.results import Figures, Standing
from fieldpick.store.images import Entry
from fieldpick.workflows.evaluating import Outcome, compared, summarised
from fieldpick.workflows.workspace import Workspace

_SPARE_POINTS = 2.0  # that the old field may lose


class Tally(NamedTuple):
    """Of one image, at IoU 0.5."""

    outcome: Outcome
    objects: int
    hits: list[float]  # certainties
    alarms: list[float]


@dataclass(frozen=True)
class Trial:
    space: Workspace
    tallies: list[Tally]

    @classmethod
    def of(cls, space: Workspace, model: Model, entries: Sequence[Entry]) -> Trial:
        truth = {entry.id: labels for entry in entries if (labels := space.store.labels.of(entry.id))}
        return cls(space, [_tally(one, space.settings.task) for one in compared(space, model, entries, truth)])

    @property
    def objects(self) -> int:
        return sum(one.objects for one in self.tallies)

    @property
    def hits(self) -> np.ndarray:
        """The surest first."""
        return -np.sort([-score for one in self.tallies for score in one.hits])

    def alarms(self, threshold: float) -> int:
        return sum(score >= threshold for one in self.tallies for score in one.alarms)

    def threshold(self, found: int) -> float:
        """The highest at which so many objects are found; 0 if they never are."""
        return math.inf if not found else float(self.hits[found - 1]) if found <= len(self.hits) else 0.0

    def with_objects(self) -> Trial:
        return Trial(self.space, [one for one in self.tallies if one.objects])

    def figures(self, threshold: float) -> Figures | None:
        if not self.tallies:
            return None
        hits, alarms, count = int((self.hits >= threshold).sum()), self.alarms(threshold), len(self.tallies)
        if not self.objects:
            return Figures(count, 0, None, None, None, None, round(alarms / count, 3))
        scores = summarised(self.space, "val", (one.outcome for one in self.tallies), [0] * count, []).evaluation
        return Figures(
            *(count, self.objects, scores.score, getattr(scores, "ap50", None)),
            precision=round(100 * hits / (hits + alarms), 1) if hits + alarms else None,
            recall=round(100 * hits / self.objects, 1),
            false_alarms=round(alarms / count, 3),
        )


class Trials(NamedTuple):
    new: Trial
    old: Trial

    @property
    def reference(self) -> Trial:
        """Where recall is measured."""
        return self.new if self.new.objects else self.old

    def found(self, threshold: float) -> int:
        return int((self.reference.hits >= threshold).sum())

    def standing(self, threshold: float, found: int) -> Standing:
        """`found` is how many of the reference's objects the model before had found."""
        by_pixels = self.new.space.settings.task == "semantic"
        equal, comparable = threshold if by_pixels else self.reference.threshold(found), by_pixels or found
        alarms = round(self.new.alarms(equal) / len(self.new.tallies), 3) if self.new.tallies and comparable else None
        with_objects, every, source = (one.figures(threshold) for one in (self.new.with_objects(), self.new, self.old))
        return Standing(with_objects, every, source, alarms)


def threshold_for(trials: Trials, recall: float, notes: list[str]) -> float:
    """By the conformal rank, so that a further object is found with at least that chance."""
    trial = trials.reference
    needed = math.ceil(round((trial.objects + 1) * recall, 9))
    if needed > trial.objects:
        raise InputError(
            f"A recall of {recall:.1%} cannot be shown on {trial.objects:,} held-out objects. "
            "Label more val images, or ask for less."
        )
    if needed > len(trial.hits):
        raise InputError(
            f"No threshold gives a recall of {recall:.1%}: at best the model finds {len(trial.hits):,} of "
            f"{trial.objects:,} held-out objects. Ask for less, or label more of the new field."
        )
    if trial is trials.old and trials.new.tallies:
        notes.append("The threshold was set on the old field, since no object of the new one is held out.")
    return trial.threshold(needed)


def verdict(before: Standing, after: Standing, metric: str) -> tuple[bool, str]:
    """The new field must not get worse, and the old one may lose a little, or as much as the new one gains."""
    gain, loss = _change(before.all, after.all), -(_change(before.source, after.source) or 0)
    was, now = before.false_alarms_at_equal_recall, after.false_alarms_at_equal_recall
    if gain is not None and gain < 0:
        return False, f"Its {metric} on the new field is {-gain:.1f} lower."
    if gain is None and was is not None and now is not None and now > was:
        return False, "It has more false alarms on the new field, at equal recall."
    if loss > max(_SPARE_POINTS, gain or 0):
        return False, f"Its {metric} on the old field is {loss:.1f} lower."
    if gain is not None:
        return True, f"Its {metric} on the new field is {gain:.1f} higher."
    if was is None:
        return True, "It keeps its score on the old field. The held-out images show nothing about the new one."
    return True, f"At equal recall it has {now:g} false alarms an image, where there were {was:g}."


def _change(before: Figures | None, after: Figures | None) -> float | None:
    return after.ap - before.ap if before and after and before.ap is not None and after.ap is not None else None


def _tally(outcome: Outcome, task: str) -> Tally:
    truth, found = (patches(one) if one.class_map else one for one in (outcome.truth, outcome.predicted))
    own = match_image(truth, found, boxes=task == "boxes").values()
    hits = [score for one in own for score in one.scores[one.found[0] >= 0].tolist()]
    alarms = [score for one in own for score in one.scores[(one.found[0] < 0) & ~one.excused[0]].tolist()]
    return Tally(outcome, len(truth.targets), hits, alarms)
