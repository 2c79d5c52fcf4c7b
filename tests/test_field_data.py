"""Videos, HEIC photos and orthomosaics."""

import json

import av
import numpy as np
import pytest
import rasterio
from helpers import draw, photo, photos, pixels, shape
from PIL import Image

from fieldpick import InputError
from fieldpick.images import Sampling
from fieldpick.images.decode import decode, pieces


def scene(number, size=(96, 64)):
    coarse = np.random.default_rng(number).integers(256, size=(4, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def film(path, scenes, rate=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate, width=96, height=64, bit_rate=2_000_000, options={"bf": "2"})
        for number in scenes:
            container.mux(stream.encode(av.VideoFrame.from_image(scene(number))))
        container.mux(stream.encode())
    return path


def apart(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("suffix", ["mp4", "MOV", "avi", "mkv", "mts"])
def test_each_sampled_frame_is_found_again(tmp_path, suffix):
    file = film(tmp_path / f"walk.{suffix.lower()}", range(40)).rename(tmp_path / f"walk.{suffix}")
    frames = [one.image for one in pieces(file, Sampling(0.5))]
    assert [image.piece.seconds for image in frames] == pytest.approx([n / 2 for n in range(8)], abs=0.11)
    assert all(
        min(apart(decode(image), scene(5 * n + d)) for d in (0, -1) if n or not d) < 8 for n, image in enumerate(frames)
    )


def test_frames_are_written_out_only_when_picked_and_keep_their_labels_when_the_video_moves(project, tmp_path):
    video = film(tmp_path / "in" / "walk.mp4", range(50))
    assert [project.add(video).added for _ in range(2)] == [5, 0] and not list(tmp_path.rglob("*.jpg"))
    assert project.add(video, every=0.5).added == 5
    (one,) = project.pick(1, strategy="random", split="pool").images
    assert one.path == video and apart(Image.open(one.file.with_suffix(".jpg")), scene(round(one.time * 10))) < 8
    draw(one.file, shape())
    project.collect()
    (tmp_path / "in").rename(tmp_path / "new")
    assert project.add(tmp_path / "new", every=0.5).moved == 10
    assert list(project.labels()) == [tmp_path / "new" / f"walk.mp4#t={one.time:g}"]
    project.export(tmp_path / "out", images=False)
    assert [file.name for file in (tmp_path / "out").rglob("*.jpg")] == [one.name]
    assert project.add(tmp_path / "out").added == 0


def test_a_broken_video_is_named(project, tmp_path):
    photo(tmp_path / "in" / "a.jpg")
    (tmp_path / "in" / "cut.mp4").write_bytes(film(tmp_path / "whole.mp4", range(9)).read_bytes()[:2000])
    (tmp_path / "in" / "list.mp4").write_text("ffconcat version 1.0\nfile ../whole.mp4\n")
    result = project.add(tmp_path / "in")
    assert result.added == 1 and len(result.left_out) == 2


@pytest.mark.parametrize("strategy", ["random", "auto"])
def test_a_robot_that_stood_still_does_not_fill_a_batch(project, tmp_path, strategy):
    added = project.add(film(tmp_path / "robot.mp4", [*[0] * 90, *range(1, 41)]), every=0.1)
    assert added.added == 130 and added.near_duplicates >= 85
    assert sum(one.time < 9 for one in project.pick(4, strategy=strategy, split="pool").images) <= 1


def test_predict_takes_a_video(trained, tmp_path):
    assert trained.predict(film(tmp_path / "walk.mp4", range(20)), tmp_path / "out").images == 2
    assert (tmp_path / "out" / "walk_0001000ms.jpg").exists()


def test_heic_from_a_phone_is_upright(project, tmp_path):
    import pillow_heif

    exif = Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_pillow(scene(1).rotate(90, expand=True)).save(tmp_path / "a.HEIC", quality=95, exif=exif.tobytes())
    project.add(tmp_path / "a.HEIC")
    copy = Image.open(project.pick(1, strategy="random").images[0].file.with_suffix(".jpg"))
    assert copy.size == (96, 64) and apart(copy, scene(1)) < 8


def mosaic(path, bands, names=(), **options):
    count, height, width = bands.shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.01, 0, 500_000, 0, -0.01, 5_000_000)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **place, **options) as target:
        target.write(bands)
        for number, name in enumerate(names, 1):
            target.set_band_description(number, name)
    return path


def ground(width, height):
    coarse = np.random.default_rng(0).integers(1, 256, size=(height // 16, width // 16, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height))).clip(1).transpose(2, 0, 1).copy()


@pytest.mark.parametrize("options", [{}, {"BIGTIFF": "YES", "tiled": True, "compress": "deflate"}])
def test_a_mosaic_is_recognised_and_nodata_is_left_out(project, tmp_path, options):
    bands = ground(3100, 2048)
    bands[:, :1024, :1024] = 0
    assert project.add(mosaic(tmp_path / "field.tif", bands, nodata=0, **options)).added == 5
    one = project.pick(1, strategy="random").images[0]
    left, top, width, height = one.window
    copy = Image.open(one.file.with_suffix(".png"))
    assert np.array_equal(copy, bands[:, top : top + height, left : left + width].transpose(1, 2, 0))


def test_the_user_names_the_bands_of_a_multispectral_file(project, tmp_path):
    bands = np.concatenate([ground(128, 128), ground(128, 128)[:2, ::-1]]).astype(np.float32) / 255
    file = mosaic(tmp_path / "field.tif", bands, ["Blue", "Green", "Red", "RedEdge", "NIR"])
    with pytest.raises(InputError, match=r"5 nir.*--bands"):
        project.add(file)
    shown = decode(pieces(file, Sampling(bands=("NIR", "red", "2")))[0].image)
    assert all(
        np.corrcoef(shown[..., channel].ravel(), bands[band].ravel())[0, 1] > 0.99
        for channel, band in enumerate((4, 2, 1))
    )


def test_labels_on_a_whole_mosaic_label_only_the_windows_that_they_touch(project, tmp_path):
    (tmp_path / "in").mkdir()
    file = mosaic(tmp_path / "in" / "field.tif", ground(256, 256))
    box = shape(points=((50, 10), (80, 20)), shape_type="rectangle")
    file.with_suffix(".json").write_text(json.dumps({"shapes": [box], "imagePath": "field.tif"}))
    project.add(tmp_path / "in", window=64)
    found = {path.name: pixels(labels.objects[0], 64, 64).sum() for path, labels in project.labels().items()}
    assert found == {"field.tif#xywh=0,0,64,64": 140, "field.tif#xywh=64,0,64,64": 160}
    assert project.status().images["unlabelled"] == 14
    draw(file.with_suffix(".json"), shape())
    project.add(tmp_path / "in", window=64)
    assert [path.name for path in project.labels()] == ["field.tif#xywh=0,0,64,64"]
    with pytest.raises(InputError, match="other windows"):
        project.add(file, window=128)


def test_a_mosaic_is_split_by_block(project, tmp_path):
    project.add(mosaic(tmp_path / "field.tif", ground(768, 768)), window=64)
    blocks = {}
    for split in ("val", "test", "pool"):
        for one in project.pick(999, strategy="random", split=split).images:
            assert blocks.setdefault((one.window[0] // 192, one.window[1] // 192), split) == split
    assert len(blocks) == 16 and list(blocks.values()).count("pool") >= 12


def test_a_folder_of_photos_says_what_it_passed_over(project, tmp_path):
    photos(tmp_path / "in", 1)
    (tmp_path / "in" / "a.dng").touch()
    (tmp_path / "in" / "notes.txt").write_text("2024 12 14 13 5 rain\n")
    (tmp_path / "in" / "weather.csv").write_text("day;rain\n1;2,5\n")
    assert project.add(tmp_path / "in").notes == [
        "These files were passed over: 1 .dng. Name a zip itself; save pictures as JPEG, PNG or TIFF."
    ]
