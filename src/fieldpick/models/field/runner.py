"""The network on its device, fed from arrays. Training and prediction both go through here."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fieldpick.hardware import Hardware
from fieldpick.images.views import Features, warp
from fieldpick.models.field.network import MASK, Maps, Network
from fieldpick.models.field.samples import onto


class Runner:
    def __init__(self, network: Network, hardware: Hardware) -> None:
        self.network = network.to(hardware.device).to(memory_format=torch.channels_last).eval()
        self.hardware, self.device = hardware, hardware.device

    def detect(self, looks: Sequence[Features]) -> tuple[Maps, Tensor]:
        """The maps and the (B, A, ...) outputs for views of one size."""
        codes = torch.from_numpy(np.stack([look.codes for look in looks])).to(self.device)
        steps = torch.from_numpy(np.stack([look.steps for look in looks])).to(self.device, self.hardware.dtype)
        with self.hardware.autocast():
            tokens = codes.to(self.hardware.dtype).mul_(steps).permute(0, 3, 1, 2)
            maps = self.network.detector(tokens, self._colours([look.pixels for look in looks]))
        return maps, self.network.detector.outputs(maps.cells)

    def segment(
        self, looks: Sequence[Features], maps: Maps, rows: Tensor, regions: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What `MaskHead.forward` gives for `regions` of the `looks` at `rows`."""
        places = zip(rows.tolist(), regions.cpu().numpy(), strict=True)
        crops = [warp(looks[row].pixels, onto(region, MASK), (MASK, MASK), (0, 0, 0)) for row, region in places]
        with self.hardware.autocast():
            return self.network.masks(maps, rows, regions, labels, self._colours(crops))

    def draw(self, hidden: Tensor, *, dropout: bool = False) -> Tensor:
        with self.hardware.autocast():
            return self.network.masks.draw(hidden, dropout=dropout)

    def _colours(self, pictures: Sequence[np.ndarray]) -> Tensor:
        stacked = torch.from_numpy(np.stack(pictures)).to(self.device)
        return stacked.to(self.hardware.dtype).sub_(128).mul_(1 / 64).permute(0, 3, 1, 2)
