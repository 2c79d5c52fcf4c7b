"""From clicks and boxes to an object, with its class."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fieldpick.desk.assistant import Assistant
from fieldpick.desk.masking import Prompt, masks
from fieldpick.errors import InputError
from fieldpick.images import ImageRef
from fieldpick.labels import Annotation, bounds
from fieldpick.labels.editing import Change, Editor
from fieldpick.labels.raster import Cutout, box_iou

_SAME_OBJECT = 0.4  # the IoU of boxes from which a new one redraws a pre-label
_SWALLOWED = 0.7  # of a pre-label of the same class, from which it was only a piece of the new object


def clicked(
    assistant: Assistant, image: ImageRef, editor: Editor, hints: Sequence[Annotation], prompt: Prompt
) -> Change:
    if not (prompt.inside or prompt.box or (prompt.outside and prompt.row is not None)):
        raise InputError("Click inside the object first, or draw a box around it.")
    objects = editor.labels.objects
    before = None if prompt.row is None else editor.mask(objects[prompt.row])
    outliner = assistant.outliner()
    (mask,) = masks(assistant, image, prompt, before, outliner, [outliner.share if outliner else 0])
    if not mask.pixels.size:
        raise InputError("Nothing was found there. Try a box around it, or draw it by hand.")
    parts = editor.shaped(mask, light=True)
    if prompt.row is not None:
        return editor.place(replace(objects[prompt.row], parts=parts, score=None), prompt.row)
    edges = np.array([prompt.box or mask.edges], float)
    fits = _fits(edges, objects) * [one.score is not None and editor.task != "semantic" for one in objects]
    redrawn = int(fits.argmax()) if fits.max(initial=0) >= _SAME_OBJECT else None
    label = prompt.label or _guess(edges, hints) or prompt.otherwise or ""
    change = editor.place(Annotation(label, parts), redrawn)
    fragments = (row for row in np.flatnonzero(fits).tolist() if objects[row].label == label)
    swallowed = {row for row in fragments if _lies_in(editor.mask(objects[row]), mask)}
    return replace(change, removed=sorted({*change.removed, *swallowed}))


def _lies_in(part: Cutout, whole: Cutout) -> bool:
    return (part.pixels & whole.within(*part.edges)).sum() >= _SWALLOWED * part.pixels.sum()


def _fits(edges: np.ndarray, objects: Sequence[Annotation]) -> np.ndarray:
    return box_iou(edges, np.reshape([bounds(*one.parts).edges for one in objects], (-1, 4)))[0]


def _guess(edges: np.ndarray, hints: Sequence[Annotation]) -> str | None:
    """The class that the model saw there, however faintly."""
    votes = dict.fromkeys((one.label for one in hints), 0.0)
    for one, fit in zip(hints, _fits(edges, hints), strict=True):
        votes[one.label] += fit**2 * (one.score or 1)
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None
