"""Errors that a user can put right. Anything else is a bug and keeps its traceback."""

from collections.abc import Mapping


class FieldpickError(Exception):
    """Base of the errors that front ends show without a traceback."""


class InputError(FieldpickError):
    """A problem in a file or an argument. The message names the file, the cause and the fix."""


class ImageError(InputError):
    """One image cannot be read; work on the others can go on."""


class BusyError(InputError):
    """Another command holds the project. The same call may succeed later."""


class StaleError(InputError):
    """The labels were changed by someone else since they were read. Nothing was saved."""


def choose[T](kind: str, name: str, options: Mapping[str, T]) -> T:
    """Look a name up in a registry."""
    if name not in options:
        raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]
