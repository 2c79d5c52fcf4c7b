from dataclasses import replace

import numpy as np
import pytest

from fieldpick.labels.detections import Detections
from fieldpick.labels.raster import Cutout
from fieldpick.picking import Candidates, Evidence, auto, coverage, maskal, spaced
from fieldpick.picking.coverage import directions
from fieldpick.picking.regions import regions
from fieldpick.picking.registry import SIMULATED


def evidence(count=60, rare=3, seed=0):
    """One object an image. The first `rare` are of a class of their own."""
    rng = np.random.default_rng(seed)
    labels = (np.arange(count) < rare).astype(int)
    embeddings = rng.normal(size=(count, 16)) + 3 * np.eye(16)[labels]
    class_scores = np.where(np.eye(2)[labels], 0.7, 0.2)
    found = Candidates(np.arange(count), labels, class_scores.max(1), class_scores, embeddings)
    known = rng.normal(size=(20, 16)) + 3 * np.eye(16)[(own := (np.arange(20) < 1).astype(int))]
    return Evidence(
        *(count, ["soy", "caruru"], embeddings, known, found, known, own, np.eye(2)[own], np.eye(2)[labels]),
        *(np.arange(count), count + np.arange(20), rng.random(count)),
    )


@pytest.mark.parametrize("name", SIMULATED)
@pytest.mark.parametrize("cold", [False, True], ids=["model", "no-model"])
@pytest.mark.parametrize(("pool", "asked"), [(60, 10), (4, 10), (1, 1)])
def test_every_strategy_picks_distinct_images_with_reasons_and_repeats_itself(name, cold, pool, asked):
    given = replace(evidence(pool), candidates=None, doubts=None) if cold else evidence(pool)
    picks, again = (SIMULATED[name].pick(given, asked, np.random.default_rng(1)) for _ in range(2))
    assert picks == again
    assert len({one.image for one in picks}) == len(picks) == min(pool, asked)
    assert all(0 <= one.image < pool and one.reason and np.isfinite(one.score) for one in picks)


def test_auto_goes_for_the_class_with_few_labels_and_says_so():
    picks = {one.image: one.reason for one in auto.pick(evidence(), 10, np.random.default_rng(0))}
    assert picks.keys() >= {0, 1, 2} and "caruru (certainty 0.70), a rare class: labelled in 1 of 20" in picks[0]


def test_auto_tries_an_image_in_which_the_model_finds_nothing():
    given = evidence(rare=0)
    given.candidates.scores[7] = 0.02
    picks = {one.image: one.reason for one in auto.pick(given, 3, np.random.default_rng(0))}
    assert "finds nothing" in picks[7]


def test_auto_works_while_every_known_image_is_still_out():
    given = replace(evidence(), known_counts=np.full((20, 2), np.nan), known_labels=np.full(20, -1))
    assert len(auto.pick(given, 5, np.random.default_rng(0))) == 5


def test_spaced_fills_the_widest_gaps():
    given = Evidence(98, places=np.delete(np.arange(100), [0, 50]), known_places=np.array([0, 50]))
    assert {given.places[one.image] for one in spaced.pick(given, 2, np.random.default_rng(0))} == {25, 75}


def test_oracle_balances_and_stratified_keeps_the_shares():
    kinds = np.repeat(np.arange(3), [70, 20, 10])
    given = Evidence(100, true_counts=np.eye(3)[kinds], known_counts=np.zeros((0, 3)))
    for name, count, expected in (("oracle", 9, [3, 3, 3]), ("stratified", 20, [14, 4, 2])):
        picks = SIMULATED[name].pick(given, count, np.random.default_rng(0))
        assert np.bincount(kinds[[one.image for one in picks]]).tolist() == expected


def test_the_cold_start_takes_one_of_each_kind():
    rng = np.random.default_rng(0)
    kinds = np.repeat(np.arange(4), [70, 15, 10, 5])
    given = Evidence(100, embeddings=np.eye(8)[kinds] + rng.normal(0, 0.02, (100, 8)), known_images=np.zeros((0, 8)))
    assert {kinds[one.image] for one in auto.pick(given, 4, rng)} == {0, 1, 2, 3}


@pytest.mark.parametrize("seed", range(5))
def test_lazy_coverage_equals_plain_greedy(seed):
    rng = np.random.default_rng(seed)
    given = Evidence(90, embeddings=rng.normal(size=(90, 6)), known_images=rng.normal(size=(4, 6)))
    points, known = (directions(one, given.embeddings.mean(0)) for one in (given.embeddings, given.known_images))
    alike, weights = np.exp(2 * (points @ points.T - 1)), np.exp(12 * (points @ points.T - 1)).sum(1) ** -1
    covered, expected = np.exp(2 * (known @ points.T - 1)).max(0), []
    for _ in range(8):
        expected.append((np.maximum(covered, alike) @ weights).argmax())
        covered = np.maximum(covered, alike[expected[-1]])
    assert [one.image for one in coverage.pick(given, 8, rng)] == expected


def found(*objects):
    """One pass: each object is a strip one pixel high, (left, right, class scores)."""
    boxes = np.array([(left, 0, right, 1) for left, right, _ in objects], np.float32).reshape(-1, 4)
    scores = np.array([scores for *_, scores in objects] or np.zeros((0, 2)))
    masks = tuple(Cutout(left, 0, np.ones((1, right - left), bool)) for left, right, _ in objects)
    return Detections(boxes, scores.argmax(1), scores.max(1), scores, masks)


SURE = (1.0, 0.0)


def test_maskal_by_hand():
    # Two of four passes see the object, at 0-10 and 2-12. The mean box is 1-11: IoU 9/11 with each.
    # The mean mask is 0-12, as one vote of two is over a quarter: IoU 10/12. The entropies are 0 and 1.
    passes = [found((0, 10, SURE)), found(), found((2, 12, (0.5, 0.5))), found()]
    (members,) = maskal.instance_sets(passes)
    assert maskal.set_certainty(members, 4) == pytest.approx((0.5, 9 / 11, 10 / 12, 0.5))
    assert maskal.certainties(passes) == pytest.approx([0.5 * 9 / 11 * 10 / 12 * 0.5])


def test_maskal_drops_pixels_with_under_a_quarter_of_the_votes():
    (members,) = maskal.instance_sets([found((0, 10, SURE))] * 4 + [found((0, 16, SURE))])
    assert maskal.set_certainty(members, 5).mask == pytest.approx((4 + 10 / 16) / 5)


def test_maskal_joins_a_set_through_any_member_but_not_at_exactly_half():
    # 6-16 overlaps the first by 4/16, and the second by 7/13.
    assert len(maskal.instance_sets([found((left, left + 10, SURE)) for left in (0, 3, 6)])) == 1
    assert len(maskal.instance_sets([found((0, 10, SURE)), found((0, 20, SURE))])) == 2


def test_maskal_takes_confident_disagreement_for_certainty_as_published():
    assert maskal.certainties([found((0, 10, SURE)), found((0, 10, SURE[::-1]))]) == pytest.approx([1])


def test_maskal_with_one_class_weighs_it_against_background():
    # The entropy of (0.9, 0.1) is 0.469 bits.
    assert maskal.certainties([found((0, 10, (0.9,)))]) == pytest.approx([1 - 0.468996], abs=1e-5)


def test_maskal_picks_the_least_certain_and_can_pick_an_image_with_no_detection():
    picks = maskal.pick(Evidence(4, doubts=1 - np.array([0.9, np.nan, 0.2, 0.7])), 3, np.random.default_rng(0))
    assert [one.image for one in picks] == [2, 1, 3] and "finds nothing" in picks[1].reason


def test_a_class_that_wins_nowhere_offers_the_patch_where_it_is_likeliest():
    chances = np.zeros((3, 8, 8), np.float32)
    chances[1], chances[2, 2:4, 5:7] = 0.7, 0.2
    chances[0] = 1 - chances[1:].sum(0)
    found = regions(chances, np.ones((2, 2, 4), np.float32))
    assert found.labels.tolist() == [1, 2] and found.boxes[1].tolist() == [5, 2, 7, 4]
