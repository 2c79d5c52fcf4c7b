"""What a user's model has to be and to return, and the errors that say how one falls short.

A model has `classes`, perhaps a `task`, and `predict(pixels)` for an upright (H, W, 3) uint8 RGB image.
"""

from collections.abc import Mapping, Sequence, Sized
from itertools import compress
from typing import Any

import numpy as np
import torch

from fieldpick.errors import InputError
from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout

_TASKS = ("boxes", "instance", "semantic")
_SLACK = 0.01  # half precision rounds a probability to a little over 1


def declared(name: str, model: Any) -> tuple[tuple[str, ...], str]:
    """The model's classes and task."""
    if isinstance(model, type):
        raise InputError(f"{name}: this is a class. Pass an object of it: {name}().")
    if not callable(getattr(model, "predict", None)):
        raise InputError(f"{name}: it has no method `predict`. Add one that takes an (H, W, 3) uint8 RGB array.")
    classes, task = getattr(model, "classes", None), getattr(model, "task", "boxes")
    names = tuple(classes) if isinstance(classes, Sequence | np.ndarray) and not isinstance(classes, str) else ()
    if not names or not all(isinstance(one, str) for one in names):
        raise InputError(f'{name}: its `classes` is {classes!r:.80}. Make it a list of names, such as ["crop"].')
    if task not in _TASKS:
        raise InputError(f"{name}: its `task` is {task!r}. Choose from: {', '.join(_TASKS)}.")
    return names, task


def read_objects(name: str, output: Any, classes: int) -> Detections:
    """A detector's output, in its own order and classes, without masks."""
    for key in ("boxes", "labels", "scores"):
        if not isinstance(output, Mapping) or key not in output:
            got = f"no `{key}`" if isinstance(output, Mapping) else f"a {type(output).__name__}"
            raise _wrong(name, got, "Return one dict with `boxes`, `labels` and `scores`, empty if nothing is found.")
    boxes = _numbers(name, "boxes", output["boxes"])
    if boxes.size and boxes.shape[1:] != (4,):
        raise _wrong(name, f"`boxes` of shape {boxes.shape}", "Return (N, 4): left, top, right, bottom.")
    boxes = boxes.reshape(-1, 4)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise _wrong(name, "a box that ends before it starts", "Return left, top, right, bottom, not width and height.")
    if (boxes % 1).any() and np.abs(boxes).max() < 1.5:
        raise _wrong(name, "`boxes` that are fractions of the image", "Multiply them by its width and height.")
    count = len(boxes)
    labels = _for_each_box(name, "labels", output["labels"], (count,))
    if len(strays := labels[(labels % 1 != 0) | (labels < 0) | (labels >= classes)]):
        raise _wrong(name, f"the label {strays[0]:g}", f"Return indices into `classes`, from 0 to {classes - 1}.")
    labels = labels.astype(np.int64)
    scores = _probabilities(name, "scores", _for_each_box(name, "scores", output["scores"], (count,)))
    if output.get("class_scores") is None:
        class_scores = scores[:, None] * (labels[:, None] == np.arange(classes))
    else:
        given = _for_each_box(name, "class_scores", output["class_scores"], (count, classes))
        class_scores = _probabilities(name, "class_scores", given)
    return Detections(boxes, labels, scores, class_scores)


def read_masks(name: str, output: Mapping[str, Any], rows: np.ndarray, size: tuple[int, int]) -> tuple[Cutout, ...]:
    """The masks of some of a detector's objects. The others are not touched, so a model may make them on demand."""
    if not len(rows):
        return ()
    masks: Any = output.get("masks")
    count = len(output["labels"])
    if not isinstance(masks, Sized) or len(masks) != count:
        got = f"{len(masks) if isinstance(masks, Sized) else 'no'} `masks` for {count} boxes"
        raise _wrong(name, got, 'Return one for each box, or set task = "boxes".')
    return tuple(_cutout(name, output["masks"][row], size) for row in rows.tolist())


def read_chances(name: str, output: Any, classes: int) -> np.ndarray:
    """A semantic model's output: (classes, h, w) float32."""
    chances = _numbers(name, "output", output)
    if chances.ndim != 3 or len(chances) != classes or not chances.size:
        raise _wrong(
            name, f"shape {chances.shape}", f"Return ({classes}, h, w): a map of probabilities for each class."
        )
    return _probabilities(name, "output", chances)


def real_classes(names: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """COCO's numbering has gaps. Gives the names without them, and each number's place there, or -1."""
    real = np.array([name not in ("N/A", "__background__") for name in names], bool)
    return tuple(compress(names, real)), np.where(real, real.cumsum() - 1, -1)


def _cutout(name: str, mask: Any, size: tuple[int, int]) -> Cutout:
    if isinstance(mask, Cutout):
        return mask.trimmed()
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool):
        mask = _probabilities(name, "masks", _numbers(name, "masks", mask)) > 0.5
    if mask.shape not in (size, (1, *size)):
        raise _wrong(name, f"a mask of shape {mask.shape}", f"Resize it to the image's height and width, {size}.")
    left, top, pixels = Cutout(0, 0, mask.reshape(size)).trimmed()
    return Cutout(left, top, pixels.copy())  # a view would keep all of the image's masks in memory


def _numbers(name: str, key: str, value: Any) -> np.ndarray:
    try:
        numbers = np.asarray(_plain(value), np.float32)
    except (TypeError, ValueError) as error:
        got = f"`{key}` that cannot be read as an array of numbers"
        raise _wrong(name, got, "Return an array, a list or a tensor, with rows of one length.") from error
    if not np.isfinite(numbers).all():
        raise _wrong(name, f"`{key}` with None, NaN or infinity", "Return finite numbers.")
    return numbers


def _plain(value: Any) -> Any:
    """NumPy cannot read a tensor that is on a GPU, in bf16 or part of a graph."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().float().numpy()
    return [_plain(one) for one in value] if isinstance(value, list | tuple) else value


def _for_each_box(name: str, key: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    numbers = _numbers(name, key, value)
    if numbers.shape != shape and (numbers.size or shape[0]):
        raise _wrong(name, f"`{key}` of shape {numbers.shape} for {shape[0]} boxes", f"Return shape {shape}.")
    return numbers.reshape(shape)


def _probabilities(name: str, key: str, values: np.ndarray) -> np.ndarray:
    if values.size and (values.min() < -_SLACK or values.max() > 1 + _SLACK):
        got = f"`{key}` from {values.min():g} to {values.max():g}"
        raise _wrong(name, got, "Return values from 0 to 1; logits need a sigmoid or a softmax.")
    return values.clip(0, 1)


def _wrong(name: str, got: str, fix: str) -> InputError:
    return InputError(f"{name}: `predict` returned {got}. {fix}")
