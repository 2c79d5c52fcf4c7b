"""Results in words."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fieldpick.results import (
    METRICS,
    Added,
    Batch,
    Collected,
    Comparison,
    Evaluation,
    Interval,
    PixelEvaluation,
    Saving,
    Simulation,
    Split,
    Stability,
    Status,
    Training,
    Written,
)

_MOST_LINES = 30


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def short(path: Path | str) -> str:
    """As the user would type it from here."""
    return shlex.quote(os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else str(path))


def added(result: Added) -> Iterator[str]:
    others = {"already known": result.known, "found in a new place": result.moved, "left out": len(result.left_out)}
    yield (
        f"Added {counted(result.added, 'image')}"
        + "".join(f", {count:,} {what}" for what, count in others.items() if count)
        + "."
    )
    if result.near_duplicates:
        yield f"About {result.near_duplicates:,} of them nearly repeat another; a batch takes one of each kind first."
    if result.labelled:
        yield f"Took the labels of {counted(result.labelled, 'image')}."
    yield from (f"Left out {problem}" for problem in result.left_out)
    yield from result.notes


def collected(result: Collected) -> Iterator[str]:
    skipped = f", {result.skipped:,} skipped" if result.skipped else ""
    yield f"Collected {counted(result.labelled, 'image')}{skipped}; {result.waiting:,} still out."
    if result.waiting and not result.labelled:
        yield "An image counts once it is changed or marked as reviewed."
        yield "If all are right as they are, use --accept-unchanged."
    yield from result.notes


def trained(result: Training) -> Iterator[str]:
    encoding = f", after {result.encoding_seconds:.0f} s of encoding" if result.encoding_seconds >= 1 else ""
    yield (
        f"Trained {short(result.path)} on {counted(result.images, 'image')} with {counted(result.objects, 'object')} "
        f"in {result.seconds:.0f} s{encoding}."
    )
    yield from result.notes


def evaluated(result: Evaluation | PixelEvaluation) -> Iterator[str]:
    yield from _object_scores(result) if isinstance(result, Evaluation) else _pixel_scores(result)
    if result.images_per_second:
        yield f"{result.model} takes {result.images_per_second:.3g} new images a second here."
    yield from result.notes


def _object_scores(result: Evaluation) -> Iterator[str]:
    yield (
        f"{_capital(result.metric)} {_score(result.ap, result.interval)}, "
        f"AP50 {_score(result.ap50, result.interval50)} "
        f"on {counted(result.images, f'{result.split} image')} with {counted(result.objects, 'object')}."
    )
    rows = [("class", "objects", "AP (95% interval)", "AP50")]
    for name, one in result.per_class.items():
        scores = (_score(one.ap, one.interval), _score(one.ap50)) if one.measured else ("not measured yet", "")
        rows.append((name, f"{one.objects:,}", *scores))
    yield from _table(rows)


def _pixel_scores(result: PixelEvaluation) -> Iterator[str]:
    yield (
        f"mIoU {_score(result.miou, result.interval)}, pixel accuracy {_score(result.accuracy)}, precision "
        f"{_score(result.precision)}, recall {_score(result.recall)} "
        f"on {counted(result.images, f'{result.split} image')}."
    )
    rows: list[tuple[str, ...]] = [
        ("class", "images", "IoU (95% interval)", "precision", "recall", "most often taken for")
    ]
    for name, one in result.per_class.items():
        count, other = max(
            ((n, other) for other, n in result.confusion[name].items() if other != name), default=(0, "")
        )
        scores: tuple[str, ...] = "not measured yet", "", "", ""
        if one.measured:
            mistaken = f"{other} ({count / one.pixels:.1%})" if count else ""
            scores = _score(one.iou, one.interval), _score(one.precision), _score(one.recall), mistaken
        rows.append((name, f"{one.images:,}", *scores))
    yield from _table(rows)


def stability(result: Stability) -> Iterator[str]:
    yield f"The {result.measure} of {counted(result.images, 'image')}, against that from {result.reference} passes:"
    rows = [(str(count), f"{one.difference:.2g}", f"{one.agreement:.2f}") for count, one in result.passes.items()]
    yield from _table([("passes", "mean difference", "rank correlation"), *rows])
    if result.enough:
        yield f"From {result.enough} passes on, the images keep their order (0.95 or more)."
    else:
        yield f"Even {max(result.passes)} passes leave the images' order in doubt: use more, or --strategy auto."
    yield from result.notes


def batch(result: Batch, command: str) -> Iterator[str]:
    if result.collected:
        yield from collected(result.collected)
    if result.training:
        yield from trained(result.training)
    if result.evaluation:
        yield from evaluated(result.evaluation)
    if result.batch is None:
        yield "No image is left to pick."
        return
    prelabels = sum(one.prelabels for one in result.images)
    yield f"Picked {counted(len(result.images), 'image')}, with {counted(prelabels, 'pre-label')}:"
    yield from handed_out(result, command)
    yield f"Then:        {command} next {len(result.images)}"


def audited(result: Batch, command: str) -> Iterator[str]:
    if result.batch is None:
        yield from ["No label is in doubt.", *result.notes]
        return
    yield f"Check {counted(len(result.images), 'image')}, the most doubtful first. Their labels count meanwhile."
    yield from handed_out(result, command)
    if result.page:
        yield f"Pictures:    {short(result.page)}"
    yield f"Then:        {command} collect"


def handed_out(result: Batch, command: str) -> Iterator[str]:
    assert result.batch
    yield from _table([(one.name, one.reason) for one in result.images[:_MOST_LINES]])
    if len(result.images) > _MOST_LINES:
        yield f"  ... `{command} report` shows them all."
    yield from result.notes
    folders = sorted({result.batch / (one.labeller or "") for one in result.images})
    yield from (
        f"Label them:  {step}" for step in result.urls or [result.opening.format(folder=short(one)) for one in folders]
    )
    yield f"             If an image needs no change, or is empty, {result.passing}."


def written(result: Written) -> Iterator[str]:
    total = counted(sum(result.objects.values()), "object")
    yield f"Wrote {total} on {counted(result.images, 'image')} to {short(result.path)}."
    many = len(result.objects) > _MOST_LINES
    yield from objects({name: count for name, count in result.objects.items() if count or not many})
    yield from (f"Left out {problem}" for problem in result.left_out)
    yield from result.notes


def objects(counts: Mapping[str, int]) -> Iterator[str]:
    return _table([(name, f"{count:,}") for name, count in counts.items()])


def split(result: Split) -> Iterator[str]:
    rows = {"images": result.images, "groups": result.groups}
    rows |= {name: {side: own[name] for side, own in result.objects.items()} for name in result.objects["pool"]}
    sides = [side for side in ("pool", "val", "test", "gap") if side in result.images]
    yield from _table(
        [
            ("", *sides),
            *((name, *(f"{row[side]:,}" if side in row else "" for side in sides)) for name, row in rows.items()),
        ]
    )
    yield from result.notes


def status(result: Status, command: str) -> Iterator[str]:
    yield f"{result.path} ({result.task})"
    order: tuple[str, ...] = "pool", "val", "test", "gap"
    splits = {split: result.splits[split] for split in order if split in result.splits}
    rows = [
        (name, *(f"{count:,}" for count in counts.values()))
        for name, counts in {**splits, "all": result.images}.items()
    ]
    yield from _table([("images", *result.images), *rows])
    if result.objects:
        yield ("Regions: " if result.task == "semantic" else "Objects: ") + ", ".join(
            f"{name} {count:,}" for name, count in result.objects.items()
        )
    if result.rounds:
        score = "" if result.ap is None else f"; {METRICS[result.task]} {result.ap:.1f}, AP50 {result.ap50:.1f} on val"
        score += "" if result.miou is None else f"; mIoU {result.miou:.1f} on val"
        yield f"Model: round {result.rounds}{score}"
    if result.forecast:
        gains = (f"{one.labels} more labels: {_score(one.points, one.range)}" for one in result.forecast.gains)
        if result.forecast.gains:
            yield f"Likely gain in {METRICS[result.task]}: {'; '.join(gains)}"
        yield result.forecast.advice
    if result.brought:
        yield f"Picking and pre-labelling with {result.brought}, until the project's model beats it"
    yield from (f"Out: {counted(count, 'image')} in {short(folder)}" for folder, count in result.batches.items())
    yield from (f"Leak: {leak}" for leak in result.leaks)
    yield f"Next: {result.next.replace('fieldpick', command, 1)}"
    yield f"      {result.advice}"


def compared(result: Comparison) -> Iterator[str]:
    where = " of a drawn field, not photographs:" if result.drawn else ":"
    yield f"{_capital(result.metric)}{' (AP50)' * bool(result.ap)} on held-out images{where}"
    rows = [
        (name, *(f"{ap:.1f} ({ap50:.1f})" for ap, ap50 in zip(scores, result.ap50[name], strict=True)))
        for name, scores in result.ap.items()
    ]
    rows += [(name, *map(_score, scores)) for name, scores in result.miou.items()]
    yield from _table([("labels", *map(str, result.labels)), *rows])
    yield "This is one run of each; another seed moves the scores by a few points."
    yield f"Report: {short(result.path)}"


def simulated(result: Simulation) -> Iterator[str]:
    yield (
        f"{_capital(result.metric)} on {counted(result.held_out, 'held-out image')}, "
        f"as the mean of {counted(result.repeats, 'run')}. Scores that share a letter do not differ clearly."
    )
    sizes = [point.labels for point in next(iter(result.curves.values()))]
    rows = [
        (name, *(f"{point.score:.1f} {point.letters}" for point in curve), *[""] * (len(sizes) - len(curve)))
        for name, curve in result.curves.items()
    ]
    yield from _table([("labels", *(f"{size:,}" for size in sizes)), *rows])
    if result.savings:
        yield "Saving: how many times the labels random needs for the same score. Under 1 is worse than random."
        ends = [
            (name, f"{own[-1].labels:,}", _saving(own[-1]), f"{own[-1].in_objects:.2f}")
            for name, own in result.savings.items()
        ]
        yield from _table([("", "at", "in images (95% interval)", "in objects"), *ends])
    yield from result.notes
    yield f"Report: {short(result.path)}"
    yield f"Scores: {short(result.csv)}"


def _saving(one: Saving) -> str:
    ends = " or less" * one.open_below, " or more" * one.open_above
    interval = f" ({one.interval[0]:.2f}{ends[0]} to {one.interval[1]:.2f}{ends[1]})" if one.interval else ""
    return f"{one.bound or ''} {one.ratio:.2f}{interval}".strip()


def _capital(metric: str) -> str:
    return metric[0].upper() + metric[1:] if metric.endswith("AP") else metric


def _score(value: float | None, interval: Interval | None = None) -> str:
    return f"{value:.1f}" + (f" ({interval[0]:.1f} to {interval[1]:.1f})" if interval else "")


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def labelling(project: Path, url: str, result: Added | None) -> Iterator[str]:
    yield from added(result) if result else ()
    yield f"The project is {short(project)}."
    yield f"Label at {url}"
    yield "Every edit is saved at once. Ctrl-C stops the server, and the same command carries on."
