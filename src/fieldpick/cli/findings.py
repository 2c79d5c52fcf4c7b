"""What `measure` and `adapt` found, in words."""

from collections.abc import Iterator, Sequence

from fieldpick.cli.wording import batch, counted, handed_out, short
from fieldpick.results import Adapted, Figures, Kept, Measured

_LISTED = 8
_SETS = {"with_objects": "New, with objects", "all": "New, all", "source": "Old field"}
_FIGURES = {
    "images": "images",
    "ap": "AP or mIoU",
    "precision": "precision",
    "recall": "recall",
    "false_alarms": "false alarms",
}


def measured(result: Measured, command: str) -> Iterator[str]:
    yield f"Wrote {counted(result.rows, 'row')} for {counted(result.images, 'image')} to {short(result.path)}."
    if result.empty:
        yield f"{result.empty:,} of the images have no value; the column `reason` says why."
    for trait, fit in list(result.validation.items())[:_LISTED]:
        r2 = "" if fit.r2 is None else f"R² {fit.r2:.3f}, "
        yield f"{trait} on {counted(fit.count, 'held-out image')}: {r2}MAE {fit.mae:.3g}, bias {fit.bias:+.2g}."
    if widths := result.intervals:
        yield (
            f"The {widths.level:.0%} intervals are {widths.width:.3g} wide on average. "
            f"With one width for all, it would be {widths.constant_width:.3g}."
        )
    for one in result.contrasts:
        means = f"{result.trait}: {one.first} {one.means[0]:.3g}, {one.second} {one.means[1]:.3g}"
        verdict = "too few plots to test" if one.p is None else f"p = {one.p:.2g}"
        yield f"{means} ({one.test}, {one.plots[0]} and {one.plots[1]} plots): {verdict}."
    if names := result.not_two:
        more = f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)
        yield f"These do not have exactly two wholes, so they have no sides: {', '.join(names[:_LISTED])}{more}."
    yield from (f"Left out {problem}" for problem in result.left_out)
    yield from result.notes
    if result.page:
        yield f"Look at {short(result.page)}"
    if result.batch:
        yield from batch(result.batch, command)


def adapted(result: Adapted, command: str) -> Iterator[str]:
    if result.shift:
        yield (
            f"{result.shift.unfamiliar:.0%} of the new images are unlike any labelled one. "
            f"Their usual distance is {result.shift.distance:g}, where the labelled ones lie within 1."
        )
    if before := result.before:
        yield f"{'On held-out images':<24}" + "".join(f"{title:>16}" for title in _FIGURES.values())
        for key, title in _SETS.items():
            if getattr(before, key):
                sides = [getattr(one, key) for one in (before, result.after) if one]
                yield f"{title:<24}" + "".join(f"{_change(sides, name):>16}" for name in _FIGURES)
        if result.after and before.false_alarms_at_equal_recall is not None:
            both = (f"{one.false_alarms_at_equal_recall:g}" for one in (before, result.after))
            yield f"At equal recall, false alarms an image: {' to '.join(both)}"
    if result.suspects:
        yield f"The model saw something in {len(result.suspects):,} of the negatives. Look at them: one may be real."
    if result.threshold is not None:
        yield f"Objects are kept from a certainty of {result.threshold:.3g}. This is no certified safety system."
    yield from result.notes
    yield result.verdict.replace("FILE", short(result.path)) if result.path else result.verdict
    if result.exported:
        yield f"The balanced set is {short(result.exported)}."
    yield f"Look at {short(result.page)}"
    if result.batch:
        yield f"Picked {counted(len(result.batch.images), 'image')}:"
        yield from handed_out(result.batch, command)
        yield f"Then:        {command} collect, and this `adapt` again"


def models(kept: Sequence[Kept]) -> Iterator[str]:
    for one in kept:
        score = "" if one.score is None else f", {one.score:.1f} on val"
        score += "" if one.threshold is None else f", threshold {one.threshold:.3g}"
        use = "  (in use)" * (one is kept[-1])
        what = f"{one.model}, {one.origin}, from {counted(one.images, 'image')}"
        yield f"{one.number:>3}  {one.created}  {what}{score}{use}"
    if not kept:
        yield "There is no model yet."


def _change(sides: Sequence[Figures], name: str) -> str:
    values = [getattr(one, name) for one in sides][: 1 if name == "images" else 2]
    return " to ".join(
        "-" if value is None else f"{value:.3g}" if name != "images" else f"{value:,}" for value in values
    )
