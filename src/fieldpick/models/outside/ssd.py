"""torchvision's SSD detectors, with their COCO weights."""

from http.client import HTTPException
from pathlib import Path
from pickle import UnpicklingError

import cv2
import numpy as np
import torch
from torchvision.models import get_model, get_model_weights

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware
from fieldpick.models.outside.contract import real_classes

_BUILDERS = {"ssd": "ssd300_vgg16", "ssdlite": "ssdlite320_mobilenet_v3_large"}


class Ssd:
    """It runs in fp32: its boxes are decoded at the network's precision, and bf16 would round them by pixels."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        weights = get_model_weights(_BUILDERS[name])["COCO_V1"]
        try:
            network = get_model(_BUILDERS[name], weights=weights, progress=False)
        except (OSError, EOFError, HTTPException, RuntimeError, UnpicklingError) as error:
            raise InputError(
                f"{name}: its weights cannot be fetched or read ({str(error)[:120]}). Connect once, "
                f"or put {weights.url} in {Path(torch.hub.get_dir()) / 'checkpoints'}."
            ) from error
        self.classes, self._places = real_classes(weights.meta["categories"])
        self._network, self._device = network.eval().to(hardware.device), hardware.device

    def predict(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        size = self._network.transform.fixed_size
        # The network would resize in the same way, but only after a large photo had been turned into floats.
        image = torch.from_numpy(cv2.resize(pixels, size)).to(self._device).permute(2, 0, 1) / 255
        found = {key: value.cpu().numpy() for key, value in self._network([image])[0].items()}
        boxes = found["boxes"] * np.tile(np.divide(pixels.shape[1::-1], size), 2)
        labels = self._places[found["labels"]]
        real = labels >= 0
        return {"boxes": boxes[real], "labels": labels[real], "scores": found["scores"][real]}
