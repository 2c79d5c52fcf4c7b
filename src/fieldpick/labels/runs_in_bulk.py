"""Many compressed COCO masks to bitmaps at once. A test holds it equal to `runs.from_columns`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fieldpick.labels import MAX_PIXELS, Bitmap


def from_strings(strings: Sequence[str], sizes: Sequence[Any]) -> list[Bitmap | None]:
    """`from_columns` of many compressed masks at once, each with its [height, width]: one by one, NumPy's calls
    cost far more than their work. A mask that is empty, faulty or runs from one column into the next gives None."""
    found: list[Bitmap | None] = [None] * len(strings)
    text, stops = "".join(strings), np.cumsum(list(map(len, strings)))
    try:
        shapes = np.array(sizes)
    except ValueError:
        return found
    if shapes.dtype.kind != "i" or shapes.shape != (len(strings), 2) or not (all(strings) and text.isascii()):
        return found
    codes = np.frombuffer(text.encode(), np.uint8) - np.uint8(48)
    ends = np.flatnonzero(codes < 32)
    digits = np.diff(ends, prepend=-1)
    if (
        codes.max() > 63
        or codes[stops - 1].max() > 31
        or digits.max() > 6
        or not 0 < shapes.min() <= shapes.max() < 10**6
    ):
        return found
    values = (codes[ends].astype(np.int64) ^ 16) - 16
    for place in range(1, digits.max()):
        longer = np.flatnonzero(digits > place)
        values[longer] = values[longer] << 5 | codes[ends[longer] - place] & 31

    # Runs in pairs, off then on. From the second pair on, most are stored as a difference from the pair before.
    stops = np.searchsorted(ends, stops)
    numbers = np.diff(stops, prepend=0)
    if not len(rows := np.flatnonzero(numbers > 1)):
        return found
    stops, numbers, (height, width) = stops[rows], numbers[rows], shapes[rows].T
    pairs = numbers // 2
    last = pairs.cumsum() - 1
    first = last + 1 - pairs

    def summed(steps: np.ndarray) -> np.ndarray:
        sums = steps.cumsum()
        return sums - np.repeat(sums[first] - steps[first], pairs)

    at = np.repeat(stops - numbers - 2 * first, pairs) + 2 * np.arange(last[-1] + 1)
    off, on = values[at], summed(values[at + 1])
    lead, off[first] = off[first], 0
    off = summed(off)
    tail = (values[stops - 1] + off[last]) * (numbers % 2)
    off[first] = lead
    end, heights = summed(off + on), np.repeat(height, pairs)
    column, row = np.divmod(end - on, heights)
    sound = ~np.logical_or.reduceat((off < 0) | (on <= 0) | (row + on > heights), first)
    sound &= (tail >= 0) & (end[last] + tail == width * height) & (width * height <= MAX_PIXELS)

    left, top = column[first], np.minimum.reduceat(row, first)
    across, down = column[last] + 1 - left, np.maximum.reduceat(row + on, first) - top
    start = column * np.repeat(down, pairs) + row - np.repeat(left * down + top, pairs)
    counts = _packed(start, start + on, first, across * down)
    places = (one.tolist() for one in (left, top, across, down))
    for number, fits, bitmap in zip(
        rows.tolist(), sound.tolist(), map(Bitmap, *places, counts, strict=True), strict=True
    ):
        found[number] = bitmap if fits else None
    return found


def _packed(start: np.ndarray, end: np.ndarray, first: np.ndarray, totals: np.ndarray) -> list[str]:
    """Compressed strings of several masks' on-runs; each mask's begin at its index in `first`."""
    opens = start != np.roll(end, 1)  # a run from the foot of one column to the head of the next is one run
    opens[first] = True
    start, end, first = start[opens], end[np.roll(opens, -1)], opens.cumsum()[first] - 1
    pairs = np.diff(first, append=len(start))
    last, off, on = first + pairs - 1, start - np.roll(end, 1), end - start
    tail, off[first], on_before = totals - end[last], 0, np.roll(on, 1)
    off_steps, on_before[first] = off - np.roll(off, 1), 0
    off_steps[first] = start[first]
    at, tails = (
        2 * np.arange(len(start)) + np.repeat(np.arange(len(first)), pairs),
        2 * last + 2 + np.arange(len(first)),
    )
    values = np.empty(tails[-1] + 1, np.int64)
    values[at], values[at + 1], values[tails] = off_steps, on - on_before, tail - off[last]
    size, digits = values ^ values >> 63, np.ones(len(values), np.int64)
    for bits in range(4, int(size.max()).bit_length(), 5):
        digits += size >= 1 << bits
    digits[tails[tail == 0]] = 0
    stops = digits.cumsum()
    codes = np.empty(stops[-1], np.uint8)
    for place in range(digits.max()):
        some = np.flatnonzero(digits > place)
        codes[stops[some] - digits[some] + place] = (
            48 + (values[some] >> 5 * place & 31) + 32 * (digits[some] > place + 1)
        )
    text = codes.tobytes().decode()
    return [text[begin:stop] for begin, stop in pairwise([0, *stops[tails].tolist()])]
