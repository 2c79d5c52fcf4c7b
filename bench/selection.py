"""Choosing 200 of 20,000 embeddings, against scikit-activeml."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.running import Run, apart
from bench.trained import images

_COUNT, _PICKS = 20_000, 200


def choose(run: Run) -> dict[str, Any]:
    sources = (images(run, "strawberry") + images(run, "soy"))[:: 10 if run.quick else 2]
    return apart(_compared, sources, run.folder, run.quick)


def _compared(sources: list[Path], folder: Path, quick: bool) -> dict[str, Any]:
    """A peer is comparable if its mean distance to the nearest pick is within 2% of ours. If none is, all are."""
    from skactiveml.pool import CoreSet, GreedySamplingX, TypiClust

    from fieldpick.picking import Evidence, coverage

    embeddings = _embeddings(sources, folder)
    points, blank = coverage.directions(embeddings, embeddings.mean(0)), np.full(len(embeddings), np.nan)

    def measured(pick: Callable[[int], Any], repeats: int) -> dict[str, float]:
        rows = []
        for seed in range(repeats):
            started, picks = time.perf_counter(), pick(seed)
            seconds, distances = time.perf_counter() - started, np.sqrt(2 * coverage.novelty(points, points[picks]))
            rows.append((seconds, distances.mean(), distances.max()))
        return dict(
            zip(("seconds", "mean_distance", "worst_distance"), np.median(rows, 0).round(3).tolist(), strict=True)
        )

    evidence = Evidence(len(points), embeddings=embeddings, known_images=embeddings[:0])
    ours = measured(lambda seed: [one.image for one in coverage.pick(evidence, _PICKS, np.random.default_rng(seed))], 3)
    peers = {
        kind.__name__: measured(
            lambda seed, kind=kind: kind(random_state=seed).query(points, blank, batch_size=_PICKS), repeats
        )
        for kind, repeats in (
            {CoreSet: 1, TypiClust: 1} if quick else {CoreSet: 3, TypiClust: 3, GreedySamplingX: 1}
        ).items()
    }
    equal = [one for one in peers.values() if one["mean_distance"] <= 1.02 * ours["mean_distance"]] or peers.values()
    return {
        "ours": ours,
        **peers,
        "random": measured(lambda seed: np.random.default_rng(seed).permutation(len(points))[:_PICKS], 3),
        "against_the_fastest": round(min(one["seconds"] for one in peers.values()) / ours["seconds"], 1),
        "ratio": round(min(one["seconds"] for one in equal) / ours["seconds"], 1),
    }


def _embeddings(sources: list[Path], folder: Path) -> np.ndarray:
    """The encoder's mean features over random squares of real images."""
    from fieldpick.features.encoder import Encoder
    from fieldpick.features.reader import FeatureReader
    from fieldpick.hardware import choose_hardware
    from fieldpick.images.photo import inspect
    from fieldpick.images.views import GLANCE, whole
    from fieldpick.progress import SILENT
    from fieldpick.settings import Settings

    reader, rows = FeatureReader(Encoder(Settings().encoder, choose_hardware()), folder, 0, SILENT), []
    for seed, features in enumerate(reader.read(whole(inspect(file).image, GLANCE) for file in sources)):
        grid = features.grid
        for top, left in np.random.default_rng(seed).integers(GLANCE - 7, size=(_COUNT // len(sources) + 1, 2)):
            rows.append(grid[top : top + 8, left : left + 8].mean((0, 1)))
    return np.array(rows[:_COUNT], np.float32)


PARTS = {"select": choose}
