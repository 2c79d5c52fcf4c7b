"""From the runs' scores to curves, savings and tests."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from fieldpick.files import spreadsheet_text
from fieldpick.metrics.intervals import FEWEST_GROUPS
from fieldpick.metrics.saving import needed, needed_range
from fieldpick.metrics.significance import letter_groups, mean_interval, paired
from fieldpick.metrics.summary import FEWEST_OBJECTS
from fieldpick.results import METRICS, CurvePoint, PairedTest, Saving, Simulation
from fieldpick.workflows.simulation.plan import BASELINE, Plan
from fieldpick.workflows.simulation.run import Field, Point
from fieldpick.workflows.simulation.running import Points

_RARE = 0.2  # of the commonest class's objects


def findings(points: Points, field: Field, plan: Plan, folder: Path, notes: list[str]) -> Simulation:
    counts = Counter(one.label for entry in field.pool for one in field.labels[entry.image].targets)
    rare = {name: counts[name] for name in field.classes if 0 < counts[name] < _RARE * max(counts.values())}
    scores = {name: np.array([[point.score for point in run] for run in runs]) for name, runs in points.items()}
    anova, letters, tests = {}, dict[tuple[str, int], str](), []
    for column, size in enumerate(plan.sizes if len(plan.seeds) > 1 and len(points) > 1 else ()):
        anova[size], groups = letter_groups(np.array([table[:, column] for table in scores.values()]))
        letters |= {(name, size): group for name, group in zip(scores, groups, strict=True)}
        for first, second in combinations([*list(scores)[1:], BASELINE], 2):
            pair = scores[first][:, column], scores[second][:, column]
            tests.append(PairedTest(size, first, second, float(np.mean(pair[0] - pair[1])), *paired(*pair)))
    curves = {
        name: [
            _mean(own, scores[name][:, column - 1] if column else None, rare, letters.get((name, own[0].labels), ""))
            for column, own in enumerate(zip(*runs, strict=True))
        ]
        for name, runs in points.items()
    }
    savings = {name: _savings(points, curves, name) for name in points if name != BASELINE}
    if len(plan.seeds) == 1:
        notes.append("This is one run of each, and seeds differ by a few points. Intervals need --repeats 2 or more.")
    unclear = [name for name, own in savings.items() if (ends := own[-1].interval) and ends[0] <= 1 <= ends[1]]
    if unclear:
        notes.append(f"No clear difference from random: {', '.join(unclear)}. More --repeats or --steps may show one.")
    tested = Counter(one.label for entry in field.held_out for one in field.labels[entry.image].targets)
    if unlearnt := [name for name in tested if not counts[name]]:
        notes.append(f"The pool has none of these, so they score 0 for every strategy: {', '.join(unlearnt)}.")
    if unmeasured := [name for name in counts if tested[name] < FEWEST_OBJECTS]:
        notes.append(f"The held-out images have too few of these to measure them: {', '.join(unmeasured)}.")
    if len(set(field.groups)) < FEWEST_GROUPS:
        notes.append("The held-out images are too few or too alike to resample. Intervals show only the seeds' luck.")
    return Simulation(
        *(folder / "report.html", folder / "scores.csv", METRICS[field.settings.task], field.model, field.steps),
        *(len(plan.seeds), len(field.pool), len(field.held_out), rare),
        {BASELINE: 1.0} | {name: own[-1].ratio for name, own in savings.items()},
        savings=savings,
        curves=curves,
        anova=anova,
        paired=tests,
        notes=notes,
    )


def table(points: Points, plan: Plan, classes: Sequence[str]) -> str:
    """CSV with a row for each strategy, seed and size."""
    text = io.StringIO()
    rows = csv.writer(text)
    by_class = [spreadsheet_text(f"{what} {name}") for what in ("objects", "score") for name in classes]
    rows.writerow(["strategy", "seed", "labels", "objects", "score", "ap50", "iou", *by_class])
    for name, runs in points.items():
        for seed, run in zip(plan.seeds, runs, strict=True):
            for one in run:
                scores = [one.score, one.ap50, one.overlap, *map((one.per_class or {}).get, classes)]
                cells = [None if score is None else round(score, 3) for score in scores]
                head = spreadsheet_text(name), seed, one.labels, sum(one.objects.values())
                rows.writerow([*head, *cells[:3], *map(one.objects.get, classes), *cells[3:]])
    return text.getvalue()


def _mean(own: Sequence[Point], before: np.ndarray | None, rare: Mapping[str, int], letters: str) -> CurvePoint:
    scores, repeated = np.array([one.score for one in own]), len(own) > 1

    low, high = mean_interval(scores) if repeated else (0, 0)

    def mean(values: list[Any]) -> Any:
        """A run without a model counts as 0."""
        known = [value for value in values if value is not None]
        return (np.sum(known, 0) / len(own)).round(2).tolist() if known else None

    classes = dict.fromkeys(name for one in own for name in one.per_class or ())
    return CurvePoint(
        *(own[0].labels, float(scores.mean()), (max(low, 0), min(high, 100)) if repeated else None, scores.tolist()),
        mean([sum(one.objects.values()) for one in own]),
        mean([sum(one.objects[name] for name in rare) for one in own]),
        {name: mean([(one.per_class or {}).get(name) for one in own]) for name in classes},
        letters,
        paired(scores, before)[1] if repeated and before is not None else None,
        *(mean([getattr(one, name) for one in own]) for name in ("ap50", "overlap", "precisions")),
    )


def _savings(points: Points, curves: Mapping[str, Sequence[CurvePoint]], name: str) -> list[Saving]:
    sizes, objects = zip(*((point.labels, point.objects) for point in curves[BASELINE]), strict=True)
    means, savings = np.array([point.score for point in curves[BASELINE]]), []
    count = max(len(point.draws or [0]) for runs in points.values() for run in runs for point in run)
    baseline, own = (
        np.array([[point.draws or [0] * count for point in run] for run in points[side]]) for side in (BASELINE, name)
    )
    for column, point in enumerate(curves[name]):
        labels, bound = needed(sizes, means, point.score)
        low, high = needed_range(sizes, baseline, own[:, column])
        interval = round(low.labels / point.labels, 2), round(high.labels / point.labels, 2)
        savings.append(
            Saving(
                *(point.labels, round(labels / point.labels, 2), bound, interval if len(own) > 1 else None),
                *(low.bound == "at most", high.bound == "at least"),
                round(float(np.interp(labels, sizes, objects)) / max(point.objects, 1), 2),
            )
        )
    return savings
