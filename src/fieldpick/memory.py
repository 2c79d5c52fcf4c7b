"""Keeping Python's collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def no_collecting() -> Iterator[None]:
    """For making many values that hold no cycles. Looking for some again and again takes a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # into the oldest generation, or the next collection would go through them all
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()
