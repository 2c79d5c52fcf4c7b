"""The loop on real images: scores with all labels, the time of a round, and memory."""

import json
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.running import Run


def all_labels(run: Run, name: str, minutes: float) -> dict[str, Any]:
    """Train from nothing on the whole pool, and score on the set's own test images."""
    minutes = 0.5 if run.quick else minutes
    run("init", ".")
    run("add", *_images(run, name, "pool", 60))
    run("add", *_images(run, name, "test", 30), "--split", "test")
    training = run("train", "--minutes", minutes)
    clock = (run.seconds - training["encoding_seconds"]) / (60 * minutes)
    scores = run("evaluate", "--split", "test")
    return {
        **{key: training[key] for key in ("images", "steps", "encoding_seconds")},
        "minutes": minutes,
        "time_taken_over_given": round(clock, 3),
        **_scores(scores),
        "per_class": {label: _scores(one) for label, one in scores["per_class"].items() if one["objects"]},
    }


def one_round(run: Run) -> dict[str, Any]:
    """`next 20` after a first batch of 100. With no earlier model, none of its training views is cached."""
    run("init", ".")
    run("add", *_images(run, "strawberry", "pool", 200), "--no-labels")
    for picked in run("pick", 100)["images"]:
        shapes = json.loads(Path(picked["path"]).with_suffix(".json").read_bytes())["shapes"]
        content = json.loads(Path(picked["file"]).read_bytes())
        Path(picked["file"]).write_text(json.dumps({**content, "shapes": shapes, "flags": {"reviewed": True}}))
    result: dict[str, Any] = {"first_pick_seconds": run.seconds}
    training = run("next", 20)["training"]
    result |= {"next_seconds": run.seconds, "training_seconds": training["seconds"], "images": training["images"]}
    result["status_seconds"] = median(run("status") and run.seconds for _ in range(9))
    test = _images(run, "strawberry", "test", 30)
    predicted = run("predict", *test, "--out", "results")["images"]
    result["predicted_per_second"] = round(predicted / run.seconds, 1)
    run("add", *test, "--split", "test")
    return result | _scores(run("evaluate", "--split", "test"))


def demo(run: Run) -> dict[str, Any]:
    result = run("demo", *(["--minutes", 0.02] * run.quick))
    scores = {strategy: [round(ap, 1) for ap in curve] for strategy, curve in result["ap"].items()}
    return {"seconds": run.seconds, "labels": result["labels"], "ap": scores}


def _images(run: Run, name: str, split: str, few: int) -> list[Path]:
    folder = run.data / name / split
    images = sorted(folder.rglob("*.jpg"))
    return images[:: len(images) // few][:few] if run.quick else [folder]


def _scores(scores: dict[str, Any]) -> dict[str, Any]:
    intervals = {key: scores[key] for key in ("interval", "interval50") if key in scores}
    return {"ap": round(scores["ap"], 1), "ap50": round(scores["ap50"], 1), **intervals}


PARTS = {
    "round": one_round,
    "demo": demo,
    "strawberry": partial(all_labels, name="strawberry", minutes=10),
    "soy": partial(all_labels, name="soy", minutes=15),
}
