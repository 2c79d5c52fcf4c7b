"""An Ultralytics YOLO detector or segmenter, exported to ONNX.

Its first output has one of three layouts, each followed by a segmenter's weights on the mask prototypes:

- v8 and later: a column for each anchor, with centre, size and a score for each class;
- v5: a row for each anchor, with centre, size, objectness and a score for each class;
- end to end, or exported with nms=True: a row for each object, with edges, score and class.
"""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.ops import batched_nms

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware
from fieldpick.labels.raster import Cutout
from fieldpick.models.outside.letterbox import Letterbox

_FAINTEST = 0.01
_CANDIDATES = 3000
_OBJECTS = 300
_NMS = 0.7
_USUAL_SIZE = 640  # v5 does not record the size of an export with dynamic shapes
_INPUTS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Yolo:
    def __init__(self, path: Path, hardware: Hardware) -> None:
        self._path, self._session = path, _session(path, hardware)
        notes = self._session.get_modelmeta().custom_metadata_map
        try:
            names = ast.literal_eval(notes["names"])
            self.classes = tuple(str(names[index]) for index in range(len(names)))
            height, width = ast.literal_eval(notes["imgsz"]) if "imgsz" in notes else (_USUAL_SIZE, _USUAL_SIZE)
            stride = int(notes.get("stride", 32))
        except (LookupError, SyntaxError, TypeError, ValueError) as error:
            raise self._unusable("its metadata has no class names and size as YOLO writes them") from error
        if notes.get("task", "detect") not in ("detect", "segment"):
            raise self._unusable(f"it is a model for the task `{notes['task']}`")
        # RT-DETR's output has the shape of an end-to-end one and another meaning.
        if "rtdetr" in (notes.get("head", "") + notes.get("description", "").partition(" model")[0]).lower():
            raise self._unusable("it is an RT-DETR")
        inputs = self._session.get_inputs()
        fixed = [side if isinstance(side, int) else None for side in inputs[0].shape] if len(inputs) == 1 else []
        if len(fixed) != 4 or fixed[1] not in (3, None) or inputs[0].type not in _INPUTS:
            raise self._unusable("its input is not a batch of RGB images in floating point")
        self._input, self._batch, self._size = inputs[0], fixed[0] or 1, (fixed[3] or width, fixed[2] or height)
        # An export with dynamic shapes does not state those of its outputs.
        table, prototypes = self._run(np.zeros((self._size[1], self._size[0], 3), np.uint8))
        self.task = "instance" if len(prototypes) else "boxes"
        self._layout = self._layout_of(table.shape, len(prototypes), v5="task" not in notes)
        # A graph that picks its own objects fails on an input with fewer anchors than it picks.
        self._stride = None if any(fixed[2:]) or self._layout == "objects" else stride

    def predict(self, pixels: np.ndarray) -> dict[str, Any]:
        letterbox = Letterbox.fitting((pixels.shape[1], pixels.shape[0]), self._size, self._stride)
        table, prototypes = self._run(letterbox.fill(pixels))
        table = table.T if self._layout == "v8" else table
        table, weights = np.split(table, [table.shape[1] - len(prototypes)], axis=1)
        rows, found = _listed(table) if self._layout == "objects" else _suppressed(table, self._layout == "v5")
        found["boxes"] = letterbox.boxes(found["boxes"])
        if len(prototypes):
            found["masks"] = _Masks(weights[rows], prototypes, found["boxes"], letterbox)
        return found

    def _run(self, canvas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first output, and the (P, h, w) mask prototypes; a detector has none."""
        image = (canvas.transpose(2, 0, 1) / np.float32(255)).astype(_INPUTS[self._input.type], copy=False)
        table, *others = self._session.run(None, {self._input.name: np.repeat(image[None], self._batch, 0)})
        prototypes = others[0][0] if others and others[0].ndim == 4 else np.zeros((0, 0, 0))
        return np.asarray(table[0], np.float32), np.asarray(prototypes, np.float32)

    def _layout_of(self, shape: tuple[int, ...], prototypes: int, v5: bool) -> str:
        if len(shape) == 2:
            # With one class, v5's rows are as long as those of a list of objects; only it records no task.
            if v5 and shape[1] == 5 + len(self.classes) + prototypes:
                return "v5"
            if shape[1] == 6 + prototypes:
                return "objects"
            if shape[0] == 4 + len(self.classes) + prototypes:
                return "v8"
        raise self._unusable(f"its output of shape {shape} is not boxes of {len(self.classes)} classes")

    def _unusable(self, cause: str) -> InputError:
        return InputError(
            f"{self._path}: {cause}. Export a YOLO detector or segmenter with `yolo export model=best.pt format=onnx`, "
            "or pass this model in Python, as an object with `classes` and `predict`."
        )


@dataclass(frozen=True, eq=False)
class _Masks:
    """Each mask is made when it is asked for, so boxes alone and dropped classes cost nothing."""

    weights: np.ndarray  # (N, P)
    prototypes: np.ndarray  # (P, h, w)
    boxes: np.ndarray  # (N, 4) image pixels
    letterbox: Letterbox

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, row: int) -> Cutout:
        return self.letterbox.mask(np.einsum("p,phw->hw", self.weights[row], self.prototypes), self.boxes[row])


def _listed(table: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    rows = np.flatnonzero((table[:, 4] >= _FAINTEST) & (table[:, 2:4] > table[:, :2]).all(1))
    return rows, {"boxes": table[rows, :4], "scores": table[rows, 4], "labels": table[rows, 5]}


def _suppressed(table: np.ndarray, objectness: bool) -> tuple[np.ndarray, dict[str, Any]]:
    """The anchors that are left after non-maximum suppression, and their objects."""
    class_scores = table[:, 5:] * table[:, 4:5] if objectness else table[:, 4:]
    scores = class_scores.max(1)
    rows = np.flatnonzero((scores >= _FAINTEST) & (table[:, 2:4] > 0).all(1))
    rows = rows[np.argsort(-scores[rows], kind="stable")[:_CANDIDATES]]
    centres, halves, labels = table[rows, :2], table[rows, 2:4] / 2, class_scores[rows].argmax(1)
    boxes = np.hstack([centres - halves, centres + halves])
    kept = batched_nms(*map(torch.from_numpy, (boxes, scores[rows], labels)), _NMS)[:_OBJECTS].numpy()
    rows = rows[kept]
    found = {"boxes": boxes[kept], "labels": labels[kept], "scores": scores[rows], "class_scores": class_scores[rows]}
    return rows, found


def _session(path: Path, hardware: Hardware) -> Any:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path of the model.")
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(
            f'{path}: an ONNX model, which needs the extra `onnx`. Run `pip install ".[onnx]"` in a clone, '
            "or `pip install onnxruntime`."
        ) from error
    cuda = hardware.device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would starve the decoder
    try:
        return onnxruntime.InferenceSession(path, options, ["CUDAExecutionProvider"] * cuda + ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base
        raise InputError(f"{path}: onnxruntime cannot load it ({str(error)[:200]}). Export the model again.") from error
