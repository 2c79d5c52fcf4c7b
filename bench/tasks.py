"""Semantic segmentation and boxes on real images: our model, the published ones, and a peer with few labels."""

import json
import random
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from bench.running import Run
from bench.trained import MASKRCNN

_FEW, _FEW_MINUTES = 20, 3
_SETS = {
    "camvid": ("semantic", "train/images", "test/images"),
    "cwfid": ("semantic", "train/images", "test/images"),
    "pear": ("boxes", "images/train", "images/val"),
}


def all_labels(run: Run, name: str, *model: str) -> dict[str, Any]:
    """Train from nothing on the set's own training images, and score on its test images."""
    training, test = _images(run, name)
    result = _trained(run, ".", name, training, test, 0.1 if run.quick else 10, *model)
    return result | _scores(run("evaluate", "--split", "test"))


def few_labels(run: Run, name: str) -> dict[str, Any]:
    """Both learn the same random images. The peer also gets the time of our first encoding."""
    training, test = _images(run, name)
    few = random.Random(0).sample(training, min(_FEW, len(training)))
    ours = _trained(run, "equal", name, few, test, 0.1 if run.quick else _FEW_MINUTES)
    ours |= _scores(run("-C", "equal", "evaluate", "--split", "test"))
    seconds = 60 * ours["minutes"] + ours["encoding_seconds"]
    job = json.dumps({"set": name, "training": few, "test": test, "seconds": seconds}, default=str)
    peer = subprocess.run(
        [sys.executable, "-m", "bench.tasks_peer"], input=job.encode(), stdout=subprocess.PIPE, check=True
    )
    fifth = _trained(run, "fifth", name, few, test, max(seconds / 5 - ours["encoding_seconds"], 1) / 60)
    shutil.copytree(run.folder / "equal" / "cache", run.folder / "fifth" / "cache", dirs_exist_ok=True)  # the test's
    fifth |= _scores(run("-C", "fifth", "evaluate", "--split", "test"))
    return {"field": ours, "peer": json.loads(peer.stdout), "field_in_a_fifth": fifth}


def _images(run: Run, name: str) -> tuple[list[Path], list[Path]]:
    training, test = (sorted((run.data / name / folder).glob("*.jpg")) for folder in _SETS[name][1:])
    return (training[:: len(training) // 8], test[:: len(test) // 4]) if run.quick else (training, test)


def _trained(
    run: Run, project: str, name: str, training: list[Path], test: list[Path], minutes: float, *model: str
) -> dict[str, Any]:
    run("init", project, "--task", _SETS[name][0])
    run("-C", project, "add", *training, "--split", "pool")
    run("-C", project, "add", *test, "--split", "test")
    result = run("-C", project, "train", "--minutes", minutes, *model)
    return {"minutes": round(minutes, 2), "seconds": run.seconds} | {
        key: result[key] for key in ("images", "steps", "encoding_seconds")
    }


def _scores(scores: dict[str, Any]) -> dict[str, Any]:
    keys = "miou", "accuracy", "ap", "ap50", "images_per_second"
    by_class = {name: round(one["iou"], 1) for name, one in scores["per_class"].items() if one.get("pixels")}
    return {
        **{key: round(scores[key], 1) for key in keys if key in scores},
        **{key: scores[key] for key in ("interval", "interval50") if key in scores},
        **({"per_class": by_class} if by_class else {}),
    }


PARTS = {
    **{name: partial(all_labels, name=name) for name in _SETS},
    **{f"few-{name}": partial(few_labels, name=name) for name in ("cwfid", "camvid")},
    "fchardnet": lambda run: all_labels(run, "cwfid", "--model", "fchardnet"),
    "maskrcnn": lambda run: all_labels(run, "pear", *MASKRCNN),
}
