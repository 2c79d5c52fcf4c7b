"""Pretrained weights. Each file is fetched once, into its own library's cache."""

from http.client import HTTPException
from pathlib import Path

import torch
from safetensors.torch import load_file
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights

from fieldpick.errors import InputError
from fieldpick.hub import locate
from fieldpick.models.maskrcnn.design import BACKBONES, Design
from fieldpick.models.maskrcnn.network import BY_CLASS, Network

_COCO_URL = MaskRCNN_ResNet50_FPN_Weights.COCO_V1.url
_FILE = "model.safetensors"


def load_pretrained(network: Network, design: Design) -> None:
    if design.weights == "none":
        return
    coco = design.weights == "coco"
    path = _coco_file() if coco else _imagenet_file(BACKBONES[design.backbone].imagenet)
    try:
        if coco:
            # COCO's classes are not ours. A plain dict also lets torchvision update the file's older names.
            found = torch.load(path, "cpu", weights_only=True)
            shared = {name: tensor for name, tensor in dict(found).items() if name not in BY_CLASS}
            missing = network.load_state_dict(shared, strict=False).missing_keys
        else:
            missing = network.backbone.body.load_state_dict(load_file(path), strict=False).missing_keys
    except Exception as error:  # unpickling a damaged file can raise nearly anything
        raise _damaged(path) from error
    if set(missing) - set(BY_CLASS):
        raise _damaged(path)


def _coco_file() -> Path:
    """Where torchvision keeps it. Its own loader is not used, as that writes to standard output."""
    path = Path(torch.hub.get_dir(), "checkpoints", _COCO_URL.rpartition("/")[2])
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            checksum = path.stem.rpartition("-")[2]
            torch.hub.download_url_to_file(_COCO_URL, str(path), checksum, progress=False)
        except (OSError, HTTPException, RuntimeError) as error:
            raise InputError(
                f"The COCO weights cannot be fetched from {_COCO_URL} ({error}). "
                f"Pass --weights imagenet, which comes from huggingface.co, or save that file as {path}."
            ) from error
    return path


def _imagenet_file(repository: str) -> Path:
    fix = "Connect once, choose another --backbone, or pass --weights none to start untrained."
    return locate(repository, [_FILE], fix) / _FILE


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: damaged, or not the weights that its name says. Delete it, and it is fetched again.")
