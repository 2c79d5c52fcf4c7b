"""The numbers under `measure`, against other libraries and plain geometry."""

import numpy as np
import pytest
from helpers import masks
from hypothesis import given
from scipy import stats
from skimage import draw, measure
from sklearn.metrics import r2_score
from statsmodels.stats.multitest import multipletests

from fieldpick import InputError
from fieldpick.labels.raster import Cutout
from fieldpick.metrics.calibration import Conformal, agreement, corrected
from fieldpick.metrics.treatments import contrasts
from fieldpick.traits import Ground
from fieldpick.traits.parts import Whole, assembled
from fieldpick.traits.shapes import centre, shape_of
from fieldpick.workflows.measuring.siting import parse_scale


def block(left, top, width, height):
    return Cutout(left, top, np.ones((height, width), bool))


@given(masks.filter(np.any))
def test_any_mask_agrees_with_scikit_image(pixels):
    (region,), mask = measure.regionprops(pixels.astype(int)), Cutout(0, 0, pixels).trimmed()
    shape = shape_of(mask, Ground())
    assert [shape["area"], shape["eccentricity"]] == pytest.approx([region.area, region.eccentricity], abs=1e-4)
    assert centre(mask) == pytest.approx(np.add(region.centroid[::-1], 0.5))
    assert shape["width"] <= shape["length"] and shape["area"] <= shape["width"] * shape["length"] + 0.01


@pytest.mark.parametrize("angle", [0, 0.4, 1.1])
def test_an_ellipse_at_any_angle_and_scale(angle):
    pixels = np.zeros((400, 400), bool)
    pixels[draw.ellipse(200, 200, 50, 150, rotation=angle)] = True
    shape = shape_of(Cutout(0, 0, pixels).trimmed(), parse_scale("10 cm / 200 px"))
    true = {"area": np.pi * 2.5 * 7.5, "length": 15, "width": 5, "perimeter": 33.41, "solidity": 1}
    assert {name: shape[name] for name in true} == pytest.approx(true, rel=0.03)


def test_scales():
    assert parse_scale("0,5MM").area == parse_scale("0.5 mm/px").area == 0.25
    for text in ("5", "0mm", "1mm/0px", "-1mm", "3 furlongs"):
        with pytest.raises(InputError, match="such as"):
            parse_scale(text)


def test_a_part_goes_to_one_whole_or_stands_alone():
    small, eaten, speck = block(2, 2, 8, 10), block(100, 0, 20, 50), block(200, 0, 3, 3)
    first, second, alone, stray = assembled(
        [Whole(block(0, 0, 20, 50)), Whole(block(8, 0, 20, 50))], [small, eaten, speck], beside=False
    )
    assert [one.share.ratio for one in (first, second, alone)] == [0.08, 0, 1]
    assert stray.stray and not alone.stray
    first, second = assembled(
        [Whole(block(0, 10, 20, 30)), Whole(block(20, 8, 20, 40))], [block(0, 0, 20, 9)], beside=True
    )
    assert (first.share.ratio, second.share.ratio) == (9 / 39, 0)


@pytest.mark.parametrize("apart", [52, 60, 63])
def test_a_fully_eaten_ear_is_no_part_of_its_neighbours_rest(apart):
    def ear(x):
        pixels = np.zeros((300, 300), bool)
        pixels[draw.ellipse(150, x, 125, 30)] = True
        return pixels

    intact, eaten, lower = ear(100), ear(100 + apart) & ~ear(100), np.arange(300)[:, None] > 150

    def ratios(rest, part):
        found = assembled([Whole(Cutout(0, 0, rest).trimmed())], [Cutout(0, 0, part).trimmed()], beside=True)
        return [round(one.share.ratio, 1) for one in found]

    assert ratios(intact, eaten) == [0, 1] and ratios(intact & lower, intact & np.roll(~lower, -3, 0)) == [0.5]


def test_intervals_cover_as_often_as_they_say_and_are_narrower_than_constant_ones():
    rng, inside, widths = np.random.default_rng(0), [], []
    for _ in range(1500):
        doubts = rng.lognormal(-5, 1, 30)
        errors = np.abs(rng.normal(0, doubts))
        conformal = Conformal(errors, doubts, 0.9).without([0])
        own, constant = (conformal.interval(0.5, doubt)[1] - 0.5 for doubt in (doubts[0], None))
        inside.append(errors[0] <= own)
        widths.append((own, constant))
    assert np.mean(inside) == pytest.approx(0.9, abs=0.02) and np.less(*np.mean(widths, 0))
    assert Conformal(errors[:9], doubts[:9], 0.9).possible and not Conformal(errors[:8], doubts[:8], 0.9).possible


def test_a_corrected_mean_loses_the_models_bias():
    rng, inside = np.random.default_rng(0), []
    for _ in range(500):
        true = rng.normal(0.3, 0.1, 200)
        predicted = true + rng.normal(0.08, 0.03, 200)
        _, (low, high) = corrected(predicted, (predicted - true)[:15], own=True)
        inside.append(low <= 0.3 <= high)
    assert np.mean(inside) == pytest.approx(0.95, abs=0.025)
    assert agreement(predicted, true).r2 == pytest.approx(r2_score(true, predicted))


def test_treatments_count_a_plot_once():
    a, b, c = np.random.default_rng(0).normal([[0], [1], [2]], 1, (3, 6))
    rows = [
        (name, f"{name == 'c'}{plot}", value)
        for name, own in zip("abc", (a, b, c), strict=True)
        for plot, value in enumerate(own)
    ]
    found, welch = contrasts(rows + rows[:6] * 20), stats.ttest_ind(a, c, equal_var=False)
    raw = [stats.ttest_rel(a, b).pvalue, welch.pvalue, stats.ttest_ind(b, c, equal_var=False).pvalue]
    assert [(one.test, one.plots) for one in found] == [("paired", (6, 6)), ("Welch", (6, 6)), ("Welch", (6, 6))]
    assert [one.p for one in found] == pytest.approx(multipletests(raw, method="holm")[1])
    assert found[1].interval == pytest.approx(welch.confidence_interval())
    assert contrasts([("a", "1", 0.1), ("b", "2", 0.2)])[0].p is None
