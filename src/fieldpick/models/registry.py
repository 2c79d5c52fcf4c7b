"""Models by name, and their files."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fieldpick.errors import InputError
from fieldpick.files import write_whole
from fieldpick.hardware import Hardware
from fieldpick.models import Stored, Trainable, fchardnet
from fieldpick.models.field import kind as field
from fieldpick.models.maskrcnn import kind as maskrcnn
from fieldpick.models.outside.rescored import Rescored

MODELS = {"field": field.KIND, "lite": field.LITE, "maskrcnn": maskrcnn.KIND, "fchardnet": fchardnet.KIND}
ADAPTED = "adapted"  # a kind that only `adapt` makes
_FORMAT = 1


def is_encoded(kind: str) -> bool:
    """Whether a stored model of this kind depends on the encoder's weights."""
    return kind == ADAPTED or MODELS[kind].encoded


def save_model(path: Path, name: str, model: Trainable | Rescored, notes: dict[str, Any]) -> None:
    header = {"format": _FORMAT, "kind": name, "model": model.describe(), "notes": notes}
    weights = {key: tensor.cpu().contiguous() for key, tensor in model.network.state_dict().items()}
    write_whole(path, save(weights, {"fieldpick": json.dumps(header)}))


def load_model(path: Path, hardware: Hardware) -> Stored:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["fieldpick"])
            if header["format"] > _FORMAT:
                raise InputError(f"{path}: written by a newer fieldpick. Upgrade fieldpick to use it.")
            restore: Any = Rescored.restore if header["kind"] == ADAPTED else MODELS[header["kind"]].restore
            model = restore(header["model"], hardware)
            model.network.load_state_dict({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path}: missing, damaged or not a fieldpick model. "
            "Name a file from a project's models folder, or run `fieldpick train`."
        ) from error
    return Stored(path, header["kind"], model, header["notes"])
