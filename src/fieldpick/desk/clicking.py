"""From clicks and boxes to an object, with its class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fieldpick.desk.assistant import Assistant, window_for
from fieldpick.desk.pictures import Edges
from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.images.views import warp
from fieldpick.labels import Annotation, bounds
from fieldpick.labels.editing import Change, Editor
from fieldpick.labels.raster import Cutout, box_iou

_SAME_OBJECT = 0.5  # the IoU of boxes from which a new one redraws a pre-label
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


def clicked(
    assistant: Assistant, image: ImageRef, editor: Editor, hints: Sequence[Annotation], prompt: Prompt
) -> Change:
    if not (prompt.inside or prompt.box or (prompt.outside and prompt.row is not None)):
        raise InputError("Click inside the object first, or draw a box around it.")
    objects = editor.labels.objects
    before = None if prompt.row is None else editor.mask(objects[prompt.row])
    mask = _mask(assistant, image, prompt, before)
    if not mask.pixels.size:
        raise InputError("Nothing was found there. Try a box around it, or draw it by hand.")
    parts = editor.shaped(mask, light=True)
    if prompt.row is not None:
        return editor.place(replace(objects[prompt.row], parts=parts, score=None), prompt.row)
    edges = np.array([prompt.box or mask.edges], float)
    fits = _fits(edges, objects) * [one.score is not None and editor.task != "semantic" for one in objects]
    redrawn = int(fits.argmax()) if fits.max(initial=0) >= _SAME_OBJECT else None
    label = prompt.label or _guess(edges, hints) or prompt.otherwise or ""
    return editor.place(Annotation(label, parts), redrawn)


def _fits(edges: np.ndarray, objects: Sequence[Annotation]) -> np.ndarray:
    return box_iou(edges, np.reshape([bounds(*one.parts).edges for one in objects], (-1, 4)))[0]


def _guess(edges: np.ndarray, hints: Sequence[Annotation]) -> str | None:
    """The class that the model saw there, however faintly."""
    votes = dict.fromkeys((one.label for one in hints), 0.0)
    for one, fit in zip(hints, _fits(edges, hints), strict=True):
        votes[one.label] += fit**2 * (one.score or 1)
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _mask(assistant: Assistant, image: ImageRef, prompt: Prompt, before: Cutout | None) -> Cutout:
    points = np.reshape([*prompt.inside, *prompt.outside], (-1, 2))
    corners = np.reshape([*(prompt.box or ()), *(before.edges if before else ())], (-1, 2))
    window, needed = window_for(image, prompt.view), np.concatenate([points, corners])
    if (needed < window[:2]).any() or (needed > window[2:]).any():
        both = np.concatenate([needed, np.reshape(prompt.view or window, (2, 2))])
        window = window_for(image, [*both.min(0), *both.max(0)])
    sam, origin, size = assistant.sam(), np.array(window[:2]), np.subtract(window[2:], window[:2])
    several = before is None and not prompt.box and len(points) == 1
    logits, fits = sam.masks(
        assistant.look(image, window),
        (points - origin) / size,
        [True] * len(prompt.inside) + [False] * len(prompt.outside),
        (corners[:2] - origin) / size if prompt.box else None,
        before and _small(before, window, sam.side // 4),
        several,
    )
    return _large(_tidied(logits[np.argsort(-fits)[prompt.choice % len(fits)]], (points - origin) / size), window)


def _small(mask: Cutout, window: Edges, side: int) -> np.ndarray:
    pixels = mask.within(*window).view(np.uint8) * 255
    return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA) / 255


def _tidied(logits: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Without specks and pinholes, except where one was clicked."""
    columns, rows = (points * len(logits)).astype(int).clip(0, len(logits) - 1).T
    smallest = _SPECK * np.count_nonzero(logits > 0)
    for sign in (1, -1):
        _, numbers, shapes, _ = cv2.connectedComponentsWithStats((sign * logits > 0).view(np.uint8))
        specks = shapes[:, cv2.CC_STAT_AREA] < min(smallest, shapes[1:, cv2.CC_STAT_AREA].max(initial=0))
        specks[[0, *numbers[rows, columns]]] = False
        logits = np.where(specks[numbers], -logits, logits)
    return logits


def _large(logits: np.ndarray, window: Edges) -> Cutout:
    """At the image's own resolution. Only the object's rectangle is resampled."""
    origin, cell = np.array(window[:2]), np.subtract(window[2:], window[:2]) / len(logits)
    coarse = Cutout(0, 0, logits > 0).trimmed()
    start = np.maximum((np.array(coarse.edges[:2]) - 1) * cell, 0).astype(int)
    stop = np.minimum((np.array(coarse.edges[2:]) + 1) * cell + 1, cell * len(logits) + 0.5).astype(int)
    matrix = np.diag([*cell, 1])
    matrix[:2, 2] = -start
    left, top = (origin + start).tolist()
    return Cutout(left, top, warp(logits, matrix, (stop - start).tolist(), None) > 0).trimmed()
