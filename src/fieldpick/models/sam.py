"""SAM 2.1 through transformers: a slow look at a picture, and then quick masks for clicks on it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware
from fieldpick.hub import locate, quiet_loading

_FILES = ("config.json", "model.safetensors")
_OFFLINE = f"Connect once, or put {' and '.join(_FILES)} in a folder and name it as `sam` in fieldpick.toml."
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
_SURE = 4.0  # the logit that a given mask enters with


class Sam:
    """Places are shares of the picture's width and height."""

    def __init__(self, source: str, hardware: Hardware) -> None:
        folder = locate(source, _FILES, _OFFLINE)
        from transformers import Sam2Model

        try:
            with quiet_loading():
                loaded: Any = Sam2Model.from_pretrained(folder, output_loading_info=True)
            network, report = loaded
            if report["missing_keys"]:
                raise ValueError("they are another model's")
        except (OSError, RuntimeError, SafetensorError, ValueError) as error:
            raise InputError(f"{source}: not usable as SAM 2.1 weights ({str(error)[:120]}). {_OFFLINE}") from error
        self.hardware, self.side = hardware, network.config.prompt_encoder_config.image_size
        self._network = network.to(hardware.device).eval()
        self._network.vision_encoder.to(hardware.dtype)
        self._places = network.get_image_wide_positional_embeddings().detach()

    @torch.inference_mode()
    def look(self, pixels: np.ndarray) -> list[Tensor]:
        shrinking = min(pixels.shape[:2]) > self.side
        square = cv2.resize(pixels, (self.side,) * 2, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
        colours = (torch.from_numpy(square) - torch.tensor(_MEAN)) / torch.tensor(_SPREAD)
        with self.hardware.autocast():
            return self._network.get_image_embeddings(colours.permute(2, 0, 1)[None].to(self.hardware.device))

    @torch.inference_mode()
    def masks(
        self,
        look: list[Tensor],
        points: np.ndarray,
        inside: Sequence[bool],
        box: np.ndarray | None,
        before: np.ndarray | None,
        several: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(K, side / 4, side / 4) logits, and SAM's own (K,) guess of their IoU. `before` is a mask of that size."""
        device, network = self.hardware.device, self._network

        def placed(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(device, torch.float32)[None, None]

        sparse, dense = network.prompt_encoder(
            placed(points * self.side) if len(points) else None,
            placed(np.array(inside)).int() if len(points) else None,
            None if box is None else placed(box.ravel() * self.side),
            None if before is None else placed((2 * before - 1) * _SURE),
        )
        with self.hardware.autocast():
            logits, fits, *_ = network.mask_decoder(look[-1], self._places, sparse, dense, several, look[:-1])
        return logits[0, 0].float().cpu().numpy(), fits[0, 0].float().cpu().numpy()
