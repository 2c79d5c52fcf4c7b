"""The brush, eraser, merge and split, against whole-image arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldpick import InputError
from fieldpick.desk.assistant import window_for
from fieldpick.images import ImageRef
from fieldpick.labels import Annotation, Box, ImageLabels
from fieldpick.labels.editing import Editor
from fieldpick.labels.raster import Cutout, rasterise, to_bitmap
from fieldpick.web.objects import Object, received, sent

WIDTH, HEIGHT = 60, 40
points = st.tuples(st.floats(-5, WIDTH + 5), st.floats(-5, HEIGHT + 5))
paths = st.lists(points, min_size=1, max_size=4)
LEFT, RIGHT = Annotation("crop", (Box(5, 5, 35, 30),), 0.5), Annotation("weed", (Box(25, 10, 55, 35),), 0.5)


def editor(task="instance", objects=(LEFT, RIGHT)):
    return Editor(ImageLabels(WIDTH, HEIGHT, objects), task)


def pixels(one):
    return rasterise(one.parts, WIDTH, HEIGHT).within(0, 0, WIDTH, HEIGHT)


def after(tools, change):
    return change.applied(tools.labels).objects


@given(points, st.floats(2, 12))
def test_a_dab_is_a_disc(centre, radius):
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    painted = sum(map(pixels, editor().paint(None, "crop", [centre], radius).added), np.zeros((HEIGHT, WIDTH), bool))
    reach = np.hypot(x - centre[0], y - centre[1])
    assert painted[reach < radius - 1.5].all() and not painted[reach > radius + 2].any()


@given(paths, st.floats(1, 8))
def test_brush_and_eraser_touch_only_their_stroke_and_object(path, radius):
    tools = editor()
    stroke = sum(map(pixels, tools.paint(None, "crop", path, radius).added), np.zeros((HEIGHT, WIDTH), bool))
    for change, wanted in (
        (tools.paint(0, "weed", path, radius), pixels(LEFT) | stroke),
        (tools.erase(0, path, radius), pixels(LEFT) & ~stroke),
    ):
        now = {one.label: one for one in after(tools, change)}
        assert now["weed"] is RIGHT and np.array_equal(pixels(now["crop"]), wanted)


@given(paths, st.floats(1, 8))
def test_in_a_semantic_project_a_stroke_takes_its_pixels(path, radius):
    tools = editor("semantic")
    change = tools.paint(None, "soil", path, radius)
    *others, last = after(tools, change)
    assert not change.added or not any((pixels(one) & pixels(last)).any() for one in others)


@given(st.floats(8, 32), st.floats(8, 32))
def test_a_split_loses_no_pixel_and_a_merge_undoes_it(top, bottom):
    tools = editor(objects=(LEFT,))
    one, two = pieces = after(tools, tools.split(0, [(top, 0), (bottom, HEIGHT)]))
    assert np.array_equal(pixels(one) ^ pixels(two), pixels(LEFT)) and not (pixels(one) & pixels(two)).any()
    (whole,) = editor(objects=pieces).merge(0, 1).added
    assert np.array_equal(pixels(whole), pixels(LEFT)) and whole.score is None


def test_boxes_stay_boxes():
    assert editor("boxes").merge(1, 0).added == [Annotation("weed", (Box(5, 5, 55, 35),))]
    left, right = (one.parts[0] for one in editor("boxes").split(0, [(20, 0), (20, 40)]).added)
    assert (left.left, left.right, right.right) == (5, right.left, 35)


def test_a_cut_that_stops_halfway_is_refused_and_one_between_parts_frees_them():
    with pytest.raises(InputError, match="right across"):
        editor().split(0, [(20, 0), (20, 15)])
    apart = Annotation("crop", (Box(0, 0, 9, 9), Box(30, 0, 39, 9)))
    assert len(editor(objects=(apart,)).split(0, [(20, 0), (20, 15)]).added) == 2


@given(st.integers(0, 1000))
def test_a_mask_comes_back_from_the_page_as_it_was(seed):
    mask = Cutout(3, 4, np.random.default_rng(seed).random((5, 8)).repeat(6, 0).repeat(6, 1) < 0.6)
    one, blank = Annotation("crop", (to_bitmap(mask),), attributes={"ripe": True}), ImageLabels(WIDTH, HEIGHT)
    body = sent(one)
    assert received([Object(**body)], blank) == [one]
    del body["parts"][0]["mask"]  # as after a corner is dragged
    assert np.array_equal(pixels(received([Object(**body)], blank)[0]), pixels(one))


@given(st.floats(0, 5000), st.floats(0, 3000), st.floats(50, 4000))
def test_sams_window_holds_the_view(left, top, side):
    window = window_for(ImageRef(None, "", 6000, 4000), (left, top, left + side, top + side / 2))
    assert 0 <= window[0] <= left and min(left + side, 6000) <= window[2] <= 6000
    assert 0 <= window[1] <= top and min(top + side / 2, 4000) <= window[3] <= 4000
