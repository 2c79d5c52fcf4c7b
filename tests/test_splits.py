from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import labelme, photo, photos, shape

from fieldpick.images import ImageRef
from fieldpick.store.images import Entry
from fieldpick.workflows.groups import Likeness
from fieldpick.workflows.splits import assign

SHARES = {"val": 0.1, "test": 0.1}


def entries(names, rng, fingerprints=None):
    fingerprints = rng.integers(2**62, size=len(names)) if fingerprints is None else fingerprints
    return [
        Entry(row, ImageRef(Path(name), rng.bytes(16).hex(), 9, 9), int(fingerprint), "unlabelled", "pool", None, None)
        for row, (name, fingerprint) in enumerate(zip(names, fingerprints, strict=True))
    ]


@pytest.mark.parametrize("seed", range(5))
def test_near_duplicates_stay_on_one_side_and_a_fifth_at_most_is_set_aside(seed):
    rng = np.random.default_rng(seed)
    scenes = rng.integers(120, size=300)
    fingerprints = rng.integers(2**62, size=120)[scenes] ^ (1 << rng.integers(62, size=300))
    pool = entries([f"{row}.jpg" for row in range(300)], rng, fingerprints)
    splits, _ = assign(pool, Likeness(pool), SHARES)
    assert all(len(set(np.array(splits)[scenes == scene]) - {"gap"}) <= 1 for scene in set(scenes))
    counts = Counter(splits)
    assert counts["pool"] >= 240 and min(counts["val"], counts["test"]) >= 20


@pytest.mark.parametrize("seed", range(5))
def test_one_long_video_is_cut_into_blocks_with_gaps(seed):
    pool = entries([f"walk_frame{number}.jpg" for number in range(0, 2000, 5)], np.random.default_rng(seed))
    splits, _ = assign(pool, Likeness(pool), SHARES)
    assert all(before == after or "gap" in (before, after) for before, after in pairwise(splits))
    assert splits.count("val") >= 20 and splits.count("pool") >= 320


def test_a_users_split_is_kept_and_its_leak_is_reported(project, tmp_path):
    photos(tmp_path / "pool", 12)
    project.add(tmp_path / "pool")
    result = project.add([photo(tmp_path / "twin.png", 3), photo(tmp_path / "own.png", 99)], split="val")
    assert "1 of your 2 val images" in result.notes[0] and "twin.png and p3.jpg" in result.notes[0]
    project.pick(1, strategy="random")
    assert {split: sum(counts.values()) for split, counts in project.status().splits.items()} == {"pool": 12, "val": 2}


def test_a_late_twin_of_a_held_out_image_is_not_trained_on(project, tmp_path):
    project.add(photos(tmp_path / "in", 30))
    (held,) = project.pick(1, split="val").images
    twin = photo(tmp_path / "twin.png", int(held.path.stem[1:]))
    labelme(twin, shape())
    project.add(twin)
    project.pick(1)
    assert project.status().splits["gap"]["labelled"] == 1


def test_first_batches_hold_val_images_without_prelabels_and_never_test_images(trained, tmp_path):
    trained.add(photos(tmp_path / "more", 80))
    picked = trained.pick(12).images
    assert Counter(one.split for one in picked) == {"pool": 9, "val": 3}
    assert all(not one.prelabels and "random" in one.reason for one in picked if one.split == "val")


def test_a_model_is_not_scored_on_what_it_learnt_from(trained, field):
    images = trained.evaluate().images
    trained.add(field, split="val")
    result = trained.evaluate()
    assert images <= result.images < 20 and "learnt from them" in result.notes[0]
