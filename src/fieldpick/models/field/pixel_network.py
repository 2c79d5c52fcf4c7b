"""The layers of the `field` model for pixels: the encoder says what is where, and a thin U-Net finds the edges."""

from torch import Tensor, nn

from fieldpick.models.layers import channel_dropout, doubling, layer
from fieldpick.models.pixels.head import PixelHead

_TOKEN_DROPOUT = 0.2
_WIDTHS = 32, 32, 64, 128  # at strides 2, 4, 8 and 16


class PixelNetwork(nn.Module):
    def __init__(self, depth: int, kinds: int, dropout: float) -> None:
        super().__init__()
        last, fine, middle, wide = _WIDTHS
        self.look = layer(3, last, 4, 2)
        self.stem = nn.ModuleList([layer(last, fine, 3, 2), layer(fine, middle, 3, 2), layer(middle, wide, 2, 2)])
        self.tokens = layer(depth, wide, 1)
        self.mix = nn.ModuleList(layer(wide, wide) for _ in range(2))
        self.up = nn.ModuleList([doubling(wide, middle), doubling(middle, fine), doubling(fine, last)])
        self.refine = nn.ModuleList([layer(middle, middle), layer(fine, fine), layer(last, last)])
        self.head = PixelHead(last, kinds, dropout)

    def forward(self, tokens: Tensor, pixels: Tensor) -> Tensor:
        """(B, depth, H / 2, W / 2) for the head."""
        details = [self.look(pixels)]
        for down in self.stem:
            details.append(down(details[-1]))
        hidden = details.pop() + self.tokens(channel_dropout(tokens, _TOKEN_DROPOUT) if self.training else tokens)
        for mix in self.mix:
            hidden = hidden + mix(hidden)
        for up, refine in zip(self.up, self.refine, strict=True):
            hidden = refine(details.pop() + up(hidden))
        return hidden
