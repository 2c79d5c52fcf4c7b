"""What a simulation compares. What does not fit is refused here, before any work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

from fieldpick.errors import InputError, choose
from fieldpick.options import Recipe, Uncertainty
from fieldpick.picking import Strategy
from fieldpick.picking.registry import SIMULATED

BASELINE = "random"
_MOST_REPEATS, _MOST_ARMS, _MOST_SIZES, _MOST_STEPS = 100, 50, 100, 1_000_000
_TRAINING = {"full": False, "plain": True}
_SWEEPS = {"dropout": float, "passes": int, "batch": int, "combine": str, "training": str, "steps": int}


@dataclass(frozen=True)
class Arm:
    """A strategy with its settings: one curve."""

    name: str
    strategy: str
    own: Strategy | None  # one that is not in the registry
    recipe: Recipe
    uncertainty: Uncertainty
    plain: bool
    batch: int | None = None  # the most images in a round after the first
    steps: int | None = None  # in place of the plan's

    def rounds(self, sizes: Sequence[int]) -> list[int]:
        """The number of labels after each round."""
        between = range(sizes[0], sizes[-1], self.batch) if self.batch else ()
        return sorted({*sizes, *between})


@dataclass(frozen=True)
class Plan:
    arms: Sequence[Arm]  # the first is the baseline
    sizes: Sequence[int]
    seeds: Sequence[int]
    model: str | None
    steps: int | None  # of a round
    afresh: bool  # every round trains from nothing

    def __post_init__(self) -> None:
        sizes = list(self.sizes)
        if not 0 < len(sizes) <= _MOST_SIZES or sizes[0] < 1 or sizes != sorted({int(size) for size in sizes}):
            raise InputError(
                f"The sizes are {','.join(map(str, sizes)) or 'missing'}. "
                f"Give up to {_MOST_SIZES} whole numbers that rise, such as 20,40,80."
            )
        if self.steps is not None and not 0 < self.steps <= _MOST_STEPS:
            raise InputError(f"Cannot train for {self.steps} steps. Give 1 to {_MOST_STEPS:,}.")


def seeds(first: int, repeats: int) -> range:
    if not 0 < repeats <= _MOST_REPEATS:
        raise InputError(f"Cannot run {repeats} repeats. Give 1 to {_MOST_REPEATS}.")
    return range(first, first + repeats)


def arms(
    strategies: Mapping[str, Strategy | None],
    sweep: Mapping[str, Sequence[Any]],
    recipe: Recipe,
    uncertainty: Uncertainty,
    plain: bool,
) -> list[Arm]:
    """Random with the settings as given, then each other strategy with each mix of the swept values."""
    for name, own in strategies.items():
        own or choose("strategy", name, SIMULATED)
    if sweep and set(strategies) <= {BASELINE}:
        raise InputError(f"A sweep varies the strategies other than {BASELINE}. Name one with --strategies.")
    options = [[(name, _value(name, text)) for text in dict.fromkeys(values)] for name, values in sweep.items()]
    if not all(options):
        raise InputError("A sweep needs values, as in --sweep passes=5,20.")
    found = [Arm(BASELINE, BASELINE, None, recipe, uncertainty, plain)]
    for (name, own), settings in product(strategies.items(), product(*options)):
        if name != BASELINE:
            found.append(_varied(Arm(name, name, own, recipe, uncertainty, plain), dict(settings)))
        if len(found) > _MOST_ARMS:
            raise InputError(f"That is over {_MOST_ARMS} curves. Sweep fewer values at a time.")
    return found


def _value(name: str, given: object) -> Any:
    kind = choose("setting to sweep", name, _SWEEPS)
    try:
        return kind(str(given))
    except ValueError:
        raise InputError(f"--sweep {name}: {given} is not a {'whole ' * (kind is int)}number.") from None


def _varied(arm: Arm, settings: Mapping[str, Any]) -> Arm:
    def of(kind: Any) -> dict[str, Any]:
        return {one.name: settings[one.name] for one in fields(kind) if one.name in settings}

    for name in settings.keys() & {"batch", "steps"}:
        if not 0 < settings[name] <= _MOST_STEPS:
            raise InputError(f"--sweep {name}: it is {settings[name]}, and must be from 1 to {_MOST_STEPS:,}.")
    return replace(
        arm,
        name=" ".join([arm.name, *(f"{name}={value}" for name, value in settings.items())]),
        recipe=replace(arm.recipe, **of(Recipe)),
        uncertainty=replace(arm.uncertainty, **of(Uncertainty)),
        plain=choose("training", settings["training"], _TRAINING) if "training" in settings else arm.plain,
        batch=settings.get("batch"),
        steps=settings.get("steps"),
    )
