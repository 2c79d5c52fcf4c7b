"""Soy from December to January: how many new labels `adapt` needs, against random ones from scratch."""

import random
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from bench.running import Run
from bench.trained import images

_OURS, _RANDOM = (0, 8, 16), (16, 32, 64, 128)


def soy(run: Run) -> dict[str, Any]:
    """Each training on January takes a minute, over the default for so few labels. Held-out labels count as cost."""
    old, new, test = (
        [one for one in images(run, "soy", split) if one.name.startswith(year)][:: 6 if run.quick else 1]
        for split, year in (("pool", "2022"), ("pool", "2023"), ("test", "2023"))
    )
    minutes, seeds = (0.2, [0]) if run.quick else (1, [0, 1])
    (cache := run.folder / "cache").mkdir()

    def project(name: str) -> str:
        run("init", name)
        (run.folder / name / "cache").symlink_to(cache)
        run("-C", name, "add", *test, "--split", "test")
        return name

    def score(name: str | Path) -> float:
        return run("-C", name, "evaluate", "--split", "test")["ap"]

    december = project("december")
    run("-C", december, "add", *old)
    run("-C", december, "train", "--minutes", minutes if run.quick else 3)
    ours, taken, scratch = {0: [score(december)]}, [], dict[int, list[float]]()
    (january := run.folder / "january").mkdir()
    for file in new:
        shutil.copyfile(file, january / file.name)
    for seed in seeds:
        for count in _OURS[1 : 2 if run.quick else None]:
            copy = shutil.copytree(run.folder / december, run.folder / f"adapted-{count}-{seed}", symlinks=True)
            batch = run("-C", copy, "adapt", january, "--pick", count, "--seed", seed)["batch"]
            run("-C", copy, "add", *(new[0].with_name(Path(one["path"]).name) for one in batch["images"]))
            taken.append(run("-C", copy, "adapt", january, "--minutes", minutes, "--seed", seed)["adopted"])
            ours.setdefault(count, []).append(score(copy))
        for count in _RANDOM[: 2 if run.quick else None]:
            name = project(f"scratch-{count}-{seed}")
            run("-C", name, "add", *random.Random(seed).sample(new, len(new))[:count], "--split", "pool")
            run("-C", name, "train", "--minutes", minutes, "--seed", seed)
            scratch.setdefault(count, []).append(score(name))
    curve = np.maximum.accumulate([np.mean(scores) for scores in scratch.values()])
    needed = {count: float(np.exp(np.interp(np.mean(own), curve, np.log([*scratch])))) for count, own in ours.items()}
    savings = {count: round(labels / count, 2) for count, labels in needed.items() if count}
    return {
        "adapted": ours,
        "adopted": taken,
        "scratch": scratch,
        "random_needs": needed,
        "savings": savings,
        "beyond_the_curve": [count for count, own in ours.items() if not curve[0] <= np.mean(own) <= curve[-1]],
        "ratio": min(savings.values()),
    }
