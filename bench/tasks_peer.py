"""segmentation-models-pytorch's FPN on an ImageNet MobileNetV3, all of it fine-tuned to the clock.

It reads its job from standard input, and shares no code with fieldpick.
"""

import json
import math
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image

_CROP, _BATCH, _RATE, _IGNORED = 224, 8, 2e-3, 255
_CLASSES = {"camvid": 11, "cwfid": 3}
_SCALES = {"camvid": 1.0, "cwfid": 1.0}
_BF16 = torch.cpu._is_avx512_bf16_supported()


def read(name: str, image: Path) -> tuple[np.ndarray, np.ndarray]:
    mask = Image.open(image.parents[1] / "masks" / f"{image.stem.replace('_image', '_annotation')}.png")
    if name == "cwfid":
        colours = np.asarray(mask.convert("RGB"))
        mask = (colours[..., 1] > 0) + np.uint8(2) * (colours[..., 0] > 0)
    pixels, scale = np.asarray(Image.open(image).convert("RGB")), _SCALES[name]
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.asarray(mask)


def crop(name: str, pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Mirrored, scaled and recoloured; turned too where the camera looks down."""
    centre = rng.uniform(0.2, 0.8, 2) * pixels.shape[1::-1]
    angle = rng.uniform(0, 360) if name == "cwfid" else 0
    matrix = cv2.getRotationMatrix2D(centre.tolist(), angle, math.exp(rng.uniform(-0.25, 0.25)))
    matrix[:, 2] += _CROP / 2 - centre
    pixels = cv2.warpAffine(pixels, matrix, (_CROP, _CROP), borderValue=(124, 116, 104))
    matrix[:, :2] *= _SCALES[name]
    matrix[:, 2] += matrix[:, :2].sum(1) * (0.5 - 0.5 / _SCALES[name])
    mask = cv2.warpAffine(mask, matrix, (_CROP, _CROP), flags=cv2.INTER_NEAREST, borderValue=_IGNORED)
    pixels = cv2.transform(pixels, np.diag(np.exp(rng.uniform(-0.2, 0.2) + rng.uniform(-0.05, 0.05, 3))))
    return (pixels[:, ::-1], mask[:, ::-1]) if rng.random() < 0.5 else (pixels, mask)


def logits(model: torch.nn.Module, pictures: np.ndarray) -> torch.Tensor:
    scaled = (torch.from_numpy(pictures) - torch.tensor([123.7, 116.3, 103.5])) / torch.tensor([58.4, 57.1, 57.4])
    with torch.autocast("cpu", torch.bfloat16, enabled=_BF16):
        return model(scaled.permute(0, 3, 1, 2)).float()


def train(model: torch.nn.Module, name: str, examples: list, seconds: float) -> int:
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01, fused=True)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=_IGNORED)
    rng, started, steps = np.random.default_rng(0), time.monotonic(), 0
    while (share := (time.monotonic() - started) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = _RATE * min(1, (steps + 1) / 15) * min(1, (1 - share) / 0.7)
        crops = [crop(name, *examples[row], rng) for row in rng.integers(len(examples), size=_BATCH)]
        pictures, masks = map(np.stack, zip(*crops, strict=True))
        said, true = logits(model, pictures), torch.from_numpy(masks).long()
        optimiser.zero_grad()
        (torch.nn.functional.cross_entropy(said, true, ignore_index=_IGNORED) + dice(said, true)).backward()
        optimiser.step()
        steps += 1
    return steps


@torch.inference_mode()
def miou(model: torch.nn.Module, name: str, images: list[Path]) -> float:
    count = _CLASSES[name]
    matrix = np.zeros((count, count))
    for pixels, mask in (read(name, image) for image in images):
        height, width = pixels.shape[:2]
        padded = np.pad(pixels, ((0, -height % 32), (0, -width % 32), (0, 0)), "reflect")
        said = logits(model, padded[None])[..., :height, :width]
        said = torch.nn.functional.interpolate(said, mask.shape, mode="bilinear")[0].argmax(0).numpy()
        counted = mask != _IGNORED
        matrix += np.bincount(mask[counted].astype(int) * count + said[counted], minlength=count**2).reshape(count, -1)
    present = matrix.sum(1) > 0
    return float(
        100 * (matrix.diagonal()[present] / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())[present]).mean()
    )


def main() -> None:
    job = json.load(sys.stdin)
    name = job["set"]
    torch.manual_seed(0)
    model = smp.FPN("tu-mobilenetv3_large_100.ra_in1k", encoder_weights=True, classes=_CLASSES[name])
    model = model.to(memory_format=torch.channels_last)
    steps = train(model, name, [read(name, Path(image)) for image in job["training"]], job["seconds"])
    score = miou(model.eval(), name, [Path(image) for image in job["test"]])
    print(json.dumps({"seconds": job["seconds"], "steps": steps, "miou": round(score, 1), "version": smp.__version__}))


if __name__ == "__main__":
    main()
