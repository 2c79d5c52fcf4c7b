"""Errors that a user can put right. Anything else is a bug and keeps its traceback."""


class FieldpickError(Exception):
    """Base of the errors that front ends show without a traceback."""


class InputError(FieldpickError):
    """A problem in a file or an argument. The message names the file, the cause and the fix."""


class ImageError(InputError):
    """One image cannot be read; work on the others can go on."""
