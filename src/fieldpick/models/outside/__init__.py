"""Models made elsewhere: a Python object, a YOLO export, a hub detector or torchvision's SSD.

Each kind's libraries are imported when a model of that kind is opened.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fieldpick.errors import InputError
from fieldpick.models import Detector, Segmenter

if TYPE_CHECKING:
    from fieldpick.hardware import Hardware

_NAMED = ("ssd", "ssdlite")
_PICKLES = (".pt", ".pth")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_OUTPUTS = {"boxes": "boxes", "instance": "a mask for each object", "semantic": "a class for each pixel"}


def is_outside(source: object) -> bool:
    """Whether `open_outside` is the one to open `source`. Nothing is loaded or fetched."""
    if not isinstance(source, str | os.PathLike):
        return source is not None
    text = os.fspath(source)
    path = Path(text).expanduser()
    if text in _NAMED:
        return True
    if path.is_dir():
        return _is_transformers_folder(path)
    if path.suffix.lower() in (".onnx", *_PICKLES):
        return True
    # A hub name may have a dot, as in v1.5, but then not only letters follow it.
    return bool(_HUB_NAME.fullmatch(text)) and not path.exists() and not path.suffix[1:].isalpha()


def open_outside(
    source: str | Path | object,
    hardware: Hardware,
    task: str,
    rename: Callable[[Sequence[str]], Sequence[str | None]],
) -> Detector | Segmenter:
    """The model, for a project of `task`. `rename` gives the project's class for each of its own, or None."""
    from fieldpick.models.outside.contract import declared
    from fieldpick.models.outside.wrappers import OutsideDetector, OutsideSegmenter

    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        model = _load(name, hardware, task)
    else:
        name, model = (source if isinstance(source, type) else type(source)).__name__, source
    classes, gives = declared(name, model)
    _check_task(name, gives, task)
    wrapper = OutsideSegmenter if task == "semantic" else OutsideDetector
    return wrapper(name, model, task, rename(classes))


def _load(name: str, hardware: Hardware, task: str) -> Any:
    path = Path(name).expanduser()
    if not is_outside(name):
        raise InputError(
            f"{name}: not a model that fieldpick can run. Name an .onnx file, a hub detector as OWNER/NAME, "
            f"a folder saved by transformers, {' or '.join(_NAMED)}."
        )
    if path.suffix.lower() in _PICKLES:
        raise _pickled(path)
    if path.suffix.lower() == ".onnx":
        from fieldpick.models.outside.yolo import Yolo

        return Yolo(path, hardware)
    _check_task(name, "boxes", task)  # before a download that would be in vain
    if name in _NAMED:
        from fieldpick.models.outside.ssd import Ssd

        return Ssd(name, hardware)
    from fieldpick.models.outside.hub import HubDetector

    return HubDetector(name, hardware)


def _check_task(name: str, gives: str, task: str) -> None:
    if gives != task and (gives, task) != ("instance", "boxes"):
        raise InputError(
            f"{name}: this model gives {_OUTPUTS[gives]}, and the project needs {_OUTPUTS[task]}. "
            f"Use another model, or a project made with `fieldpick init DIR --task {gives}`."
        )


def _pickled(path: Path) -> InputError:
    weights = path.with_suffix(".pt")
    first = "" if path == weights else f"rename it to {weights.name} and "  # Ultralytics takes no other suffix
    return InputError(
        f"{path}: a pickle, which fieldpick does not open because it can run any code. "
        f"If it is an Ultralytics model, {first}export it with "
        f"`{shlex.join(['yolo', 'export', f'model={weights}', 'format=onnx'])}`, "
        f"then pass `--model {shlex.quote(str(path.with_suffix('.onnx')))}`. "
        "Any other model can be passed in Python, as an object with `classes` and `predict`."
    )


def _is_transformers_folder(folder: Path) -> bool:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(config, dict) and "model_type" in config
