"""The first look on the fastest device, against the baseline on the same one. It needs no network and no data."""

from pathlib import Path
from typing import Any

from bench.copies import crops
from bench.rounds import baseline_seconds
from bench.running import Run, apart
from bench.trained import offer
from fieldpick.demo.field import draw_field


def first_look(run: Run) -> dict[str, Any]:
    """Drawn images and an untrained DINOv2-S, which is as slow as a trained one."""
    device = apart(_untrained_encoder, run.folder / "encoder")
    draw_field(run.folder / "field", 40, 0.3, seed=0)
    sources, count = sorted((run.folder / "field").rglob("*.jpg")), (200 if device == "cpu" else 40_000)
    pool = crops(sources, run.folder / "pool", count := count // (4 if run.quick else 1), (416, 416))
    run("init", "project", "--encoder", run.folder / "encoder")
    run("-C", "project", "add", "field", "--split", "pool")
    run("-C", "project", "train", "--minutes", 0.2)
    offer(run, run.folder / "project", pool)
    first, again = (run.cost("-C", "project", "pick", 20, "--split", "pool")["seconds"] for _ in range(2))
    each = apart(baseline_seconds, sources[: 2 if device == "cpu" else 20], 3, 3, device)
    return {
        "device": device,
        "images": count,
        "first_look_per_second": round(count / first, 1),
        "rescore_per_second": round(count / again, 1),
        "baseline_per_second": round(1 / each, 2),
        "ratio": round(each * count / first, 1),
    }


def _untrained_encoder(folder: Path) -> str:
    """Returns the device."""
    from transformers import Dinov2Config, Dinov2Model

    from fieldpick.hardware import choose_hardware

    Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).save_pretrained(folder)
    return choose_hardware().device.type


PARTS = {"first-look": first_look}
