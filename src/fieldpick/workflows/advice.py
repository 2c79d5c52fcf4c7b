"""What more labels are likely to add, and whether to stop. It reads the stored scores alone."""

from fieldpick.results import Forecast, Gain, headline
from fieldpick.store import Store
from fieldpick.store.rounds import Round

_AHEAD = 50, 200
_LEARNT_LITTLE = 10  # below this score a curve has not taken off, and its slope says nothing
_FEWEST_ROUNDS = 3
_UNKNOWN_ERROR = 6.0  # of a score from too few groups for an interval


def landmarks(store: Store) -> list[Round]:
    """Rounds of the latest kind with about a quarter and a half of the labels, and the latest, in that order."""
    last = store.rounds.last()
    if last is None:
        return []
    earlier = {one.images: one for one in store.rounds.all() if one.model == last.model and one.images < last.images}
    chosen = [last]
    for share in (0.5, 0.25)[: len(earlier)]:
        chosen.append(earlier.pop(min(earlier, key=lambda images: abs(images - share * last.images))))
    return sorted(chosen, key=lambda one: one.images)


def forecast(store: Store) -> Forecast | None:
    last, truth = store.rounds.last(), store.labels.signature("val")
    latest = last and store.rounds.score(last.id, "val")
    if not (last and latest):
        return None
    if headline(latest) < _LEARNT_LITTLE:
        return Forecast([], False, "The model has learnt too little for a forecast. Label more, or train for longer.")
    from fieldpick.metrics.forecast import (
        levelled_off,
        outlook,
    )  # here, so that `status` without a score needs no NumPy

    curve = {last.images: headline(latest)}
    if current := store.rounds.score(last.id, "val", truth):  # scores on other val labels would not compare
        for one in store.rounds.all():
            score = one.model == last.model and one.images < last.images and store.rounds.score(one.id, "val", truth)
            curve |= {one.images: headline(score)} if score else {}
    sizes, interval = sorted(curve), latest["interval"]
    error = (interval[1] - interval[0]) / 4 if interval else _UNKNOWN_ERROR
    views = [outlook(sizes, [curve[size] for size in sizes], error, more) for more in _AHEAD]
    gains = [Gain(more, one.points, (one.low, one.high)) for more, one in zip(_AHEAD, views, strict=True)]
    if unmeasured := [name for name in store.labels.classes() if not latest["per_class"].get(name, {}).get("measured")]:
        names = ", ".join(unmeasured[:5]) + (f" and {len(unmeasured) - 5:,} more" if len(unmeasured) > 5 else "")
        return Forecast(gains, False, f"Do not stop yet: val has too little of {names} to measure it.")
    if len(sizes) < _FEWEST_ROUNDS or 2 * sizes[0] > sizes[-1] or not (current and interval):
        return Forecast(gains, False, "It is too early to tell when to stop, and this forecast is a rough one.")
    if levelled_off(sizes, [curve[size] for size in sizes], error):
        return Forecast(gains, True, "You can stop: even twice the labels are likely to add under two points.")
    return Forecast(gains, False, "More labels are likely to help.")
