"""The whole of `adapt`: look, learn, judge, and only then change the project's model."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fieldpick.errors import InputError
from fieldpick.files import write_whole
from fieldpick.images import ImageRef
from fieldpick.labels import CONFIDENT
from fieldpick.models.outside.rescored import Rescored
from fieldpick.results import METRICS, Adapted, Batch, Shift
from fieldpick.store.images import Entry
from fieldpick.workflows import picking
from fieldpick.workflows.adapting import Wish, balancing, judging
from fieldpick.workflows.adapting.fields import Fields, strangeness, taken_in
from fieldpick.workflows.adapting.judging import Trial, Trials
from fieldpick.workflows.adapting.negatives import Alarm, alarms_in, labelled_empty
from fieldpick.workflows.adapting.rescoring import rescored, with_second_stage
from fieldpick.workflows.history import put_in_use
from fieldpick.workflows.opening import Opened, open_model
from fieldpick.workflows.training import Course, train
from fieldpick.workflows.workspace import BROUGHT, Workspace

_SHOWN = 12
_SPARE_RECALL, _LOWEST = 0.03, 0.02
_RATE, _RATE_ON_NEGATIVES = 0.3, 0.1  # of the usual learning rate


@dataclass(frozen=True)
class Findings:
    """What the page is made from."""

    result: Adapted
    metric: str
    strangest: list[tuple[float, Entry]]
    suspects: list[Alarm]


def adapt(space: Workspace, wish: Wish, page: Callable[[Findings], str]) -> Adapted:
    return _Adaptation(space, wish).done(page)


class _Adaptation:
    def __init__(self, space: Workspace, wish: Wish) -> None:
        self._space, self._wish, self._notes, self._folder = space, wish, list[str](), space.root / "adaptation"
        fact = space.store.fact(BROUGHT)
        remembered = wish.model is None and (space.lent or (fact and (fact["source"], fact["rename"])))
        self._named = remembered or (wish.model, wish.rename)
        opened = open_model(space, *self._named)  # what does not fit is refused before anything is added
        known = space.store.labels.classes()
        self._fields: Fields = taken_in(space, wish, self._notes)
        opened = opened if known == space.store.labels.classes() else open_model(space, *self._named)
        self._opened = with_second_stage(space, opened)
        self._notes += opened.notes
        last = space.store.rounds.last()
        in_use = not last or (opened.stored and opened.stored.path == space.model_file(last.id))
        self._rival = None if in_use else open_model(space)  # the project's model, where another is adapted
        self._trainable = bool(opened.stored) or isinstance(self._opened.model, Rescored)
        self._result = Adapted(
            False, "", None, self._folder / "adaptation.html", None, None, None, None, [], None, self._notes
        )

    def done(self, page: Callable[[Findings], str]) -> Adapted:
        space, wish, fields = self._space, self._wish, self._fields
        strange = strangeness(fields)
        if strange:
            distances, paths = np.array([one for one, _ in strange]), [one.image.address for _, one in strange[:_SHOWN]]
            shift = Shift(round(float(np.median(distances)), 2), round(float((distances > 1).mean()), 3), paths)
            self._update(shift=shift)
        alarms = self._negatives()
        new, old = (space.present(fields.labelled("pool", new=side), self._notes) for side in (True, False))
        weights = balancing.emphasis(old if wish.replay else [], new, {one.entry.id: one.score for one in alarms})
        if new and wish.replay and not any(map(space.store.labels.counts("pool").get, (one.id for one in old))):
            self._notes.append("No old image has labelled objects, so none was replayed. `fieldpick add` some.")
        if new and (wish.export or not self._trainable):
            dest = wish.export or self._folder / "set"
            self._update(exported=balancing.export(space, weights, dest, wish.format, self._notes))
        if new and self._trainable:
            self._learn(old, new, weights)
        else:
            self._stay(bool(new))
        suspects = [one for one in alarms if one.score >= CONFIDENT]
        self._update(
            suspects=[one.entry.image.address for one in suspects], batch=self._picked() if wish.pick else None
        )
        findings = Findings(self._result, METRICS[space.settings.task], strange[:_SHOWN], suspects[: 4 * _SHOWN])
        write_whole(self._result.page, page(findings))
        return self._result

    def _update(self, **fields: object) -> None:
        self._result = replace(self._result, **fields)  # type: ignore[arg-type]

    def _trials(self, opened: Opened) -> Trials:
        """On held-out images that neither model before has learnt from."""
        seen = {digest for one in (self._opened, self._rival) if one and one.stored for digest in one.stored.seen}
        sides = (self._space.present(self._fields.labelled("val", new=side), []) for side in (True, False))
        new, old = (
            Trial.of(self._space, opened.model, [one for one in own if one.image.digest not in seen]) for own in sides
        )
        return Trials(new, old)

    def _negatives(self) -> list[Alarm]:
        space = self._space
        entries = [one for one in space.store.images.all(ids=self._fields.said_empty) if one.state != "skipped"]
        if not entries:
            return []
        alarms, hits = alarms_in(space, self._opened.model, entries), self._trials(self._opened).reference.hits
        real = np.inf if self._wish.all_empty else float(np.median(hits)) if len(hits) else CONFIDENT
        alarms = labelled_empty(space, alarms, real)
        if withheld := [one.entry.image.name for one in alarms if one.withheld]:
            self._notes.append(
                f"{len(withheld):,} negatives look as if they hold a real object, such as {withheld[0]}, and were not "
                "learnt from. Look at them. If they are empty, run this again with --all-empty."
            )
        return alarms

    def _learn(self, old: list[Entry], new: list[Entry], weights: dict[ImageRef, float]) -> None:
        space, wish, opened, file = self._space, self._wish, self._opened, self._folder / "model.safetensors"
        if shift := self._result.shift:  # the rest takes a while
            space.progress.say(f"The new field lies at a distance of {shift.distance:g}. Adapting.")
        before = self._trials(opened)
        if not (before.reference.objects or wish.force):
            raise InputError(
                "No held-out image has a labelled object, so a model that finds nothing would look perfect. "
                "Add a few with `fieldpick add PATH --split val`, or use --force."
            )
        if isinstance(opened.model, Rescored):
            rescored(space, opened.model, old, new, file, wish.replay)
        elif opened.stored:
            counts = space.store.labels.counts("pool")
            rate = _RATE if any(counts[one.id] for one in new) else _RATE_ON_NEGATIVES
            course = Course(
                None, wish.minutes, wish.seed, start_from=opened.stored.path, emphasis=weights, rate=rate, into=file
            )
            self._notes += [note for note in train(space, course, time.monotonic()).notes if "Started from" not in note]
        self._judge(file, before, self._trials(open_model(space, file)), "The adapted model")

    def _judge(self, file: Path, before: Trials, after: Trials, name: str, lesson: str | None = None) -> None:
        """It has to be no worse than what it came from, nor than the project's model."""
        metric, least = METRICS[self._space.settings.task], self._opened.least(None)
        found, kept = before.found(least), self._threshold(before, after)
        was, now = before.standing(least, found), after.standing(kept.get("threshold", CONFIDENT), found)
        better, why = (
            judging.verdict(was, now, metric) if after is not before else (True, "Its weights are as they were.")
        )
        if self._rival and better:
            rival, own = self._trials(self._rival), self._rival.least(None)
            sides = (trials.standing(own, rival.found(own)) for trials in (rival, after))
            better, against = judging.verdict(next(sides), next(sides), metric)
            why = why if better else f"The project's own model does better. {against}"
        self._update(before=was, after=now, path=file, threshold=kept.get("threshold"))
        if better or self._wish.force:
            origin = "given a threshold" if after is before else "adapted"
            path = put_in_use(self._space, file, lesson, chosen_on_val=True, origin=origin, **kept).path
            self._update(
                adopted=True, path=path, verdict=f"{name} is in use{', as you insisted' * (not better)}. {why}"
            )
        else:
            self._update(verdict=f"{name} is not in use. {why} `fieldpick restore FILE` takes it all the same.")

    def _threshold(self, before: Trials, after: Trials) -> dict[str, float]:
        """For the recall that is or was asked for. Without one, it is lowered where objects would be lost."""
        stored, asked = self._opened.stored, self._wish.recall
        if recall := asked or (stored and stored.notes.get("recall")):
            try:
                return {"recall": recall, "threshold": judging.threshold_for(after, recall, self._notes)}
            except InputError as error:
                if asked and after is before:
                    raise
                self._notes.append(f"{error} The model keeps the recall that it had.")
        found, objects = before.found(self._opened.least(None)), before.reference.objects
        if self._space.settings.task == "semantic" or found - after.found(CONFIDENT) <= _SPARE_RECALL * objects:
            return {}
        return {"threshold": max(after.reference.threshold(found), _LOWEST)}

    def _stay(self, exported: bool) -> None:
        """No weights change; a threshold may."""
        opened, verdict = self._opened, "No new image to learn from has labels yet, so the model is as it was."
        if exported:
            verdict = f"fieldpick cannot train {opened.name}. Train it on the exported set, in its own tool."
        self._update(verdict=verdict)
        if self._wish.recall is None and not self._fields.labelled("val", new=True):
            return
        trials, file = self._trials(opened), opened.stored.path if opened.stored else self._folder / "model.safetensors"
        self._update(before=trials.standing(opened.least(None), trials.found(opened.least(None))))
        if self._wish.recall is not None and not self._trainable:
            self._update(threshold=judging.threshold_for(trials, self._wish.recall, self._notes))
        elif self._wish.recall is not None:
            if isinstance(opened.model, Rescored) and not opened.stored:
                rescored(self._space, opened.model, [], [], file)
            last = self._space.store.rounds.last()
            self._judge(file, trials, trials, "The model with this threshold", last.lesson if last else None)

    def _picked(self) -> Batch | None:
        """A quarter are held out, so that the next `adapt` can be judged on the new field."""
        space, wish, notes = self._space, self._wish, list[str]()
        model, rename = (None, {}) if self._result.adopted else self._named
        request = picking.Request(wish.pick, to=wish.to, seed=wish.seed, model=model, rename=rename, insist=bool(model))
        request = replace(request, among=self._fields.new - self._fields.said_empty)
        items, guide = picking.select(space, request, picking.adopt(space, request), notes)
        if not items:
            self._notes.append("No new image is left to pick.")
        return picking.handed_out(space, request, items, guide, notes) if items else None
