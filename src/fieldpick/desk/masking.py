"""From clicks and boxes to a mask: SAM's, joined with the outliner's once that has learnt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from fieldpick.desk.assistant import Assistant, window_for
from fieldpick.desk.pictures import Edges, cut
from fieldpick.images import ImageRef
from fieldpick.images.framing import framed, framed_mask, framing, moved
from fieldpick.images.views import warp
from fieldpick.labels.raster import Cutout

if TYPE_CHECKING:
    from fieldpick.models.outliner import Outliner

_SQUARE, _SURE = 256, 6.0  # the grid on which the two are joined, and the most that either's logit counts
_SPECK = 0.05  # of a mask's largest piece


@dataclass(frozen=True)
class Prompt:
    """In image pixels."""

    inside: Sequence[tuple[float, float]] = ()
    outside: Sequence[tuple[float, float]] = ()
    box: tuple[float, float, float, float] | None = None
    row: int | None = None  # the object to mend; without one, a new object is made
    label: str | None = None  # of a new object; by default the model's guess, and failing that `otherwise`
    otherwise: str | None = None
    choice: int = 0  # a single click can mean a part or the whole: 1 and 2 are SAM's other readings
    view: tuple[float, float, float, float] | None = None  # what is on screen; SAM looks closer when that is small


def masks(
    assistant: Assistant,
    image: ImageRef,
    prompt: Prompt,
    before: Cutout | None,
    outliner: Outliner | None,
    shares: Sequence[float],
) -> list[Cutout]:
    """One for each share that the outliner may have in it. `before` is the mask to mend."""
    points = np.reshape([*prompt.inside, *prompt.outside], (-1, 2))
    corners = np.reshape([*(prompt.box or ()), *(before.edges if before else ())], (-1, 2))
    window, needed = window_for(image, prompt.view), np.concatenate([points, corners])
    if (needed < window[:2]).any() or (needed > window[2:]).any():
        both = np.concatenate([needed, np.reshape(prompt.view or window, (2, 2))])
        window = window_for(image, [*both.min(0), *both.max(0)])
    sam, to_shares = assistant.sam(), framing(window, 1)
    readings, fits = sam.masks(
        assistant.look(image, window),
        moved(points, to_shares),
        [True] * len(prompt.inside) + [False] * len(prompt.outside),
        moved(prompt.box, to_shares) if prompt.box else None,
        before and _small(before, window, sam.side // 4),
        several=before is None and len(points) + bool(prompt.box) == 1,
    )
    logits, to_grid = readings[np.argsort(-fits)[prompt.choice % len(fits)]], framing(window, readings.shape[1])

    def finished(logits: np.ndarray, to_grid: np.ndarray) -> Cutout:
        return _large(_tidied(logits, moved(points, to_grid)), to_grid, window)

    if not (outliner and prompt.box and any(shares)):
        return [finished(logits, to_grid)] * len(shares)
    frame, pixels = (
        outliner.frame(np.reshape([*prompt.box, *np.ravel(prompt.inside)], (-1, 2))),
        cut(image, window, 2 * sam.side),
    )
    advice = outliner.advice(
        framed(pixels, frame @ np.linalg.inv(framing(window, pixels.shape[1::-1])), outliner.side),
        before and framed_mask(before, frame, outliner.side) > 127,
        *(moved(side, frame) for side in (prompt.inside, prompt.outside)),
    )
    to_square = framing((0, 0, *advice.shape), _SQUARE) @ frame
    own = cv2.resize(advice, (_SQUARE, _SQUARE)).clip(-_SURE, _SURE)
    others = [warp(one, to_square @ np.linalg.inv(to_grid), own.shape, None).clip(-_SURE, _SURE) for one in readings]
    nearest = max(others, key=lambda one: ((one > 0) & (own > 0)).sum() / (((one > 0) | (own > 0)).sum() + 1))
    return [
        finished(share * own + (1 - share) * nearest, to_square) if share else finished(logits, to_grid)
        for share in shares
    ]


def _small(mask: Cutout, window: Edges, side: int) -> np.ndarray:
    pixels = mask.within(*window).view(np.uint8) * 255
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA) / 255


def _tidied(logits: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Without specks and pinholes, except where one was clicked."""
    columns, rows = points.astype(int).clip(0, len(logits) - 1).T
    smallest = _SPECK * np.count_nonzero(logits > 0)
    for sign in (1, -1):
        _, numbers, shapes, _ = cv2.connectedComponentsWithStats((sign * logits > 0).view(np.uint8))
        specks = shapes[:, cv2.CC_STAT_AREA] < min(smallest, shapes[1:, cv2.CC_STAT_AREA].max(initial=0))
        specks[[0, *numbers[rows, columns]]] = False
        logits = np.where(specks[numbers], -logits, logits)
    return logits


def _large(logits: np.ndarray, to_grid: np.ndarray, window: Edges) -> Cutout:
    """At the image's own resolution. Only the object's rectangle is resampled."""
    to_image = np.linalg.inv(to_grid)
    around = moved(np.add(Cutout(0, 0, logits > 0).trimmed().edges, (-1, -1, 1, 1)).clip(0, len(logits)), to_image)
    start = np.clip(around[0], window[:2], np.subtract(window[2:], 1)).astype(int)
    stop = np.clip(around[1] + 1, start + 1, window[2:]).astype(int)
    to_image[:2, 2] -= start
    left, top = start.tolist()
    return Cutout(left, top, warp(logits, to_image, (stop - start).tolist(), None) > 0).trimmed()
