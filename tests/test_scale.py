"""What keeps a large pool quick must give what the slow way gives."""

import multiprocessing
import shutil

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

from bench.running import configure
from fieldpick import InputError, Project
from fieldpick.features.cache import Cache
from fieldpick.features.embeddings import Embeddings
from fieldpick.features.encoder import Encoder
from fieldpick.hardware import Batching, choose_hardware
from fieldpick.images import ImageRef
from fieldpick.models.field.decoding import _distinct
from fieldpick.models.pixels.head import PixelHead
from fieldpick.picking import Evidence, coverage
from fieldpick.picking.funnel import shortlist
from fieldpick.workflows import twins


def clusters(sizes, rng, spread=0.3):
    owners = np.repeat(np.arange(len(sizes)), sizes)
    points = rng.normal(size=(len(sizes), 32))[owners] + spread * rng.normal(size=(len(owners), 32))
    return points.astype(np.float32), owners


def test_twins_by_hash_are_those_of_comparing_every_pair():
    rng = np.random.default_rng(0)
    hashes = np.repeat(rng.integers(2**63, size=1000, dtype=np.uint64), 3)
    hashes ^= np.bitwise_or.reduce(np.uint64(1) << rng.integers(63, size=(3000, 4), dtype=np.uint64) % 20, 1)
    near = np.bitwise_count(hashes[:, None] ^ hashes) <= twins.MOST_BITS_APART
    expected = set(map(tuple, np.argwhere(near & ~np.eye(3000, dtype=bool)).tolist()))
    assert set(map(tuple, twins.by_hash(hashes).pairs.T.tolist())) == expected and len(expected) > 1000


def test_a_crowd_of_twins_is_not_listed_but_is_still_found():
    found = twins.by_hash(np.array([5] * 3000 + [2**40 - 1], np.uint64))
    assert found.pairs.shape[1] < 3000 * 250 and len(found.among_crowded(np.array([2999]))) == 3000


def test_twins_by_embedding_are_found_across_cells():
    points, owners = clusters([2] * 6000, np.random.default_rng(0), 0.1)
    first, second = twins.by_embedding(coverage.directions(points, np.zeros(1))).pairs
    assert len(set(owners[first[owners[first] == owners[second]]])) == 6000


def test_coverage_of_a_large_pool_reaches_its_small_clusters():
    points, owners = clusters([9000, 3000, *[15] * 8], rng := np.random.default_rng(0))
    picks = coverage.pick(Evidence(len(points), embeddings=points, known_images=points[:0]), 20, rng)
    assert len({owners[one.image] for one in picks}) == 10


def test_the_shortlist_keeps_a_rare_class_and_what_is_new():
    points, owners = clusters([5000, 31, 30], rng := np.random.default_rng(0))
    known = np.r_[:40, 5000]
    counts = np.eye(2)[owners[known]]
    given = Evidence(len(points), embeddings=points, known_images=points[known], known_counts=counts, classes="ab")
    assert (np.bincount(owners[shortlist(given, 250, rng)])[1:] >= 28).all()


def test_a_shortlist_is_drawn_before_any_label():
    points, _ = clusters([500], rng := np.random.default_rng(0))
    given = Evidence(500, embeddings=points, known_images=points[:0], known_counts=np.zeros((0, 2)), classes="ab")
    assert len(set(shortlist(given, 50, rng))) == 50


def test_only_the_shortlist_is_scored(trained, field):
    like = [str(min(field.rglob("*.jpg"))) + "@40,40"]
    every = {one.name: one.score for one in trained.pick(100, like=like).images}
    trained.cancel()
    configure(trained.path, shortlist=10)
    with Project(trained.path) as farm:
        batches = farm.pick(3, like=like), farm.pick(3, split="pool")
    assert all(len(one.images) == 3 and any("shortlist of 10 " in note for note in one.notes) for one in batches)
    assert all(one.score == every[one.name] for one in batches[0].images)


def test_embeddings_outlast_an_interruption_and_their_files_are_gathered(tmp_path):
    images, asked = [ImageRef(tmp_path, f"{number:x}", 1, 1) for number in range(40)], []

    def two_then_stop(missing):
        for image in missing[:2]:
            asked.append(image)
            yield np.full(4, int(image.digest, 16), np.float16)
        raise KeyboardInterrupt

    for _ in range(20):
        with pytest.raises(KeyboardInterrupt):
            Embeddings(Cache(tmp_path, 10**6), "x").of(images, two_then_stop)
    rows = Embeddings(Cache(tmp_path, 10**6), "x").of(images, None)
    assert asked == images and [row[0] for row in rows] == list(range(40)) and len(list(tmp_path.iterdir())) < 10


def test_a_batch_halves_until_it_fits_the_card():
    def doubled(batch, room=5):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return [2 * one for one in batch]

    batching = Batching(320)
    assert list(batching.map(doubled, range(50), 10)) == list(range(0, 100, 2)) and batching.count(10) == 4
    with pytest.raises(InputError, match="out of memory"):
        list(batching.map(lambda batch: doubled(batch, 0), range(3), 10))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a CUDA card")
def test_a_card_with_little_room_gives_the_same_features(tiny_encoder):
    encoder = Encoder(str(tiny_encoder), choose_hardware("cuda", "fp32"))
    views = list(np.random.default_rng(0).integers(256, size=(128, 280, 280, 3), dtype=np.uint8))
    roomy, cells = encoder.encode(views), encoder.batching.cells
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 60e6  # for this process; the whole batch needs over twice that
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        tight = encoder.encode(views)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert encoder.batching.cells < cells
    np.testing.assert_allclose([codes for codes, _ in tight], [codes for codes, _ in roomy], atol=1)


@pytest.mark.parametrize("seed", range(5))
def test_nms_equals_torchvisions(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-20, 100, (200, 2))
    given = np.hstack([corners, corners + rng.uniform(5, 60, (200, 2))]), rng.random(200), rng.integers(3, size=200)
    assert _distinct(*given, 0.5).tolist() == batched_nms(*map(torch.from_numpy, given), 0.5).tolist()


def test_pixel_dropout_keeps_its_share_and_the_mean():
    torch.manual_seed(0)
    head = PixelHead(1, 2, dropout=0.25).requires_grad_(False)
    head.weight[:, 0], head.bias[:] = torch.tensor([0.0, 1.0]), 0
    chances = head.chances(torch.ones(1, 101, 99), 5)
    logits = np.log(chances[:, 1] / chances[:, 0])
    assert (logits == 0).mean() == pytest.approx(0.25, abs=0.01) and logits.mean() == pytest.approx(1, abs=0.02)


def test_a_crew_picks_and_predicts_as_one_process_does(trained, tmp_path, monkeypatch):
    from fieldpick.workflows import crew, spreading

    def work(project, name):
        shutil.rmtree(project.path / "cache")
        with Project(project.path) as afresh:
            batch = afresh.pick(4, split="pool")
            afresh.predict([one.path for one in batch.images], tmp_path / name, min_score=0.05)
        return [one.name for one in batch.images], len(list((project.path / "cache" / "features").iterdir()))

    twin, sizes, start = Project(shutil.copytree(trained.path, tmp_path / "twin")), [], crew.Crew.start
    alone = work(trained, "alone")
    monkeypatch.setattr(crew, "room_for", lambda hardware: 2)
    monkeypatch.setattr(crew.Crew, "start", lambda self, size: (sizes.append(size), start(self, size)))
    monkeypatch.setattr(spreading, "_CREW_FROM", 50)
    with twin:
        assert work(twin, "crewed") == alone
    assert sizes == [2] and not multiprocessing.active_children()
