"""`pick` with the default model against the MaskAL baseline, per image. The two models differ."""

import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any

from bench.running import Run, apart, configure
from bench.trained import offer, trained, unseen

_PICKS, _SHORTLIST = 20, 200


def first_look(run: Run, name: str) -> dict[str, Any]:
    """A trained project gets a pool that it has never seen."""
    project, pool, result = _with_pool(run, name)
    funnel = shutil.copytree(project, run.folder / "funnel")
    result |= _picks(run, project, funnel, len(pool))
    return result | _against_baseline(run, project, pool, result) | apart(encoder_share)


def rescore(run: Run, name: str) -> dict[str, Any]:
    """The round after that: the batch is labelled, the model has changed, and the pool is scored again."""
    project, pool, result = _with_pool(run, name)
    if (seen := run.folder.parents[1] / f"first-look{'-quick' * run.quick}" / name / "project" / "cache").exists():
        shutil.copytree(seen, project / "cache", dirs_exist_ok=True)  # it spares the round before, which is not timed
    batch = run("-C", project, "pick", _PICKS, "--split", "pool")
    run("-C", project, "cancel")
    run("-C", project, "add", *(one["path"] for one in batch["images"]))
    run("-C", project, "train", "--minutes", 0.2)
    funnel = shutil.copytree(project, run.folder / "funnel")
    result |= _picks(run, project, funnel, len(pool) - _PICKS)
    return result | _against_baseline(run, project, pool, result)


def _with_pool(run: Run, name: str) -> tuple[Path, list[Path], dict[str, Any]]:
    (project, scores), pool = trained(run, name), unseen(run, name)
    offer(run, project, *pool)
    return project, pool, {"our_scores": scores}


def _picks(run: Run, project: Path, funnel: Path, count: int) -> dict[str, Any]:
    configure(funnel, shortlist=_SHORTLIST)
    whole, short = (run.cost("-C", one, "pick", _PICKS, "--split", "pool")["seconds"] for one in (project, funnel))
    return {"images": count, "seconds": whole, "ms_each": round(1000 * whole / count, 2), "funnel_seconds": short}


def _against_baseline(run: Run, project: Path, pool: list[Path], ours: dict[str, Any]) -> dict[str, Any]:
    status = run("-C", project, "status")
    objects = max(1, round(sum(status["objects"].values()) / status["images"]["labelled"]))
    each = apart(baseline_seconds, pool[: 1 if run.quick else 3], len(status["objects"]), objects)
    return {
        "baseline_seconds_each": round(each, 2),
        "baseline_objects": objects,
        "ratio": round(each * ours["images"] / ours["seconds"], 1),
        "funnel_ratio": round(each * ours["images"] / ours["funnel_seconds"], 1),
    }


def baseline_seconds(files: list[Path], classes: int, objects: int, device: str = "cpu") -> float:
    from bench import maskal_baseline

    return maskal_baseline.timed(maskal_baseline.untrained(classes).to(device), files, objects)


def encoder_share() -> dict[str, Any]:
    """The encoder's multiply-adds a second, against the best that one large product reaches at the same precision."""
    import numpy as np
    import torch

    from fieldpick.features.encoder import Encoder
    from fieldpick.hardware import choose_hardware
    from fieldpick.images.views import CELL, GLANCE
    from fieldpick.settings import Settings

    def best(work: Any) -> float:
        marks = [time.perf_counter(), *(work() is not None and time.perf_counter() for _ in range(8))]
        return float(np.diff(marks).min())

    encoder = Encoder(Settings().encoder, hardware := choose_hardware("cpu"))
    squares = (torch.randn(side, side).to(hardware.dtype) for side in (1024, 2048, 3072))
    peak = max(2 * len(one) ** 3 / best(partial(torch.mm, one, one)) for one in squares)
    views = [encoder.resized(np.random.default_rng(0).integers(256, size=(GLANCE * CELL,) * 2 + (3,), dtype=np.uint8))]
    each, tokens, depth = best(partial(encoder.encode, views * 16)) / 16, GLANCE**2 + 1, encoder.depth
    work = 2 * tokens * depth * (encoder.config["num_hidden_layers"] * (12 * depth + 2 * tokens) + 3 * 14**2)
    return {"encoder_ms": round(1e3 * each, 1), "peak_gflops": round(peak / 1e9), "share": round(work / each / peak, 2)}


FIRST_LOOK, RESCORE = (
    {name: partial(measure, name=name) for name in ("strawberry", "soy")} for measure in (first_look, rescore)
)
