import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fieldpick.errors import ImageError
from fieldpick.images import ImageRef
from fieldpick.images.decode import decode, portable_copy
from fieldpick.images.photo import header, inspect
from fieldpick.images.views import TILE, render, tiles, varied, whole


@pytest.fixture
def rgb(tmp_path):
    with Image.open(photo(tmp_path / "plain.png")) as picture:
        return picture.copy()


def best(suffix):
    return {} if suffix == "tif" else {"quality": 98}


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", "png"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGB", "webp"), ("RGB", "bmp"), ("L", "jpg"), ("LA", "png")],
)
def test_colour_modes_decode_to_the_same_picture(rgb, tmp_path, mode, suffix):
    rgb.convert(mode).save(tmp_path / f"a.{suffix}", **best(suffix))
    expected = rgb.convert("L").convert("RGB") if mode[0] == "L" else rgb
    assert difference(decode(inspect(tmp_path / f"a.{suffix}").image), expected) < 4


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("colour", [False, True], ids=["grey", "colour"])
def test_16_bit_images_keep_their_tones(rgb, tmp_path, white, suffix, colour):
    expected = np.asarray(rgb if colour else rgb.convert("L").convert("RGB"))
    deep = (expected / 255 * white).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deep[..., ::-1] if colour else deep[..., 0])
    assert difference(decode(inspect(tmp_path / f"a.{suffix}").image), expected) < 1.5


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_applied_once(rgb, tmp_path, suffix, orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    rgb.rotate(turn, expand=True).save(tmp_path / f"a.{suffix}", exif=exif, **best(suffix))
    image = inspect(tmp_path / f"a.{suffix}").image
    assert (image.width, image.height) == rgb.size
    assert difference(decode(image), rgb) < 4
    copy = Image.open(io.BytesIO(portable_copy(image)[0]))
    assert 0x0112 not in copy.getexif() and difference(copy, rgb) < 6


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6, 0.9])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = photo(tmp_path / f"cut.{suffix}", size=(640, 480))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ImageError, match=f"cut.{suffix}"):
        inspect(path)


def test_an_image_over_the_limit_is_refused(tmp_path):
    Image.new("1", (13_000, 12_000)).save(tmp_path / "huge.png")
    with pytest.raises(ImageError, match="150 megapixels"):
        inspect(tmp_path / "huge.png")


def test_a_file_that_changed_is_not_taken_for_the_old_one(tmp_path):
    image = inspect(photo(tmp_path / "a.jpg")).image
    photo(tmp_path / "a.jpg", seed=1)
    with pytest.raises(ImageError, match="has changed"):
        decode(image)


@given(st.integers(20, 9000), st.integers(20, 9000), st.integers(4, 384))
def test_tiles_cover_the_image_at_one_scale(width, height, span):
    image = ImageRef(Path("a"), "0" * 32, width, height)
    pieces = tiles(image, span)
    assert all(max(view.rows, view.columns) <= TILE for view in pieces)
    np.testing.assert_allclose([view.scale for view in pieces], [whole(image, span).scale] * len(pieces))
    for axis, size in enumerate((width, height)):
        edges = np.array(sorted({(view.window[axis], view.window[axis + 2]) for view in pieces}))
        assert edges[0, 0] == 0 and edges[-1, 1] == pytest.approx(size)
        assert (edges[1:, 0] < edges[:-1, 1]).all()


@given(st.integers(0, 500))
def test_a_varied_view_puts_a_spot_where_its_matrix_says(variant):
    canvas = np.zeros((300, 400, 3), np.uint8)
    canvas[135:145, 215:225] = 255
    view = varied(whole(ImageRef(Path("a"), "ab" * 16, 400, 300), 20), variant, "any")
    rows, columns = np.nonzero(render(view, canvas).min(2) > 170)
    np.testing.assert_allclose([columns.mean() + 0.5, rows.mean() + 0.5], (view.matrix @ [220, 140, 1])[:2], atol=0.7)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"comment": b"x" * 3000}, {"exif": 6}])
def test_the_quick_header_agrees_with_a_full_read(tmp_path, options):
    if "exif" in options:
        options = {"exif": Image.Exif()}
        options["exif"][0x0112] = 6
    found = inspect(photo(tmp_path / "a.jpg", size=(300, 70), **options))
    assert header(found.image.path) == (found.image.width, found.image.height, found.orientation)
