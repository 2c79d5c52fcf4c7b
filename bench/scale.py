"""Time and memory as the input grows: pools, videos and mosaics made from the real images."""

import hashlib
import json
import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import copies
from bench.running import Run, apart, configure
from bench.trained import images, trained


def large_project(run: Run, count: int) -> tuple[Path, dict[str, Any]]:
    """A trained project with `count` more images, and what adding them took. Their embeddings are stand-ins."""
    (project, _), sources = trained(run, "strawberry"), images(run, "strawberry")[:: 20 if run.quick else 1]
    if not (pool := _copies(run, count)).exists():
        copies.crops(sources, run.folder / "pool", count, (419, 419)).rename(pool)
    started = time.perf_counter()
    size = sum(hashlib.sha256(content := file.read_bytes()) and len(content) for file in pool.rglob("*.jpg"))
    result = {"files_gb": round(size / 1e9, 2), "read_and_hash_seconds": round(time.perf_counter() - started, 2)}
    result["add"] = run.cost("-C", project, "add", pool)
    apart(_stand_in, project, pool, sources, run.folder.parents[1] / "trained" / "sources")
    return project, result


def _copies(run: Run, count: int) -> Path:
    """They are kept between runs."""
    return run.folder.parents[1] / "trained" / f"copies-{count}{'-quick' * run.quick}"


def pool(run: Run, count: int) -> dict[str, Any]:
    """`pick` with a model encodes its shortlist for real. Run again on a copy of the store, it finds that done."""
    project, result = large_project(run, count // (50 if run.quick else 1))
    configure(project, shortlist=2_000 // (50 if run.quick else 1))  # the default, where the cache is too small
    result["status"] = run.cost("-C", project, "status")
    result["first_pick_of_one"] = run.cost("-C", project, "pick", 1, "--strategy", "random")  # it draws `val`
    picks = 10 if run.quick else 200
    again, plain = (_beside(project, name) for name in ("again", "plain"))
    result["pick_by_coverage"] = run.cost("-C", plain, "pick", picks, "--strategy", "coverage")
    result["pick_and_encode"] = run.cost("-C", project, "pick", picks)
    result["pick"] = run.cost("-C", again, "pick", picks)
    result["cache_gb"] = round(sum(file.stat().st_size for file in (project / "cache").rglob("*")) / 1e9, 2)
    shutil.rmtree(project / "cache")
    return result


def video(run: Run) -> dict[str, Any]:
    (project, _), result = trained(run, "strawberry"), {}
    for seconds in (5, 50) if run.quick else (60, 600):
        apart(copies.video, images(run, "strawberry"), file := run.folder / f"{seconds}.mp4", seconds)
        result[seconds] = run.cost("-C", project, "predict", file, "--out", f"video-{seconds}")
    return result


def mosaic(run: Run) -> dict[str, Any]:
    (project, _), result = trained(run, "soy"), {}
    for side in (1_200, 2_400) if run.quick else (2_000, 20_000):
        apart(copies.mosaic, images(run, "soy"), file := run.folder / f"{side}.tif", side)
        result[side] = run.cost("-C", project, "predict", file, "--out", side, "--to", "geojson")
        result[side]["objects"] = (run.folder / str(side) / f"{side}.geojson").read_bytes().count(b'"Feature"')
    return result


def _beside(project: Path, name: str) -> Path:
    copy = shutil.copytree(project, project.with_name(name), ignore=shutil.ignore_patterns("cache"))
    (copy / "cache").symlink_to(project / "cache")
    return copy


def _stand_in(project: Path, pool: Path, sources: list[Path], cache: Path) -> None:
    """Each copy gets its source's real embedding, with noise."""
    from fieldpick.features.reader import FeatureReader
    from fieldpick.images.photo import inspect
    from fieldpick.images.views import GLANCE, whole
    from fieldpick.progress import SILENT
    from fieldpick.workflows.workspace import Workspace

    space, rng = Workspace(project, SILENT), np.random.default_rng(0)
    reader = FeatureReader(space.reader.encoder, cache, 10**9, SILENT)
    real = np.array([one.grid.mean((0, 1)) for one in reader.read(whole(inspect(f).image, GLANCE) for f in sources)])
    spread = 0.5 * real.std(0)

    def rows(missing: list[Any]) -> Any:
        return (rng.normal(real[int(one.path.name.split("-")[0])], spread).astype(np.float16) for one in missing)

    made = [entry.image for entry in space.store.images.all() if pool in entry.image.path.resolve().parents]
    space.reader.embeddings.of(made, rows)


def commands(run: Run, count: int) -> dict[str, Any]:
    """Every command but `demo` and `simulate`, whose time is that of their training."""
    project, added = large_project(run, count := count // (50 if run.quick else 1))
    configure(project, shortlist=200)  # so that both sizes encode as much, and only the pool differs
    some, result = images(run, "strawberry", "test")[:20], {"add": added["add"]["seconds"]}

    def timed(name: str, *words: object) -> dict[str, Any]:
        answer = run("-C", project, *name.split(), *words)
        result[name] = round(run.seconds, 1)
        return answer

    run("-C", project, "add", _copies(run, count))
    result["add again"] = round(run.seconds, 1)
    timed("status")
    timed("pick --strategy random", 20)
    timed("cancel")
    for picked in timed("pick", 20)["images"]:
        content = json.loads(Path(picked["file"]).read_bytes())
        Path(picked["file"]).write_text(json.dumps({**content, "flags": {"reviewed": True}}))
    timed("collect")
    timed("train --minutes 0.1")
    timed("next --minutes 0.1", 20)
    timed("pick --like", images(run, "strawberry")[0], 20)
    timed("evaluate --split test")
    timed("predict", *some, "--out", "predicted")
    timed("stability --images 5")
    timed("audit")
    timed("report")
    timed("export", "exported")
    timed("convert", "exported", "converted", "--to", "yolo")
    timed("classes")
    timed("skip", _copies(run, count) / "000")
    timed("undo")
    timed("split")
    return result


PARTS = {
    **{str(count): partial(pool, count=count) for count in (1_000, 10_000, 100_000)},
    "video": video,
    "mosaic": mosaic,
}
COMMANDS = {"small": partial(commands, count=200), "large": partial(commands, count=100_000)}
