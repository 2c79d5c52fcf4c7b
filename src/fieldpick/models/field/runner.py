"""The network on its device, fed from arrays. Training and prediction both go through here."""

from collections.abc import Sequence

from torch import Tensor

from fieldpick.hardware import Hardware
from fieldpick.images.views import Features, warp
from fieldpick.models.field.feeding import tokens
from fieldpick.models.field.network import MASK, Maps, Network
from fieldpick.models.field.samples import onto


class Runner:
    def __init__(self, network: Network, hardware: Hardware) -> None:
        self.network = hardware.placed(network)
        self.hardware, self.device = hardware, hardware.device

    def detect(self, looks: Sequence[Features]) -> tuple[Maps, Tensor]:
        """The maps and the (B, A, ...) outputs for views of one size."""
        with self.hardware.autocast():
            detail = [] if self.network.lite else [self.hardware.colours([look.pixels for look in looks])]
            maps = self.network.detector(tokens(looks, self.hardware), *detail)
        return maps, self.network.detector.outputs(maps.cells)

    def segment(
        self, looks: Sequence[Features], maps: Maps, rows: Tensor, regions: Tensor, labels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What `MaskHead.forward` gives for `regions` of the `looks` at `rows`."""
        assert self.network.masks
        places = zip(rows.tolist(), regions.cpu().numpy(), strict=True)
        crops = [warp(looks[row].pixels, onto(region, MASK), (MASK, MASK), (0, 0, 0)) for row, region in places]
        with self.hardware.autocast():
            return self.network.masks(maps, rows, regions, labels, self.hardware.colours(crops))

    def draw(self, hidden: Tensor, dropout: float = 0) -> Tensor:
        assert self.network.masks
        with self.hardware.autocast():
            return self.network.masks.draw(hidden, dropout)
