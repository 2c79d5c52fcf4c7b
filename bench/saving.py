"""What picking saves against random and against the peers, and how good the advice to a labeller is."""

import json
import random
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.running import Run, configure
from fieldpick import Recipe, Uncertainty
from fieldpick.cli.terminal import TerminalProgress
from fieldpick.metrics.forecast import levelled_off, outlook
from fieldpick.metrics.significance import mean_interval
from fieldpick.workflows.workspace import Workspace

_SIZES, _SEEDS = (20, 40, 80, 160), 5
_RIVALS = "maskal", "powerbald", "spaced", "coreset", "falcun"
_GAINS = {"training": ("full",), "steps": (1200,)}  # turned and recoloured views, and longer training
_SHARE = 0.18
_PANELS = {"rare": "Strawberry, four diseases rare", "strawberry": "Strawberry, whole pool", "soy": "Soy and two weeds"}
_COLOURS = {"auto": "#2e7d32", "random": "#555555", "maskal": "#a85f00", "oracle": "#1565c0"}
_SPOILT, _CHECKED = 0.03, 0.12
_SCORE_ERROR = 1.5  # about the standard error of a score on these test sets


def simulated(
    run: Run,
    pool: str,
    strategies: tuple[str, ...],
    steps: int,
    task: str = "boxes",
    sizes: tuple[int, ...] = _SIZES,
    sweep: dict[str, tuple[object, ...]] | None = None,
    shortlist: int | str = "auto",
) -> dict[str, Any]:
    """Plain training for all, unless `sweep` says otherwise. Parts on one pool share random's runs."""
    from bench.saving_peer import PEERS
    from fieldpick.report.simulation import write_simulation
    from fieldpick.workflows.simulation import plan
    from fieldpick.workflows.simulation.simulating import simulate

    root = _project(run, f"{pool}-{task}", task, pool)
    configure(root, shortlist=shortlist)
    sweep = {name: values for name, values in (sweep or {}).items() if not (run.quick and name == "steps")}
    arms = plan.arms({name: PEERS.get(name) for name in strategies}, sweep, Recipe(), Uncertainty(), plain=True)
    model = "lite" if task == "boxes" else "field"
    sizes, seeds, steps = ((4, 8), 2, 10) if run.quick else (sizes, _SEEDS, steps)
    space = Workspace(root, TerminalProgress())
    result = simulate(space, plan.Plan(arms, sizes, range(seeds), model, steps, False), root / "simulation", None)
    write_simulation(result, pool)
    for file in (result.path, result.csv):
        file.replace(run.folder / file.name)
    return {
        "steps": steps,
        "savings": {name: [asdict(one) for one in own[-2:]] for name, own in result.savings.items()},
        "curves": {
            name: {one.labels: [round(score, 2) for score in one.scores] for one in own}
            for name, own in result.curves.items()
        },
        "rare_objects": {name: [one.rare_objects for one in own] for name, own in result.curves.items()},
        "auto_against": [asdict(one) for one in result.paired if one.first == "auto" and one.labels in sizes[-2:]],
    }


def masks(run: Run) -> dict[str, Any]:
    """The commands themselves, with masks and default training, once: 18% of the pool against all of it."""
    count = len(_images(run, "strawberry", "pool"))
    sizes = [round(_SHARE * count / part) for part in (4, 2, 1)]
    minutes, result = ["--minutes", 0.03] * run.quick, {"labels": sizes[-1]}
    classes = sorted(set().union(*map(_classes, _images(run, "strawberry", "pool"))))
    for strategy in ("auto", "random"):
        root = _project(run, run.folder / strategy, "instance", "strawberry", "--no-labels")
        run("-C", root, "classes", *(f"--new-class={name}" for name in classes))
        for before, size in zip([0, *sizes], sizes, strict=False):
            batch = run("-C", root, "pick", size - before, "--strategy", strategy, "--split", "pool")
            for picked in batch["images"]:
                shapes = json.loads(Path(picked["path"]).with_suffix(".json").read_bytes())["shapes"]
                content = json.loads(Path(picked["file"]).read_bytes())
                Path(picked["file"]).write_text(json.dumps({**content, "shapes": shapes, "flags": {"reviewed": True}}))
            run("-C", root, "collect")
            run("-C", root, "train", *minutes)
        result[strategy] = round(run("-C", root, "evaluate", "--split", "test")["ap"], 1)
    root = _project(run, run.folder / "all", "instance", "strawberry")
    run("-C", root, "train", *minutes)
    result["all_labels"] = round(run("-C", root, "evaluate", "--split", "test")["ap"], 1)
    return result | {"share": round(result["auto"] / max(result["all_labels"], 0.1), 3)}


def audit(run: Run, seed: int = 0) -> dict[str, Any]:
    """The class is changed throughout some images, and one object is deleted in as many others."""
    images, rng, folder = _images(run, "strawberry", "pool"), random.Random(seed), run.folder / "spoilt"
    contents = {image: json.loads(image.with_suffix(".json").read_bytes()) for image in images}
    classes = sorted({shape["label"] for content in contents.values() for shape in content["shapes"]})
    count = round(_SPOILT * len(images))
    spoilt = rng.sample(images, 2 * count)
    for image in spoilt[:count]:
        other = rng.choice([name for name in classes if name != contents[image]["shapes"][0]["label"]])
        contents[image]["shapes"] = [shape | {"label": other} for shape in contents[image]["shapes"]]
    for image in spoilt[count:]:
        contents[image]["shapes"].pop(rng.randrange(len(contents[image]["shapes"])))
    folder.mkdir()
    for image, content in contents.items():
        (folder / image.name).symlink_to(image)
        (folder / f"{image.stem}.json").write_text(json.dumps(content))
    root = _project(run, run.folder / "project", "instance", None)
    run("-C", root, "add", folder, "--split", "pool", "--empty", "labelled")
    sent = {Path(one["path"]).name for one in run("-C", root, "audit", round(_CHECKED * len(images)))["images"]}
    changed, deleted = (sum(image.name in sent for image in some) for some in (spoilt[:count], spoilt[count:]))
    return {"of_each": count, "sent": len(sent), "changed": changed, "deleted": deleted, "seconds": run.seconds}


def alike(run: Run) -> dict[str, Any]:
    """For each rare class, with no label or model: how many of 10 picks hold it, given three test pictures of it."""
    found = {}
    root = _project(run, run.folder / "project", "instance", None)
    run("-C", root, "add", *_images(run, "rare", "pool"), "--split", "pool", "--no-labels")
    pool, test = (
        {image: _classes(image) for image in _images(run, *key)} for key in (("rare", "pool"), ("rare", "test"))
    )
    for name in sorted(set().union(*test.values())):
        if 0 < (held := sum(name in own for own in pool.values())) <= 30:
            words = [f"{image}@{_box(image, name)}" for image, own in test.items() if name in own][:3]
            batch = run("-C", root, "pick", 10, *(f"--like={word}" for word in words))
            found[name] = {"in_pool": held, "found": sum(name in pool[Path(one["path"])] for one in batch["images"])}
            found[name]["seconds"] = run.seconds
            run("-C", root, "cancel")
    return found


def forecast(run: Run) -> dict[str, Any]:
    """From each simulated run's scores so far, the gain up to its next size, against the gain that followed."""
    rows, stops = [], []
    parts = (json.loads(file.read_bytes()) for file in run.folder.parent.glob("*.json"))
    curves = (curve for part in parts for curve in part.get("curves", {}).values())
    runs = [
        tuple(zip(map(int, curve), scores, strict=True))
        for curve in curves
        for scores in zip(*curve.values(), strict=True)
    ]
    for start in sorted({one[:end] for one in runs for end in range(2, len(one) + 1)}):  # runs share their starts
        (*sizes, size), (*scores, score) = zip(*start, strict=True)
        said, gain = outlook(sizes, scores, _SCORE_ERROR, size - sizes[-1]), score - scores[-1]
        rows.append((len(sizes), gain, gain - said.points, said.low <= gain <= said.high, said.high - said.low))
        if len(sizes) >= 3 and levelled_off(sizes, scores, _SCORE_ERROR):
            stops.append(round(gain, 1))
    table, result = np.reshape(rows, (-1, 5)), {"gains_after_a_stop": stops}
    for name, some in (("one_or_two_rounds", table[table[:, 0] < 3]), ("three_or_more", table[table[:, 0] >= 3])):
        if len(some):
            means = [*some[:, 1:].mean(0), abs(some[:, 2]).mean()]
            keys = "gain", "bias", "inside_range", "width", "error"
            result[name] = {"forecasts": len(some), **dict(zip(keys, np.round(means, 2).tolist(), strict=True))}
    return result


def chart(run: Run) -> dict[str, Any]:
    """The README's picture."""
    from matplotlib import pyplot, rcParams

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "saving", "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(1, len(_PANELS), figsize=(10.5, 3.4), layout="constrained")
    for panel, (part, title) in zip(panels, _PANELS.items(), strict=True):
        curves = json.loads((run.folder.parent / f"{part}.json").read_bytes())["curves"]
        for name in (name for name in _COLOURS if name in curves):
            sizes, scores = list(map(int, curves[name])), np.array(list(curves[name].values()))
            panel.plot(sizes, scores.mean(1), "o-", color=_COLOURS[name], label=name, markersize=4)
            if name in ("auto", "random"):
                panel.fill_between(
                    sizes,
                    *np.transpose([mean_interval(row) for row in scores]),
                    color=_COLOURS[name],
                    alpha=0.15,
                    linewidth=0,
                )
        panel.set(title=title, xscale="log", xlabel="labelled images", ylabel="box AP")
        panel.set_xticks(sizes := list(map(int, curves["random"])), map(str, sizes))
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(frameon=False)
    figure.savefig(run.folder / "saving.svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return {"path": str(run.folder / "saving.svg")}


def _project(run: Run, name: str | Path, task: str, pool: str | None, *options: str) -> Path:
    """Projects share one cache of features. Those named by a word outlast their part, so that their runs resume."""
    root, cache = run.folder.parent / "projects" / name, run.folder.parent / "cache"
    if not (root / "cache").exists():
        if not root.exists():
            run("init", root, "--task", task)
        if pool:
            run("-C", root, "add", *_images(run, pool, "pool"), "--split", "pool", *options)
            run("-C", root, "add", *_images(run, pool, "test"), "--split", "test")
        cache.mkdir(exist_ok=True)
        (root / "cache").symlink_to(cache)
    return root


def _images(run: Run, pool: str, split: str) -> list[Path]:
    folder = run.data / ("strawberry" if pool == "rare" else pool)
    images = sorted((folder / split).glob("*.jpg"))
    if (pool, split) == ("rare", "pool"):
        images = [folder / split / name for name in (folder / "rare-pool.txt").read_text().split()]
    return images[:: len(images) // (40 if split == "pool" else 12)] if run.quick else images


def _classes(image: Path) -> set[str]:
    return {shape["label"] for shape in json.loads(image.with_suffix(".json").read_bytes())["shapes"]}


def _box(image: Path, name: str) -> str:
    content = json.loads(image.with_suffix(".json").read_bytes())
    points = np.array(next(shape["points"] for shape in content["shapes"] if shape["label"] == name))
    edges = np.concatenate([points.min(0), points.max(0)]).clip(0, (content["imageWidth"], content["imageHeight"]) * 2)
    return ",".join(str(int(edge)) for edge in edges)


PARTS = {
    "masks": masks,
    "rare": partial(simulated, pool="rare", strategies=("auto", "oracle", *_RIVALS), steps=600),
    "funnel": partial(simulated, pool="rare", strategies=("auto",), steps=600, shortlist=160),
    "strawberry": partial(simulated, pool="strawberry", strategies=("auto",), steps=400),
    "soy-semantic": partial(simulated, pool="soy", strategies=("auto",), steps=120, task="semantic", sizes=(20, 40)),
    "product": partial(simulated, pool="rare", strategies=("auto",), steps=600, sweep=_GAINS),
    "soy": partial(simulated, pool="soy", strategies=("auto", *_RIVALS), steps=300),
    "audit": audit,
    "alike": alike,
    "forecast": forecast,
    "chart": chart,
}
