"""Checks on the values in a label file, shared by the readers."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fieldpick.errors import InputError

_FARTHEST = 200_000  # pixels; no image reaches this far


@contextmanager
def reading(path: Path, place: str) -> Iterator[None]:
    """Turn whatever a malformed entry raises into a message that says where it is."""
    try:
        yield
    except (KeyError, ValueError, TypeError, IndexError, AttributeError, OSError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{path}, {place}: {cause}. Correct it, or save the file again from its tool.") from error


def coordinates(values: Any) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if not all(abs(number) < _FARTHEST for number in numbers):
        raise ValueError(f"a coordinate is not a number within {_FARTHEST:,} pixels")
    if len(numbers) % 2:
        raise ValueError("its coordinates do not come in pairs")
    return numbers


def side(value: Any) -> int:
    """A width or height; 0 if it is not given."""
    return int(coordinates([value or 0, 0])[0])


def class_name(value: Any) -> str:
    name = "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
    if not name:
        raise ValueError("it has no class name")
    return name


def certainty(value: Any) -> float | None:
    return None if value is None else float(value)


def others(entry: dict[str, Any], known: set[str]) -> dict[str, Any]:
    """The keys that only the format's own tools understand, to hand back to them."""
    return {key: value for key, value in entry.items() if key not in known and value not in (None, "", {}, [])}
