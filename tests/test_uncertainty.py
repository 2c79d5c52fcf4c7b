"""Measures of doubt, against Baal and against sums done by hand."""

import numpy as np
import pytest

from bench import bald
from fieldpick import InputError, Uncertainty
from fieldpick.labels.detections import Detections
from fieldpick.picking import Evidence, doubt, maskal
from fieldpick.picking.novelty import Novelty
from fieldpick.picking.regions import regions
from fieldpick.picking.registry import STRATEGIES


@pytest.fixture
def baal():
    try:
        return bald.baal("active.heuristics.heuristics")
    except ModuleNotFoundError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("sharpness", [0.02, 1, 20])
def test_bald_and_entropy_equal_baals(baal, sharpness):
    chances = np.random.default_rng(0).dirichlet(np.full(4, sharpness), (6, 20, 9, 7)).astype(np.float32)
    ours, theirs = chances.transpose(0, 1, 4, 2, 3), chances.transpose(0, 4, 2, 3, 1)
    np.testing.assert_allclose([doubt.information(one) for one in ours], baal.BALD().compute_score(theirs), atol=2e-6)
    scores = np.array([doubt.over_pixels(doubt.information(one), Uncertainty()) for one in ours])
    picks = STRATEGIES["bald"].pick(Evidence(6, doubts=scores), 6, np.random.default_rng(0))
    assert [one.image for one in picks] == baal.BALD(reduction="mean")(theirs).tolist()
    entropies = [doubt.entropy(one.mean(0), 0) for one in ours]
    np.testing.assert_allclose(entropies, baal.Entropy().compute_score(theirs), atol=2e-6)


@pytest.mark.parametrize(("temperature", "shares"), [(1, [0.1, 0.3, 0.6, 0]), (0.5, np.array([1, 9, 36, 0]) / 46)])
def test_powerbald_draws_by_the_scores_power(temperature, shares):
    given = Evidence(4, doubts=np.array([0.01, 0.03, 0.06, 0]), settings=Uncertainty(temperature=temperature))
    rng = np.random.default_rng(0)
    firsts = [STRATEGIES["powerbald"].pick(given, 1, rng)[0].image for _ in range(3000)]
    np.testing.assert_allclose(np.bincount(firsts, minlength=4) / 3000, shares, atol=0.03)


def test_the_most_uncertain_pixels_keep_a_seedling_from_drowning_in_soil():
    seedling, haze = np.zeros((10, 10)), np.full((10, 10), 0.1)
    seedling[:2, :2] = 1
    assert [doubt.over_pixels(one, Uncertainty()) for one in (seedling, haze)] == pytest.approx([0.04, 0.1])
    assert [doubt.over_pixels(one, Uncertainty(top_pixels=0.05)) for one in (seedling, haze)] == pytest.approx(
        [0.8, 0.1]
    )


def test_regions_are_the_plants_with_their_own_features_and_soil_only_where_there_is_none():
    chances, features = np.zeros((3, 40, 40), np.float32), np.zeros((4, 4, 2), np.float32)
    chances[0], features[..., 0], features[0, 3] = 1, 1, (0, 1)
    assert regions(chances, features).labels.tolist() == [0]
    chances[:, 2:6, 32:36] = np.array([0.1, 0.3, 0.6])[:, None, None]
    found = regions(chances, features)
    assert found.labels.tolist() == [2, 1] and found.boxes[0].tolist() == [32, 2, 36, 6]
    np.testing.assert_allclose([*found.class_scores[0], *found.embeddings[0]], [0.1, 0.3, 0.6, 0, 1], atol=1e-5)


def boxes(*objects):
    scores = np.array([one[2] for one in objects], np.float32).reshape(-1, 2)
    edges = np.array([(one[0], 0, one[1], 10) for one in objects], np.float32).reshape(-1, 4)
    return Detections(edges, scores.argmax(1), scores.max(1), scores)


def test_maskal_on_boxes_with_weights_on_its_terms_and_either_way_to_combine():
    passes = [
        boxes((0, 10, (1, 0)), (50, 60, (1, 0))),
        boxes((2, 12, (1, 0)), (50, 60, (1, 0))),
        boxes((50, 60, (1, 0))),
    ]
    assert maskal.certainties(passes) == pytest.approx([9 / 11 * 2 / 3, 1])
    assert maskal.certainties(passes, (1, 0, 2)) == pytest.approx([4 / 9, 1])
    doubts = np.array([0.6, 0])
    assert [doubt.over_objects(doubts, Uncertainty(combine=way)) for way in ("average", "minimum")] == [0.3, 0.6]
    assert maskal.informations(passes[1:]) == pytest.approx([np.log(2), 0])


def test_an_objects_own_certainties_come_from_the_detections_that_fit_it():
    found = boxes((0, 10, (1, 0)), (0, 10, (0, 1)), (80, 90, (1, 0)))
    passes = [boxes((0, 10, (0, 1)), (2, 12, (1, 0))), boxes((0, 10, (1, 0))), boxes(), boxes()]
    np.testing.assert_allclose(maskal.certainties_of(found, passes), [[1, 9 / 11, 1, 0.5], [1, 1, 1, 0.5], [0] * 4])


def test_what_resembles_nothing_labelled_is_novel_and_little_else():
    rng = np.random.default_rng(0)

    def plants(kind, count):
        return np.eye(16)[kind] + rng.normal(0, 0.1, (count, 16))

    novelty = Novelty(np.concatenate([plants(0, 200), plants(1, 20)]), np.arange(220) // 4)
    assert (novelty(plants(2, 100)) > 1).all() and (novelty(plants(0, 500)) > 1).mean() < 0.03


@pytest.mark.parametrize(
    "given", [{"passes": 1}, {"combine": "max"}, {"term_weights": (1, 1)}, {"top_pixels": 0}, {"nms": float("nan")}]
)
def test_settings_out_of_range_are_refused(given):
    with pytest.raises(InputError, match=r"must be|Choose from"):
        Uncertainty(**given)


def test_merged_classes_count_an_object_once_and_keep_its_neighbour():
    found = boxes((0, 10, (0.3, 0.6)), (1, 10, (0.5, 0.4)), (1, 11, (0.1, 0.2)), (30, 40, (0.9, 0)))
    again, kept = found.regrouped(np.array([0, 0]), 1)
    assert kept.tolist() == [True, False, True, True] and again.class_scores[0] == pytest.approx([0.6])
    assert found.regrouped(np.array([-1, 0]), 1)[1].tolist() == [True, False, True, False]
