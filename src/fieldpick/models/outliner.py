"""A small network that learns how this project's objects are outlined, from a box and clicks. It advises SAM."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional

from fieldpick.files import write_whole
from fieldpick.hardware import Hardware
from fieldpick.images.framing import framed, framed_mask, framing, moved
from fieldpick.images.views import warp
from fieldpick.labels.depth import deepest
from fieldpick.labels.raster import Cutout
from fieldpick.models import Pace
from fieldpick.models.layers import doubling, layer

type Points = Sequence[np.ndarray] | np.ndarray
SIDE = 48  # pixels of the square that a box and its surroundings are stretched to
PACE = Pace(1e-2, orthogonal=True)
_MARGIN, _PATCH, _PATCH_MARGIN = 1.4, 96, 2.2
_BATCH, _SHAKE, _MOST_CLICKS, _GOOD = 32, 0.035, 4, 0.88
_CENTRES = np.arange(SIDE, dtype=np.float32) + 0.5


class Patch(NamedTuple):
    pixels: np.ndarray  # (_PATCH, _PATCH, 4) colours, and the object's mask
    hull: np.ndarray  # (N, 2) points around the object


class Outliner(nn.Module):
    side = SIDE
    share = 0.0  # of a mask; the rest is SAM's

    def __init__(self, hardware: Hardware) -> None:
        super().__init__()
        self._hardware = hardware
        self.position = nn.Parameter(torch.zeros(1, 32, SIDE // 2, SIDE // 2))
        self.look, self.fine = layer(6, 32, 4, 2), layer(32, 32)
        self.middle = nn.Sequential(layer(32, 64, 3, 2), layer(64, 64))
        self.low = nn.Sequential(layer(64, 96, 3, 2), layer(96, 96))
        self.whole = nn.Linear(96, 96)
        self.up, self.second = doubling(96, 64), layer(64, 64)
        self.up_again, self.third = doubling(64, 32), layer(32, 32)
        self.last = nn.Conv2d(32, 4, 1)
        hardware.placed(self)

    @classmethod
    def load(cls, file: Path, hardware: Hardware) -> Self:
        outliner, weights = cls(hardware), load(file.read_bytes())
        outliner.share = weights.pop("share").item()
        outliner.load_state_dict(weights)
        return outliner

    def save(self, file: Path) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        write_whole(file, save(weights | {"share": torch.tensor(self.share)}))

    def forward(self, cues: Tensor) -> Tensor:
        fine = self.look(cues)
        fine = self.fine(fine + self.position.to(fine.dtype))
        middle = self.middle(fine)
        low = self.low(middle)
        middle = self.second(middle + self.up(low + self.whole(low.mean((2, 3)))[..., None, None]))
        return functional.pixel_shuffle(self.last(self.third(fine + self.up_again(middle))), 2)[:, 0].float()

    def logits(self, cues: Sequence[np.ndarray]) -> Tensor:
        """(B, SIDE, SIDE) from what `cues` gives."""
        with self._hardware.autocast():
            return self(torch.from_numpy(np.stack(cues)).to(self._hardware.device).permute(0, 3, 1, 2))

    @staticmethod
    def frame(points: np.ndarray) -> np.ndarray:
        """From an image to the square in which an object around these points is drawn."""
        return framing([points.min(0), points.max(0)], SIDE, _MARGIN)

    @torch.inference_mode()
    def advice(self, pixels: np.ndarray, before: np.ndarray | None, inside: Points, outside: Points) -> np.ndarray:
        """(SIDE, SIDE) logits: the mean over the square's four turns."""
        given = cues(pixels, before, inside, outside)
        turned = self.logits([np.rot90(given, turns) for turns in range(4)]).cpu().numpy()
        return np.mean([np.rot90(one, -turns) for turns, one in enumerate(turned)], 0)


def cues(pixels: np.ndarray, before: np.ndarray | None, inside: Points, outside: Points) -> np.ndarray:
    """(SIDE, SIDE, 6) of a square's colours, the mask to mend, and the clicks in the square's own pixels."""
    planes = np.zeros((SIDE, SIDE, 6), np.float32)
    planes[..., :3] = (pixels - np.float32(128)) / 64
    if before is not None:
        planes[..., 3] = 2.0 * before - 1
    for plane, points in ((4, inside), (5, outside)):
        for x, y in points:
            planes[..., plane] += 3 * np.outer(*(np.exp(-((_CENTRES - at) ** 2) / 12) for at in (y, x)))
    return planes


def patch(pixels: np.ndarray, scale: float, mask: Cutout) -> Patch:
    """`pixels` are the whole image at `scale`."""
    matrix = framing(mask.edges, _PATCH, _PATCH_MARGIN)
    inner = framed_mask(mask, matrix, _PATCH)
    hull = cv2.convexHull(cv2.findNonZero((inner >= inner.max() / 2).view(np.uint8))).reshape(-1, 2) + 0.5
    colours = framed(pixels, matrix @ np.diag([1 / scale, 1 / scale, 1]), _PATCH)
    return Patch(np.dstack([colours, inner]), hull)


def losses(network: Outliner, patches: Sequence[Patch]) -> Iterator[Tensor]:
    """Each try that falls short comes back in the next batch, with a click on its thickest mistake."""
    rng = np.random.default_rng(0)
    tries: list[tuple[np.ndarray, np.ndarray | None, list, list]] = []
    while True:
        tries += [
            (_varied(patches[row], rng), None, [], []) for row in rng.integers(0, len(patches), _BATCH - len(tries))
        ]
        logits = network.logits([cues(seen[..., :3], *rest) for seen, *rest in tries])
        truths = np.stack([seen[..., 3] for seen, *_ in tries])
        target, chances = torch.from_numpy(truths).to(logits.device) / 255, logits.sigmoid()
        overlaps = (chances * target).sum((1, 2)) / ((chances + target - chances * target).sum((1, 2)) + 1)
        yield 2 * functional.binary_cross_entropy_with_logits(logits, target) + (1 - overlaps).mean()

        again = []
        for (seen, _, inside, outside), drawn in zip(tries, (logits > 0).cpu().numpy(), strict=True):
            true = seen[..., 3] > 127
            short = (drawn & true).sum() < _GOOD * (drawn | true).sum()
            if short and len(inside + outside) < _MOST_CLICKS and rng.random() < 0.55:
                lacking, point = thickest_mistake(drawn, true)
                point += rng.normal(0, 0.5, 2)
                again.append((seen, drawn, inside + [point] * lacking, outside + [point] * (not lacking)))
        tries = again


def thickest_mistake(drawn: np.ndarray, true: np.ndarray) -> tuple[bool, np.ndarray]:
    """Whether it is a part that `drawn` lacks, and its middle."""
    (lack, here), (excess, there) = (deepest(Cutout(0, 0, wrong)) for wrong in (true & ~drawn, drawn & ~true))
    return lack >= excess, np.array(here if lack >= excess else there)


def _varied(one: Patch, rng: np.random.Generator) -> np.ndarray:
    """Turned, mirrored and recoloured, within a box as a hand would draw it."""
    angle = rng.integers(4) * np.pi / 2 + rng.uniform(-0.8, 0.8) * (rng.random() < 0.5)
    turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    turn[0] *= rng.choice((-1, 1))
    points = moved(one.hull, turn)
    start, stop = points.min(0) - 0.5, points.max(0) + 0.5
    box = np.array([start, stop]) + rng.normal(0, _SHAKE, (2, 2)) * (stop - start)
    seen = warp(one.pixels, framing(box, SIDE, _MARGIN) @ turn, (SIDE, SIDE), None).astype(np.float32)
    seen[..., :3] *= rng.uniform(0.8, 1.2) * rng.uniform(0.94, 1.06, 3)
    return seen
