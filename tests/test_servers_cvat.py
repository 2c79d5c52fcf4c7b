"""The real cvat-sdk against a mock: CVAT's own server needs Docker."""

from copy import deepcopy
from itertools import count

import numpy as np
import pytest
from cvat_mock import LOGIN, TOKEN, MockCvat
from cvat_sdk.masks import decode_mask, encode_mask
from helpers import labelme, photo, pixels, shape
from loopback import RING, guessed, holds, labels_of, send, serving, set_only

from fieldpick import InputError, Project
from fieldpick.labels import Bitmap, Box, Polygon, bounds
from fieldpick.servers import cvat


@pytest.fixture
def site(monkeypatch):
    set_only(monkeypatch, CVAT_ACCESS_TOKEN=TOKEN)
    monkeypatch.setattr(cvat, "_POLL_SECONDS", 0)
    with serving(MockCvat()) as site:
        yield site


@pytest.fixture
def farm(tmp_path):
    with guessed(tmp_path) as project:
        yield project


@pytest.fixture
def task(site, farm):
    send(farm, "cvat", site.url)
    return site.answer.task


def test_a_task_has_the_classes_the_images_and_each_images_own_prelabels(site, tmp_path):
    names = "p0.jpg", "Blatt ü 1.png", "p2.jpg"
    with guessed(tmp_path, names) as farm:
        batch, task = send(farm, "cvat", site.url), site.answer.task
        assert batch.urls == [f"{site.url}/tasks/{task.id}"]
        assert [label["name"] for label in task.labels] == ["crop", "weed", "reviewed", "skip"]
        for number, name in enumerate(names):
            assert task.files[name] == (tmp_path / "in" / name).read_bytes()
            assert [one["type"] for one in task.shapes(name)] == ["rectangle", "rectangle", "polygon", "mask"]
            assert task.shapes(name)[0]["points"] == [number + 1, 2, number + 9, 8]
        assert farm.collect().labelled == 0
        task.complete()
        assert farm.collect().labelled == 3
        assert [labels_of(farm)[name].objects[0].parts[0].left for name in names] == [1, 2, 3]
        assert not holds(farm.path, TOKEN)


def test_a_mask_with_its_centre_off_goes_and_comes_back_as_24_pixels(task, farm):
    assert np.array_equal(decode_mask(task.shapes("p0.jpg")[3]["points"], image_width=64, image_height=48), RING)
    task.complete()
    farm.collect()
    ring = labels_of(farm)["p0.jpg"].objects[3]
    assert isinstance(ring.parts[0], Bitmap) and ring.score is None and not ring.attributes
    assert pixels(ring, 64, 48).sum() == 24 and np.array_equal(pixels(ring, 64, 48), RING)


def test_only_completed_jobs_and_tagged_frames_are_finished(task, farm):
    task.mark("p2.jpg", "crop", type="rectangle", points=[1.0, 1.0, 9.0, 9.0])
    task.jobs[0]["state"] = "in progress"
    task.jobs.append({**task.jobs[0], "type": "ground_truth", "state": "completed"})
    assert farm.collect().labelled == 0
    task.jobs[1]["state"] = "completed"
    assert farm.collect().waiting == 2 and set(labels_of(farm)) == {"p0.jpg"}
    task.mark("p2.jpg", "reviewed")
    task.mark("p1.jpg", "skip")
    result = farm.collect()
    assert (result.labelled, result.skipped, result.waiting) == (1, 1, 0)
    assert len(labels_of(farm)["p2.jpg"].objects) == 5


def test_a_deleted_frame_is_skipped_and_an_emptied_one_is_empty(task, farm):
    task.annotations["shapes"].clear()
    task.deleted.append(task.frame("p1.jpg"))
    task.complete()
    assert farm.collect().skipped == 1
    assert {name: labels.objects for name, labels in labels_of(farm).items()} == {"p0.jpg": (), "p2.jpg": ()}


def test_a_later_correction_is_collected_in_every_kind_of_shape(task, farm):
    task.complete()
    assert (farm.collect().labelled, farm.collect().labelled) == (3, 0)
    task.annotations["shapes"] = [one for one in task.annotations["shapes"] if one not in task.shapes("p0.jpg")]
    wedge = np.tri(48, 64, -30, bool)
    task.mark("p0.jpg", "crop", type="mask", points=list(map(float, encode_mask(wedge))))
    task.mark("p0.jpg", "crop", type="ellipse", points=[30.0, 20.0, 40.0, 15.0])
    task.mark("p0.jpg", "crop", type="rectangle", points=[10.0, 10.0, 30.0, 14.0], rotation=90.0)
    task.mark("p0.jpg", "crop", type="polyline", points=[1.0, 1.0, 9.0, 9.0])
    key = {"type": "rectangle", "frame": task.frame("p0.jpg"), "outside": False, "attributes": []}
    track = {"label_id": task.labels[0]["id"], "frame": key["frame"], "attributes": []}
    task.annotations["tracks"].append({**track, "shapes": [{**key, "points": [1.0, 2.0, 3.0, 4.0]}]})
    result = farm.collect()
    assert result.labelled == 1 and any("key frames" in note for note in result.notes)
    mask, ellipse, turned, tracked = (labels := labels_of(farm)["p0.jpg"]).objects
    assert np.array_equal(pixels(mask, 64, 48), wedge) and len(labels.strokes) == 1
    assert [bounds(*one.parts) for one in (ellipse, turned, tracked)] == [
        Box(20, 15, 40, 25),
        Box(18, 2, 22, 22),
        Box(1, 2, 3, 4),
    ]


def test_the_parts_of_an_object_stay_together(site, tmp_path):
    parts = shape(group_id=1, score=0.9), shape(points=((40, 5), (50, 5), (45, 15)), group_id=1)
    labelme(photo(tmp_path / "in" / "a.jpg"), *parts)
    with Project.init(tmp_path / "farm") as farm:
        farm.add(tmp_path / "in")
        send(farm, "cvat", site.url)
        site.answer.task.complete()
        farm.collect()
        assert [list(map(type, one.parts)) for one in labels_of(farm)["a.jpg"].objects] == [[Polygon, Polygon]]


def test_a_mask_that_does_not_add_up_holds_back_its_own_image_alone(task, farm):
    task.mark("p1.jpg", "weed", type="mask", points=[0.0, 5.0, 0.0, 0.0, 1.0, 1.0])
    task.complete()
    result = farm.collect()
    assert (result.labelled, result.waiting) == (2, 1)
    assert any("p1.jpg, object 5 (weed): its runs add up to 5" in note for note in result.notes)


@pytest.mark.parametrize("done", [False, True], ids=["refused", "answer-lost"])
def test_a_retry_after_a_failure_at_any_request_doubles_nothing(site, tmp_path, done):
    for number in count(1):
        site.answer = MockCvat()
        with guessed(tmp_path / str(number)) as farm:
            site.fail_at(number, done=done)
            try:
                send(farm, "cvat", site.url)
                break
            except InputError:
                site.mend()
            send(farm, "cvat", site.url)
            assert (len(site.answer.task.frames), len(site.answer.task.annotations["shapes"])) == (3, 12)
    assert number > 10


@pytest.mark.parametrize("work", ["drew", "began", "in-review"])
def test_a_retry_adds_nothing_to_a_task_that_a_person_has_touched(site, farm, work):
    mock = site.answer
    site.answer = lambda request: (503, {}) if request.method == "PATCH" else mock(request)
    with pytest.raises(InputError, match="503"):
        send(farm, "cvat", site.url)
    if work == "drew":
        mock.task.mark("p0.jpg", "crop", type="rectangle", points=[1.0, 1.0, 9.0, 9.0])
    else:
        mock.task.jobs[1] |= {"state": "in progress"} if work == "began" else {"stage": "validation"}
    site.answer, before = mock, deepcopy(mock.task)
    send(farm, "cvat", site.url)
    assert mock.task == before


@pytest.mark.parametrize(("outcome", "words"), [("failed", "no space left"), ("started", "still preparing")])
def test_images_that_the_server_does_not_take_are_reported(site, farm, monkeypatch, outcome, words):
    site.answer.outcome = outcome
    with monkeypatch.context() as patch, pytest.raises(InputError, match=words):
        patch.setattr(cvat, "_PREPARING_SECONDS", -1 if outcome == "started" else 900)
        send(farm, "cvat", site.url)
    site.answer.outcome = "finished"
    send(farm, "cvat", site.url)
    assert len(site.answer.task.annotations["shapes"]) == 12


def test_each_labeller_has_a_task(site, farm):
    assert len(send(farm, "cvat", site.url, labellers=["ana", "anabel"]).urls) == 2
    ana, anabel = site.answer.tasks.values()
    assert (len(ana.frames), len(anabel.frames)) == (2, 1)
    anabel.complete()
    assert farm.collect().waiting == 2


def test_a_renamed_or_copied_task_is_reported(task, site, farm):
    site.answer.tasks[999] = deepcopy(task)
    with pytest.raises(InputError, match="2 tasks called"):
        farm.collect()
    task.name = site.answer.tasks[999].name = "other"
    with pytest.raises(InputError, match="no task called"):
        farm.collect()
    assert farm.cancel().returned == 3


def test_a_password_and_an_organisation_can_be_used(site, farm, monkeypatch):
    set_only(monkeypatch, CVAT_USERNAME=LOGIN[0], CVAT_PASSWORD=LOGIN[1], CVAT_ORG="lab")
    send(farm, "cvat", site.url)
    assert {request.headers["X-Organization"] for request in site.requests} == {"lab"}
    assert not holds(farm.path, LOGIN[1])


def test_a_large_image_is_not_uploaded_to_another_host(site, farm, monkeypatch):
    monkeypatch.setattr(cvat, "_BYTES_AT_ONCE", 10)
    with serving(lambda _: (200, {})) as other, pytest.raises(InputError, match="token is not sent"):
        site.answer.upload_host = other.url
        send(farm, "cvat", site.url)
    assert not other.requests
    site.answer.upload_host = None
    send(farm, "cvat", site.url)
    assert len(site.answer.task.frames) == 3
