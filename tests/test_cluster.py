"""A real Ray cluster of two nodes and an S3-compatible server, both on loopback."""

import json
import os
import shutil
import signal
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import fsspec
import pytest
from helpers import draw, photo, shape

from bench.cluster import free_port, two_nodes
from fieldpick import InputError, Project
from fieldpick.demo.field import draw_field


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    """A folder of drawn images, and the URL of its copy."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    draw_field(folder := tmp_path_factory.mktemp("pool"), 24, 0.3, seed=5)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        store = fsspec.filesystem("s3")
        store.mkdir("fields")
        store.pipe({f"fields/north plot/{file.name}": file.read_bytes() for file in folder.iterdir()})
        yield folder, "s3://fields/north plot"
    server.stop()


@pytest.fixture(scope="module")
def ray(bucket):
    with two_nodes() as address:
        import ray

        yield address
        ray.shutdown()


def picks(batch):
    return [(one.name, one.reason, one.prelabels) for one in batch.images]


def test_images_at_a_url_are_picked_labelled_and_exported(project, bucket, tmp_path):
    added = project.add(bucket[1])
    assert added.added == 24 and "Labels are not read from a URL" in added.notes[0]
    assert project.add(bucket[1]).known == 24
    (one,) = project.pick(1, split="pool").images
    assert str(one.path) == f"{bucket[1]}/{one.name}"
    assert one.file.with_suffix(".jpg").read_bytes() == (bucket[0] / one.name).read_bytes()
    draw(one.file, shape())
    assert project.collect().labelled == 1 and project.export(tmp_path / "out").images == 1
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 1


def test_a_set_at_a_url_keeps_its_split_and_its_masks_are_no_photos(project, bucket):
    store, photos = fsspec.filesystem("s3"), sorted(bucket[0].glob("*.jpg"))
    store.pipe({f"fields/set/{'test' if at < 2 else 'train'}/{at}.jpg": photos[at].read_bytes() for at in range(5)})
    store.pipe("fields/set/masks/0.png", b"a mask")
    added, splits = project.add("s3://fields/set"), project.status().splits
    assert (added.added, added.left_out) == (5, []) and "masks/0.png" in added.notes[0]
    assert {name: counts["unlabelled"] for name, counts in splits.items()} == {"test": 2, "pool": 3}


def test_images_on_a_web_server_are_added_and_can_move_off_it(project, bucket, tmp_path):
    served = shutil.copytree(bucket[0], tmp_path / "www" / "north plot")
    photo(served / "row 1 é.jpg")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/north plot/"
        assert project.add(url).added == 25
        assert project.skip("row 1 é.jpg") == 1
        server.shutdown()
    with pytest.raises(InputError, match="cannot be reached"):
        project.add(url)
    assert project.add(served, labels=False).moved == 25


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://fields/south", "no such file"),
        ("s3://me:secret/x@fields/a", "password"),
        ("https://secret@127.0.0.1/a.jpg", "password"),
        ("nothing://a/b", "nothing"),
    ],
)
def test_a_bad_url_is_named(project, bucket, url, message):
    with pytest.raises(InputError, match=message) as caught:
        project.add(url)
    assert "secret" not in str(caught.value)


def test_an_address_where_nothing_answers_is_refused_at_once(project, tmp_path):
    with pytest.raises(InputError, match="no cluster answers"):
        project.add(photo(tmp_path / "a.jpg"), ray=f"127.0.0.1:{free_port()}")


def test_picks_and_predictions_equal_the_local_ones(trained, bucket, ray, tmp_path, cli):
    import ray as library

    with Project(shutil.copytree(trained.path, tmp_path / "far")) as far:
        assert far.add(bucket[1], split="pool", ray=ray).added == trained.add(bucket[1], split="pool").added == 24
        for strategy in ("auto", "maskal"):
            assert picks(far.pick(8, strategy=strategy, ray=ray)) == picks(trained.pick(8, strategy=strategy))
        like = {"like": [photo(tmp_path / "example.jpg")], "split": "pool"}
        assert picks(far.pick(2, ray=ray, **like)) == picks(trained.pick(2, **like))
        assert len(list((far.path / "cache").rglob("*"))) < len(list((trained.path / "cache").rglob("*")))
    cli("-C", tmp_path / "far", "predict", bucket[1], "--out", tmp_path / "there", "--ray", ray)
    assert sum(trained.predict(bucket[1], tmp_path / "here").objects.values())
    assert (tmp_path / "there/objects.csv").read_text() == (tmp_path / "here/objects.csv").read_text()
    assert sum(node["Alive"] for node in library.nodes()) == 2


def test_a_worker_killed_midway_loses_nothing(tiny_encoder, bucket, ray, tmp_path):
    fuse, driver, fatal = tmp_path / "fuse", os.getpid(), 3

    class Fragile:
        classes, seen = ("crop",), 0

        def predict(self, pixels):
            self.seen += 1
            if os.getpid() != driver and self.seen == fatal and not fuse.exists():
                fuse.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return {"boxes": [[0, 0, pixels.mean(), 9]], "labels": [0], "scores": [0.9]}

    with Project.init(tmp_path / "farm", "boxes", ["crop"], encoder=tiny_encoder) as farm:
        for name, address in (("there", ray), ("here", None)):
            farm.predict(bucket[0], tmp_path / name, to="coco", model=Fragile(), ray=address)
    there, here = (json.loads((tmp_path / name / "annotations.json").read_text()) for name in ("there", "here"))
    assert fuse.exists() and there == here and len(there["annotations"]) == 24


def test_a_workers_complaint_reaches_the_user(trained, ray, tmp_path):
    trained.add(file := photo(tmp_path / "a.jpg"), split="pool")
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(InputError, match=r"a\.jpg: the file has changed"):
        trained.pick(2, ray=ray)


def test_a_file_that_only_the_driver_can_read_stops_the_import(project, ray, tmp_path):
    (link := tmp_path / "a.jpg").symlink_to("/proc/self/cwd/own.jpg")
    photo(tmp_path / "own.jpg")
    with chdir(tmp_path), pytest.raises(InputError, match="not on a machine of the cluster"):
        project.add(link, ray=ray)


def test_a_simulation_equals_the_local_one(project, field, ray, tmp_path, cli):
    images = sorted(field.rglob("*.jpg"))
    project.add(images[:8], split="pool")
    project.add(images[30:], split="test")
    words = "-C", project.path, "simulate", "--model", "lite", "--steps", 20, "--plain", "--sizes", "4,8", "--json"
    there = cli(*words, "--repeats", 1, "--out", tmp_path / "there", "--ray", ray)
    assert there["curves"] == cli(*words, "--repeats", 1)["curves"]
