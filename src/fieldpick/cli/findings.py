"""What `measure` and `adapt` found, in words."""

from collections.abc import Iterator

from fieldpick.cli.wording import batch, counted, short
from fieldpick.results import Measured

_LISTED = 8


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
