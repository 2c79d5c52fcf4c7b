"""`pick --strategy bald` against Baal's cached mode, on the same FC-HarDNet weights at 1296 x 966 with 20 passes."""

import importlib
import os
import sys
import time
import types
from pathlib import Path
from typing import Any

from bench.copies import crops
from bench.running import Run, apart, peak_gb
from bench.trained import images, offer, trained

BAAL = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fieldpick", "peers")
_PASSES = 20


def baal(module: str) -> types.ModuleType:
    """One of its modules, without the packages' own imports of trainers and loggers."""
    if not (folder := next(BAAL.glob("lib/*/site-packages/baal"), None)):
        raise ModuleNotFoundError("Baal is not installed; run scripts/peers")
    for name in ("baal", "baal.utils", "baal.bayesian", "baal.active", "baal.active.heuristics"):
        sys.modules.setdefault(name, types.ModuleType(name)).__path__ = [str(folder.joinpath(*name.split(".")[1:]))]
    return importlib.import_module(f"baal.{module}")


def same_weights(run: Run) -> dict[str, Any]:
    project, scores = trained(run, "cwfid", "--model", "fchardnet", "--minutes", 1.5)
    sources = images(run, "cwfid") + images(run, "cwfid", "test")
    pool = crops(sources, run.folder / "pool", 40 if run.quick else 240, (1296, 966), least=0.8)
    offer(run, project, pool)
    ours = run.cost("-C", project, "pick", 10, "--strategy", "bald", "--split", "pool")
    file, files = next((project / "models").iterdir()), sorted(pool.rglob("*.jpg"))
    some = files[: 4 if run.quick else 16]
    theirs = apart(_theirs, file, some)
    return {
        "scores": scores,
        "images": len(files),
        **ours,
        **apart(_agreement, file, some, theirs.pop("scores")),
        **theirs,
        "ratio": round(theirs["baal_seconds_each"] * len(files) / ours["seconds"], 1),
        "memory_share": round(ours["gb"] / theirs["baal_gb"], 2),
    }


def _theirs(file: Path, files: list[Path]) -> dict[str, Any]:
    """One image at a time, as in `ModelWrapper.predict_on_batch`. The output has the image's size, as published."""
    import numpy as np
    import torch
    from PIL import Image
    from safetensors.torch import load_file

    from fieldpick.models.fchardnet import FcHarDNet

    weights = load_file(file)
    trunk, last = FcHarDNet(len(weights["head.bias"])), torch.nn.Conv2d(*weights["head.weight"].shape[::-1], 1)
    trunk.load_state_dict(weights)
    last.load_state_dict({"weight": weights["head.weight"][..., None, None], "bias": weights["head.bias"]})
    network = torch.nn.Sequential(trunk, torch.nn.Dropout(0.5), last, torch.nn.Upsample((966, 1296), mode="bilinear"))
    model = baal("bayesian.caching_utils").MCCachingModule(baal("bayesian.dropout").MCDropoutModule(network)).eval()
    heuristic, idle = baal("active.heuristics.heuristics").BALD(reduction="mean"), peak_gb()

    @torch.no_grad()
    def score(path: Path) -> float:
        pixels = (torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1)[None] - 128.0) / 64
        return float(heuristic.get_uncertainties(torch.stack([model(pixels) for _ in range(_PASSES)], -1).numpy())[0])

    score(files[-1])
    started = time.perf_counter()
    scores = list(map(score, files))
    each = round((time.perf_counter() - started) / len(files), 3)
    return {
        "scores": scores,
        "baal_seconds_each": each,
        "baal_gb": peak_gb(),
        "baal_working_gb": round(peak_gb() - idle, 2),
    }


def _agreement(file: Path, files: list[Path], theirs: list[float]) -> dict[str, Any]:
    from scipy.stats import spearmanr

    from fieldpick import Uncertainty
    from fieldpick.hardware import choose_hardware
    from fieldpick.images.photo import inspect
    from fieldpick.images.views import whole
    from fieldpick.models.registry import load_model
    from fieldpick.workflows.doubting import doubts

    model, idle = load_model(file, choose_hardware("cpu")).model, peak_gb()
    ours = list(doubts(model, [[whole(inspect(one).image, 1)] for one in files], None, "information", Uncertainty(), 0))
    return {"working_gb": round(peak_gb() - idle, 2), "spearman": round(float(spearmanr(ours, theirs).statistic), 3)}


PARTS = {"cwfid": same_weights}
