"""`pick --strategy maskal` against the MaskAL baseline with the same weights, size, proposals and passes."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

from bench.running import Run, apart
from bench.trained import MASKRCNN, offer, trained, unseen

_SIZE = 416


def same_weights(run: Run) -> dict[str, Any]:
    project, scores = trained(run, "strawberry", *MASKRCNN, "--size", _SIZE, "--minutes", 6)
    pool = unseen(run, "strawberry")[::4]
    offer(run, project, *pool)
    seconds = run.cost("-C", project, "pick", 20, "--strategy", "maskal", "--split", "pool")["seconds"]
    theirs = apart(_compared, next((project / "models").iterdir()), pool[: 10 if run.quick else 80])
    ratio = round(theirs["baseline_seconds_each"] * len(pool) / seconds, 1)
    return {"scores": scores, "images": len(pool), "seconds": seconds, **theirs, "ratio": ratio}


def _compared(file: Path, pool: list[Path]) -> dict[str, Any]:
    """Both drop the same channels in each pass. The baseline is timed apart, with its ordinary dropout."""
    import numpy as np
    import torch
    from scipy.stats import spearmanr

    from bench import maskal_baseline as baseline
    from fieldpick.hardware import choose_hardware
    from fieldpick.models.registry import load_model

    ours = load_model(file, choose_hardware("cpu")).model
    counts = {
        f"rpn_{stage}_nms_top_n_test": getattr(ours.network.rpn, f"{stage}_nms_top_n")() for stage in ("pre", "post")
    }
    theirs = baseline.trained(file, "resnet18", len(ours.classes), _SIZE, **counts)
    each = baseline.timed(theirs, pool[::4])
    torch.manual_seed(0)
    shapes = (1024,), (1024,), (256, 14, 14), (256, 14, 14)
    kept = [torch.nn.functional.dropout(torch.ones(baseline.PASSES, *shape), baseline.DROPOUT) for shape in shapes]
    pairs = np.array(
        [
            (_ours(ours, one, kept), baseline.certainty(theirs, one, drop=lambda x, turn, layer: x * kept[layer][turn]))
            for one in pool
        ]
    )
    both = ~np.isnan(pairs).any(1)
    return {
        "baseline_seconds_each": round(each, 3),
        "compared": int(both.sum()),
        "seen_by_one_alone": int((np.isnan(pairs).sum(1) == 1).sum()),
        "spearman": round(float(spearmanr(*pairs[both].T).statistic), 4) if both.sum() > 2 else None,
    }


def _ours(model: Any, file: Path, kept: list[Any]) -> float:
    """Our certainty, with `kept` in place of the random draws. All passes are one batch, so each row needs its pass."""
    import numpy as np
    import torch

    from fieldpick.images.photo import inspect
    from fieldpick.images.views import whole
    from fieldpick.picking.maskal import certainties

    count, calls, turns, finished = len(kept[0]), [], [], model._finished

    def dropout(values: Any, share: float, on: bool) -> Any:
        if not on:
            return values
        calls.append(second := len(calls) % 2)
        if values.dim() == 2:
            return values * kept[second].repeat_interleave(len(values) // count, 0).to(values.dtype)
        rows = turns[: len(values)]
        del turns[: len(values) * second]
        return values * kept[2 + second][torch.tensor(rows)].to(values.dtype)

    def noting(look: Any, passes: list[Any], faintest: float, **others: bool) -> Any:
        turns.extend(turn for turn, one in enumerate(passes) for score in one.scores if score >= faintest)
        return finished(look, passes, faintest, **others)

    with patch("torch.nn.functional.dropout", dropout), patch.object(model, "_finished", noting):
        (passes,) = model.passes([whole(inspect(file).image, 1)], None, count)
    return float(np.mean(certainties(passes) or np.nan))


PARTS = {"strawberry": same_weights}
