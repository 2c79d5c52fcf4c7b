"""SAM 2.1 through transformers: a slow look at a picture, and then quick masks for clicks on it."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from fieldpick.errors import InputError
from fieldpick.hardware import Hardware, attention
from fieldpick.hub import locate, quiet_loading

_FILES = ("config.json", "model.safetensors")
_OFFLINE = f"Connect once, or put {' and '.join(_FILES)} in a folder and name it as `sam` in fieldpick.toml."
_MEAN, _SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
_SURE = 4.0  # the logit that a given mask enters with


class Sam:
    """Places are shares of the picture's width and height."""

    def __init__(self, source: str, hardware: Hardware) -> None:
        folder = locate(source, _FILES, _OFFLINE)
        from transformers import AttentionInterface, Sam2Model

        AttentionInterface.register("fieldpick", _attended)

        try:
            with quiet_loading():
                loaded: Any = Sam2Model.from_pretrained(
                    folder, attn_implementation="fieldpick", output_loading_info=True
                )
            network, report = loaded
            if report["missing_keys"]:
                raise ValueError("they are another model's")
        except (OSError, RuntimeError, SafetensorError, ValueError) as error:
            raise InputError(f"{source}: not usable as SAM 2.1 weights ({str(error)[:120]}). {_OFFLINE}") from error
        self.hardware, self.side = hardware, network.config.prompt_encoder_config.image_size
        self._network = network.to(hardware.device).eval()
        self._places = network.get_image_wide_positional_embeddings().detach().to(hardware.dtype)
        for part in (network.vision_encoder, network.mask_decoder):  # the prompts' places need full precision
            part.to(hardware.dtype)
        network.mask_decoder.transformer.register_forward_pre_hook(_by_token, with_kwargs=True)

    @torch.inference_mode()
    def look(self, pixels: np.ndarray) -> list[Tensor]:
        shrinking = min(pixels.shape[:2]) > self.side
        square = cv2.resize(pixels, (self.side,) * 2, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
        colours = (torch.from_numpy(square) - torch.tensor(_MEAN)) / torch.tensor(_SPREAD)
        levels = self._network.get_image_embeddings(colours.permute(2, 0, 1)[None].to(self._places))
        return [one.to(self._places).contiguous() for one in levels]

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
        dense = dense.to(self._places)
        logits, fits, *_ = network.mask_decoder(look[-1], self._places, sparse, dense, several, look[:-1])
        return logits[0, 0].float().cpu().numpy(), fits[0, 0].float().cpu().numpy()


def _by_token(_module: object, _arguments: object, given: dict[str, Any]) -> None:
    """Each token's numbers side by side in memory, or every sum in the decoder has to gather them."""
    for name in ("image_embeddings", "image_positional_embeddings"):
        if name in given:
            given[name] = given[name].contiguous(memory_format=torch.channels_last)


def _attended(
    _layer: object, query: Tensor, key: Tensor, value: Tensor, scaling: float, **_: object
) -> tuple[Tensor, None]:
    return attention(query * scaling, key, value).transpose(1, 2).contiguous(), None
