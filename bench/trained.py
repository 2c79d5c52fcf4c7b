"""Projects with a trained model. They are kept between runs, since the speed benchmarks do not time training."""

import json
import random
import shutil
from pathlib import Path
from typing import Any

from bench.copies import crops
from bench.running import Run, configure

_LABELS = 100
MASKRCNN = "--model", "maskrcnn", "--backbone", "resnet18", "--weights", "imagenet"


def trained(run: Run, name: str, *options: object) -> tuple[Path, dict[str, Any]]:
    """A new copy of a project that has learnt 100 random images of a set, and its scores on the test images."""
    key = "-".join([name, *(str(word).strip("-") for word in options), *["quick"] * run.quick])
    kept = run.folder.parents[1] / "trained" / key
    if not (kept / "scores.json").exists():
        shutil.rmtree(kept, ignore_errors=True)
        run("init", kept, "--task", "semantic" if name == "cwfid" else "instance")
        run("-C", kept, "add", *labelled(run, name), "--split", "pool")
        run("-C", kept, "add", *images(run, name, "test")[:: 20 if run.quick else 1], "--split", "test")
        run("-C", kept, "train", *options, *["--minutes", 0.3] * run.quick)
        scores = run("-C", kept, "evaluate", "--split", "test")
        rounded = {key: round(scores[key], 1) for key in ("ap", "ap50", "miou") if key in scores}
        (kept / "scores.json").write_text(json.dumps(rounded))
    return shutil.copytree(kept, run.folder / "project"), json.loads((kept / "scores.json").read_bytes())


def offer(run: Run, project: Path, *pool: Path) -> None:
    """Every image of `pool` will be scored: there is no funnel, and a `val` image is brought so that none is drawn."""
    run("-C", project, "add", *pool, "--no-labels", "--split", "pool")
    held = crops([next(pool[0].rglob("*.jpg")) if pool[0].is_dir() else pool[0]], run.folder / "val", 1, (64, 64))
    run("-C", project, "add", held, "--split", "val")
    configure(project, shortlist="all")


def images(run: Run, name: str, split: str = "pool") -> list[Path]:
    folder = "train" if (name, split) == ("cwfid", "pool") else split
    return sorted((run.data / name / folder).rglob("*.jpg"))


def labelled(run: Run, name: str) -> list[Path]:
    every = images(run, name)
    return random.Random(0).sample(every, min(len(every), 20 if run.quick else _LABELS))


def unseen(run: Run, name: str) -> list[Path]:
    return sorted(set(images(run, name)) - set(labelled(run, name)))[:: 8 if run.quick else 1]
