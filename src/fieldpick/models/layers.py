"""What the networks are built from."""

from torch import Tensor, nn
from torch.nn import functional


def layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2 if kernel != stride else 0, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def doubling(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs * 4, 1, bias=False), nn.PixelShuffle(2))


def channel_dropout(values: Tensor, share: float) -> Tensor:
    return values * functional.dropout(values.new_ones(*values.shape[:2], 1, 1), share)
