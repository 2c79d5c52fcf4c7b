import numpy as np
import pytest
from helpers import HEIGHT, WIDTH, annotations, encoded, image_labels, masks, parts, pixels, polygons
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from pycocotools import mask as coco_mask

from fieldpick.labels import Annotation, Bitmap, ImageLabels, Polygon
from fieldpick.labels.compare import same_labels
from fieldpick.labels.moving import turned_upright
from fieldpick.labels.outline import outline
from fieldpick.labels.raster import Cutout, image_rle, to_bitmap, to_rle
from fieldpick.labels.runs import from_columns, from_rows, row_runs, unpack_runs
from fieldpick.labels.runs_in_bulk import from_strings
from fieldpick.labels.tracing import bridged, trace


@given(polygons)
def test_a_polygon_covers_the_pixels_that_pycocotools_gives_it(polygon):
    expected = coco_mask.decode(coco_mask.frPyObjects([list(polygon.xy)], HEIGHT, WIDTH))[..., 0]
    assert (pixels(Annotation("a", (polygon,))) != expected).sum() <= 1  # a slope can round the other way


@given(parts)
def test_whole_image_rle_and_cutout_agree(parts):
    decoded = coco_mask.decode([image_rle(parts, WIDTH, HEIGHT)])[..., 0]
    assert (decoded != pixels(Annotation("a", parts))).sum() <= 1


@given(masks)
def test_rle_is_written_and_read_as_pycocotools_does(mask):
    expected = encoded(mask)["counts"]
    assert to_rle(Cutout(0, 0, mask).trimmed(), WIDTH, HEIGHT)["counts"] == expected
    bitmap = to_bitmap(Cutout(0, 0, mask))
    assert from_columns(unpack_runs(expected.decode()), WIDTH, HEIGHT) == bitmap
    assert from_rows(row_runs(Cutout(0, 0, mask).trimmed(), WIDTH, HEIGHT), WIDTH, HEIGHT) == bitmap


@given(st.integers(0, 10**6), st.floats(0.1, 0.9))
def test_a_traced_and_bridged_mask_covers_the_same_pixels(seed, share):
    mask = np.random.default_rng(seed).random((HEIGHT, WIDTH)) < share
    rings = [ring for piece in trace(Cutout(0, 0, mask)) for ring in piece]
    assert np.array_equal(
        coco_mask.decode(coco_mask.frPyObjects([list(bridged(rings).xy)], HEIGHT, WIDTH))[..., 0], mask
    )


@given(masks)
def test_a_bitmap_keeps_holes_and_parts(mask):
    assert (pixels(Annotation("a", (to_bitmap(Cutout(0, 0, mask)),))) == mask).all()


def test_runs_that_do_not_fill_the_image_are_refused():
    with pytest.raises(ValueError, match="5 pixels, not 2 x 2"):
        from_columns([0, 5], 2, 2)


@pytest.mark.parametrize("radius", [4, 15, 400])
def test_an_outline_is_light_and_true(radius):
    side = 3 * radius
    canvas = Image.new("1", (side, side))
    ImageDraw.Draw(canvas).ellipse((radius // 2, radius // 2, 2.5 * radius, 2 * radius), fill=1)
    mask = Cutout(0, 0, np.asarray(canvas).astype(np.uint8) > 0).trimmed()
    (polygon,) = outline(mask)
    assert len(polygon.xy) // 2 <= 24
    assert mask.iou(Cutout(0, 0, pixels(Annotation("a", (polygon,)), side, side))) > (0.8 if radius < 10 else 0.93)


def test_an_outline_keeps_large_parts_and_drops_specks():
    mask = np.zeros((40, 90), bool)
    mask[5:25, 5:25] = mask[5:20, 50:70] = mask[35, 80] = True
    assert len(outline(Cutout(0, 0, mask))) == 2


@given(masks, st.sampled_from([5, 6, 7, 8]))
def test_labels_turn_as_pillow_turns_the_photo(mask, orientation):
    picture = Image.fromarray(mask.astype(np.uint8))
    picture.getexif()[0x0112] = orientation
    labels = ImageLabels(WIDTH, HEIGHT, (Annotation("a", (to_bitmap(Cutout(0, 0, mask)),)),))
    (turned,) = turned_upright(labels, orientation).objects
    assert (pixels(turned, HEIGHT, WIDTH) == np.asarray(ImageOps.exif_transpose(picture))).all()


@given(image_labels, annotations)
def test_order_is_no_change_but_another_object_is(labels, more):
    assert same_labels(labels, ImageLabels(WIDTH, HEIGHT, labels.objects[::-1]))
    assert not same_labels(labels, ImageLabels(WIDTH, HEIGHT, (*labels.objects, more)))


@pytest.mark.parametrize(("shift", "same"), [(0.04, True), (0.3, False)])
def test_rounding_is_no_change_but_a_drag_is(shift, same):
    def triangle(x):
        return ImageLabels(9, 9, (Annotation("a", (Polygon((x, 1, 8, 1, 4, 8)),)),))

    assert same_labels(triangle(1), triangle(1 + shift)) == same


def test_an_empty_bitmap_covers_nothing():
    empty = to_bitmap(Cutout(3, 3, np.zeros((4, 4), bool)))
    assert isinstance(empty, Bitmap) and not pixels(Annotation("a", (empty,))).any()


@given(st.lists(masks, min_size=1, max_size=6))
def test_masks_decoded_together_equal_those_decoded_alone(several):
    several = [mask & (np.arange(HEIGHT) < HEIGHT - 1 + row % 2)[:, None] for row, mask in enumerate(several)]
    strings = [encoded(mask)["counts"].decode() for mask in several]
    found = from_strings(strings, [[HEIGHT, WIDTH]] * len(strings))
    assert found[0] or not several[0].any()
    assert all(
        one in (None, from_columns(unpack_runs(text), WIDTH, HEIGHT)) for one, text in zip(found, strings, strict=True)
    )
    assert from_strings(strings, [[HEIGHT, WIDTH + 1]] * len(strings)) == [None] * len(strings)
