"""The part of a whole: severity on coffee leaves, and drawn ears of corn."""

import csv
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bench.ears import PART, WHOLE, draw_ears
from bench.running import Run, apart

_SEVERITY = "--part", "lesion", "--rest", "leaf"
_SPLITS = 2000


def all_labels(run: Run) -> dict[str, Any]:
    coffee = _started(run)
    run("-C", "project", "add", *_images(coffee / "train")[:: 10 if run.quick else 1], "--split", "pool")
    run("-C", "project", "train", "--minutes", 0.3 if run.quick else 10)
    result = _severity(run)
    run("-C", "project", "add", coffee / "test", "--split", "test")
    return {**result, **apart(coverage, run.folder / "project")}


def picked(run: Run) -> dict[str, Any]:
    """Three rounds of 20, with every setting at its default."""
    coffee = _started(run)
    run("-C", "project", "add", *_images(coffee / "train")[:: 5 if run.quick else 1], "--no-labels", "--split", "pool")
    for _ in range(1 if run.quick else 3):
        batch = run("-C", "project", "pick", 20, "--split", "pool")
        run("-C", "project", "add", *(one["path"] for one in batch["images"]))
        labels = run("-C", "project", "train", *["--minutes", 0.3] * run.quick)["images"]
    return {"labels": labels, **_severity(run)}


def ears(run: Run) -> dict[str, Any]:
    """A quarter of the ears are eaten fully, and a tenth not at all."""
    rng, known = np.random.default_rng(0), {}
    for seed, (name, count) in enumerate({"pool": 60, "val": 25, "new": 50}.items()):
        known = draw_ears(run.folder / name, rng.uniform(-0.15, 1.4, (count, 2)).clip(0, 1).tolist(), seed)
    run("init", "project")
    for split in ("pool", "val"):
        run("-C", "project", "add", split, "--split", split)
    run("-C", "project", "train", "--minutes", 0.4 if run.quick else 1)
    result = run("-C", "project", "measure", "new", "--out", "ears.csv", "--part", PART, "--whole", WHOLE, "--sides")
    rows = _rows(run.folder / "ears.csv")
    true = np.array([known[row["image"]] for row in rows])
    found = np.array([[float(row[side] or 0) for side in ("left", "right")] for row in rows])
    fully = found[true > 0.999]
    return {
        **_fit(found.ravel(), true.ravel()),
        "fully_eaten": len(fully),
        "of_them_over_0.9": int((fully > 0.9).sum()),
        "not_two": len(result["not_two"]),
    }


def speed(run: Run) -> dict[str, Any]:
    """Every object's traits, from labels. Ours is the whole command, and the peer's start-up is left out."""
    folder = run.data / "soy" / ("test" if run.quick else "pool")
    run("init", "project")
    run("-C", "project", "add", folder)
    objects = run("-C", "project", "measure", "--labels", "--per", "object", "--out", "objects.csv")["rows"]
    peer = apart(_regionprops_seconds, folder)
    return {
        "objects": objects,
        "seconds": run.seconds,
        "peer_seconds": round(peer, 1),
        "ratio": round(peer / run.seconds, 1),
    }


def _regionprops_seconds(folder: Path) -> float:
    from pycocotools.coco import COCO
    from skimage.measure import regionprops

    wanted = "area", "centroid", "perimeter_crofton", "solidity", "eccentricity", "feret_diameter_max", "intensity_mean"
    started = time.perf_counter()
    with redirect_stdout(sys.stderr):
        coco = COCO(folder / "_annotations.coco.json")
    for id, image in coco.imgs.items():
        pixels = np.array(Image.open(folder / image["file_name"]))
        for one in coco.imgToAnns[id]:  # objects may overlap, so each needs a mask of its own
            for region in regionprops(coco.annToMask(one), pixels):
                [region[name] for name in wanted]
    return time.perf_counter() - started


def coverage(folder: Path) -> dict[str, float]:
    """Half of the held-out images calibrate, and the other half are checked; over and over."""
    from fieldpick import Progress
    from fieldpick.workflows.measuring import Pair, Wish, checking
    from fieldpick.workflows.measuring.scenes import Measurer
    from fieldpick.workflows.measuring.sources import Sources
    from fieldpick.workflows.workspace import Workspace

    space, checking.ENOUGH_TEST = Workspace(folder, Progress()), 10**6
    measurer = Measurer("semantic", ["leaf", "lesion"], Pair("lesion", "leaf", True), None)
    check = checking.checked(space, Sources(space, [], Wish(), []), measurer, [])
    every, rng, found = check.of_images.conformal(0.9), np.random.default_rng(0), []
    values = [check.values["ratio"][digest] for digest in check.of_images.digests]
    for _ in range(_SPLITS):
        rows = rng.permutation(len(values))[: len(values) // 2]
        conformal = every.without(rows)
        for row in rows:
            (ratio, true), doubt = values[row], every.doubts[row]
            both = conformal.interval(ratio, doubt), conformal.interval(ratio, None)
            found.append([figure for low, high in both for figure in (low <= true <= high, high - low)])
    names = "coverage", "width", "constant_coverage", "constant_width"
    return dict(zip(names, np.mean(found, 0).round(4).tolist(), strict=True))


def _started(run: Run) -> Path:
    run("init", "project", "--task", "semantic")
    run("-C", "project", "add", run.data / "coffee/val", "--split", "val")
    return run.data / "coffee"


def _severity(run: Run) -> dict[str, Any]:
    """The truth is a plain count of the masks' colours. An image with no value counts as 0."""
    test = run.data / "coffee/test"
    run("-C", "project", "measure", test / "images", "--out", "test.csv", *_SEVERITY)
    rows, true = _rows(run.folder / "test.csv"), []
    for row in rows:
        colours = np.array(Image.open(test / "masks" / f"{Path(row['image']).stem}_mask.png").convert("RGB"))
        true.append((colours[..., 0] == 255).sum() / colours.any(2).sum())
    return {**_fit(np.array([float(row["ratio"] or 0) for row in rows]), np.array(true)), "seconds": run.seconds}


def _fit(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    errors = found - true
    figures = {"r2": 1 - (errors**2).mean() / true.var(), "mae": np.abs(errors).mean(), "bias": errors.mean()}
    return {"count": len(true), **{name: round(float(value), 4) for name, value in figures.items()}}


def _images(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.jpg"))


def _rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text().splitlines()))


PARTS = {"all-labels": all_labels, "picked": picked, "ears": ears, "speed": speed}
