"""Label Studio's brush masks: a bit stream of runs over RGBA bytes, in which alpha is the mask."""

import numpy as np

from fieldpick.labels import Bitmap
from fieldpick.labels.raster import Cutout
from fieldpick.labels.runs import from_rows, row_runs

_FIELDS = (3, 4, 8, 16)  # bits in each kind of length


def decode(stream: list[int], width: int, height: int) -> Bitmap:
    bits, at = format(int.from_bytes(bytes(stream)), f"0{8 * len(stream)}b"), 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        if at > len(bits):
            raise ValueError(f"its runs end short of {width} x {height} pixels")
        return int(bits[at - count : at], 2)

    total, word, fields = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height:
        raise ValueError(f"its mask has {total // 4:,} pixels, not {width} x {height}")
    ends, values, done = [], [], 0
    while done < total:
        repeats, length = take(1), take(fields[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            ends.append(done := done + step)
            values.append(take(word))
    # Of the first n bytes, n // 4 are alpha. Runs that are off and on take turns, so some have no length.
    lengths, on = np.diff(np.array(ends, np.int64) // 4, prepend=0), np.array(values) > 127
    return from_rows(np.stack([lengths * ~on, lengths * on], 1).ravel(), width, height)


def encode(mask: Cutout, width: int, height: int) -> list[int]:
    bits = [f"{4 * width * height:032b}{7:05b}", *(f"{size - 1:04b}" for size in _FIELDS)]
    for index, pixels in enumerate(row_runs(mask, width, height)):
        for start in range(0, 4 * pixels, 2**16):
            length = min(4 * pixels - start, 2**16)
            kind = next(kind for kind, size in enumerate(_FIELDS) if length <= 2**size)
            bits.append(f"1{kind:02b}{length - 1:0{_FIELDS[kind]}b}{255 * (index % 2):08b}")
    text = "".join(bits)
    return list(int(text + "0" * (-len(text) % 8), 2).to_bytes((len(text) + 7) // 8))
