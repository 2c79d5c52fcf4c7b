"""Checks on the API's arguments, made before any work starts."""

from collections.abc import Sequence
from pathlib import Path

from fieldpick.errors import InputError, choose
from fieldpick.images import Sampling

PathLike = str | Path
_LONGEST_MINUTES = 7 * 24 * 60


def many(values: PathLike | Sequence[PathLike]) -> list[str]:
    """One name or path is as good as a list of one."""
    return [str(value) for value in ([values] if isinstance(values, str | Path) else values)]


def check_choice(kind: str, value: str | None, *options: str) -> None:
    if value is not None:
        choose(kind, value, dict.fromkeys(options))


def check_training(minutes: float | None, seed: int) -> None:
    if minutes is not None and not 0 < minutes <= _LONGEST_MINUTES:
        raise InputError(f"Cannot train for {minutes} minutes. Give more than 0 and at most {_LONGEST_MINUTES:,}.")
    check_seed(seed)


def check_share(name: str, share: float | None) -> None:
    if share is not None and not 0 <= share <= 1:
        raise InputError(f"The {name} is {share}; it must be from 0 to 1.")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise InputError(f"The seed is {seed}; it must be a whole number from 0 up.")


def sampling(every: float, window: int | None, bands: Sequence[int | str]) -> Sampling:
    if not 0.001 <= every < 10**6:
        raise InputError(f"Cannot take a frame every {every} seconds. Give a number from 0.001 up.")
    if window is not None and not 64 <= window <= 8192:
        raise InputError(f"A window cannot be {window} pixels wide. Give 64 to 8192.")
    return Sampling(
        float(every),
        window,
        tuple(str(band).strip() for band in (bands.split(",") if isinstance(bands, str) else bands)),
    )
