"""The real Label Studio, behind a relay that can fail or meddle."""

from itertools import count

import httpx2 as httpx
import numpy as np
import pytest
from helpers import labelme, photo, pixels, shape
from label_studio_server import VENV, running
from loopback import RING, guessed, holds, labels_of, send, serving, set_only
from PIL import Image

from fieldpick import InputError, Project
from fieldpick.labels import Box
from fieldpick.servers import label_studio

pytestmark = pytest.mark.skipif(not (VENV / "installed").exists(), reason="run scripts/label-studio to install it")
TOOL = "label-studio"


class Studio:
    """What a person does in the browser, through the same API."""

    def __init__(self, client):
        self.client, self.key = client, client.headers["Authorization"].split()[1]

    def call(self, method, path, **content):
        response = self.client.request(method, path, **content)
        assert response.is_success, response.text
        return response.json()

    def projects(self):
        return self.call("GET", "/api/projects/?page_size=1000")["results"]

    def project(self, batch, number=0):
        return self.call("GET", f"/api/projects/{batch.urls[number].split('/')[-2]}/")

    def tasks(self, project):
        tasks = self.call("GET", f"/api/tasks/?project={project['id']}&fields=all")["tasks"]
        return sorted(tasks, key=lambda task: task["data"].get("fieldpick_name", "~"))

    def submit(self, task, result=None, **others):
        result = task["predictions"][0]["result"] if result is None else result
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", json={"result": result, **others})

    def upload(self, project, image):
        self.call("POST", f"/api/projects/{project['id']}/import", files={"file": (image.name, image.read_bytes())})

    def relay(self, request):
        headers = {name: value for name, value in request.headers.items() if name in ("Authorization", "Content-Type")}
        url = self.client.base_url.join(request.target)
        response = self.client.send(httpx.Request(request.method, url, headers=headers, content=request.body))
        return response.status_code, response.content


def box(width=64, height=48):
    value = {"x": 0, "y": 0, "width": 50, "height": 50, "rotation": 0, "rectanglelabels": ["crop"]}
    names = {"id": "drawn", "type": "rectanglelabels", "from_name": "rectangle", "to_name": "image"}
    return {**names, "original_width": width, "original_height": height, "value": value}


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with running(tmp_path_factory.mktemp("label-studio")) as client:
        yield Studio(client)


@pytest.fixture
def site(studio, monkeypatch):
    set_only(monkeypatch, LABEL_STUDIO_API_KEY=studio.key)
    monkeypatch.setattr(label_studio, "_FILES_AT_ONCE", 2)
    monkeypatch.setattr(label_studio, "_PAGE", 2)
    with serving(studio.relay) as site:
        yield site


@pytest.fixture
def farm(tmp_path):
    with guessed(tmp_path) as project:
        yield project


def test_a_project_has_the_classes_the_images_and_one_prediction_for_each(studio, site, tmp_path):
    names = "a b#ü.png", "a_bü.png", "long" * 30 + ".jpg"  # the server respells them, and the first two alike
    with guessed(tmp_path, names) as farm:
        project = studio.project(send(farm, TOOL, str(studio.client.base_url)))
        assert project["model_version"] == "fieldpick" and project["show_collab_predictions"]
        assert project["parsed_label_config"]["brush"]["labels"] == ["crop", "weed"]
        for name, task in zip(names, studio.tasks(project), strict=True):
            image = studio.client.get(task["data"]["image"])
            assert image.headers["Content-Type"].startswith("image/")
            assert image.content == (tmp_path / "in" / name).read_bytes()
            (prediction,) = task["predictions"]
            kinds = [one["from_name"] for one in prediction["result"]]
            assert kinds == ["rectangle", "rectangle", "polygon", "brush"] and not task["annotations"]
            assert len({one["id"] for one in prediction["result"]}) == 4
        offered = studio.call("GET", f"/api/projects/{project['id']}/next/")
        assert len(offered["predictions"]) == 1 and farm.collect().labelled == 0
        for task in studio.tasks(project):
            studio.submit(task)
        assert farm.collect().labelled == 3
        for number, name in enumerate(names):
            first, _, _, ring = labels_of(farm)[name].objects
            assert first.parts[0].left == pytest.approx(number + 1) and first.score is None
            assert pixels(ring, 64, 48).sum() == 24 and np.array_equal(pixels(ring, 64, 48), RING)
        assert not holds(farm.path, studio.key)


def test_submitted_and_skipped_tasks_come_back_and_so_does_a_later_correction(studio, site, farm):
    emptied, skipped, drafted = studio.tasks(studio.project(send(farm, TOOL, site.url)))
    annotation = studio.submit(emptied, [])
    studio.submit(skipped, [], was_cancelled=True)
    studio.call("POST", f"/api/tasks/{drafted['id']}/drafts", json={"result": [box()]})
    result = farm.collect()
    assert (result.labelled, result.skipped, result.waiting) == (1, 1, 1)
    assert labels_of(farm)["p0.jpg"].objects == () and farm.collect().labelled == 0
    studio.call("PATCH", f"/api/annotations/{annotation['id']}/", json={"result": [box()]})
    assert farm.collect().labelled == 1
    assert labels_of(farm)["p0.jpg"].objects[0].parts == (Box(0, 0, 32, 24),)


def test_a_turned_photo_is_shown_and_labelled_upright(studio, site, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(tmp_path / "in" / "leaf.jpg", size=(100, 40), exif=exif)
    with Project.init(tmp_path / "farm", classes=["crop"]) as farm:
        farm.add(tmp_path / "in")
        (task,) = studio.tasks(studio.project(send(farm, TOOL, site.url)))
        (tmp_path / "shown.jpg").write_bytes(studio.client.get(task["data"]["image"]).content)
        with Image.open(tmp_path / "shown.jpg") as shown:
            assert shown.size == (40, 100) and not shown.getexif() and not task["predictions"]
        studio.submit(task, [box(40, 100)])
        farm.collect()
        labels = labels_of(farm)["leaf.jpg"]
        assert (labels.width, labels.height, labels.objects[0].parts) == (40, 100, (Box(0, 0, 20, 50),))


def test_prelabels_on_and_past_the_edge_are_taken_with_their_attributes(studio, site, tmp_path):
    size = 44, 39  # for which size * (100 / size) is over 100
    whole = shape(points=((0, 0), size), shape_type="rectangle", score=0.9, description="wilted")
    corner, past = shape(points=((9, 9), (44, 9), size), score=0.9), shape(points=((9, 9), (60, 9), (9, 60)), score=0.9)
    labelme(photo(tmp_path / "in" / "a.jpg", size=size), whole, corner, past)
    with Project.init(tmp_path / "farm") as farm:
        farm.add(tmp_path / "in")
        (task,) = studio.tasks(studio.project(send(farm, TOOL, site.url)))
        assert [one["from_name"] for one in task["predictions"][0]["result"]] == ["rectangle", "polygon", "brush"]
        studio.submit(task)
        farm.collect()
        first = labels_of(farm)["a.jpg"].objects[0]
        assert (first.parts, first.attributes) == ((Box(0, 0, *size),), {"description": "wilted"})


def test_an_upload_is_matched_by_its_name_unless_that_is_ambiguous(studio, site, tmp_path):
    with guessed(tmp_path, ["leaf.jpg"]) as farm:
        project = studio.project(send(farm, TOOL, site.url))
        studio.upload(project, tmp_path / "in" / "leaf.jpg")
        ours, theirs = studio.tasks(project)
        assert theirs["data"]["image"].startswith(f"/data/upload/{project['id']}/")
        studio.submit(theirs, [box()])
        result = farm.collect()
        assert result.labelled == 0 and any("several tasks are called leaf.jpg" in note for note in result.notes)
        studio.client.delete(f"/api/tasks/{ours['id']}/").raise_for_status()
        assert farm.collect().labelled == 1


def test_a_404_ends_the_list_but_is_an_error_on_page_1(studio, site, farm):
    project = studio.project(send(farm, TOOL, site.url))
    for task in studio.tasks(project):
        studio.submit(task)
    site.answer = lambda request: (404, {}) if request.path == "/api/tasks" else studio.relay(request)
    with pytest.raises(InputError, match="404 to GET /api/tasks"):
        farm.collect()
    site.answer = studio.relay
    assert farm.collect().labelled == 3
    assert site.requests[-1].query["page"] == "3" and studio.relay(site.requests[-1])[0] == 404


def test_a_personal_token_is_exchanged_and_renewed_once_on_401(studio, site, farm, monkeypatch):
    token = studio.call("POST", "/api/token/")["token"]
    set_only(monkeypatch, LABEL_STUDIO_API_KEY=token)
    expired = set()

    def expiring(request):
        if request.path.endswith("/import") and not expired:
            expired.add(request.headers["Authorization"])
        return (401, {}) if request.headers["Authorization"] in expired else studio.relay(request)

    def exchanges():
        return sum(request.path == "/api/token/refresh" for request in site.requests)

    site.answer = expiring
    assert len(studio.tasks(studio.project(send(farm, TOOL, site.url)))) == 3
    assert exchanges() == 3  # to check, to send, and to renew
    assert not holds(farm.path, token) and not holds(farm.path, expired.pop().split()[1])
    site.answer = lambda request: (401, {}) if request.headers["Authorization"] else studio.relay(request)
    with pytest.raises(InputError, match="refused the token"):
        farm.collect()
    assert exchanges() == 5


def test_a_wrong_key_is_refused_before_anything_is_picked(site, farm, monkeypatch):
    set_only(monkeypatch, LABEL_STUDIO_API_KEY="wrong")
    with pytest.raises(InputError, match=r"refused the token.*LABEL_STUDIO_API_KEY"):
        send(farm, TOOL, site.url)
    assert not list(farm.path.glob("batches/*"))


@pytest.mark.parametrize("done", [False, True], ids=["refused", "answer-lost"])
def test_a_retry_after_a_failure_at_any_request_doubles_nothing_and_keeps_annotations(studio, site, tmp_path, done):
    for number in count(1):
        known = {one["id"] for one in studio.projects()}
        with guessed(tmp_path / str(number)) as farm:
            site.fail_at(number, done=done)
            try:
                send(farm, TOOL, site.url)
                break
            except InputError:
                site.mend()
            early = [task for one in studio.projects() if one["id"] not in known for task in studio.tasks(one)][:1]
            drawn = [studio.submit(task, [box()])["id"] for task in early]
            send(farm, TOOL, site.url)
            (project,) = (one for one in studio.projects() if one["id"] not in known)
            tasks = studio.tasks(project)
            assert [len(task["predictions"]) for task in tasks] == [1, 1, 1] and project["model_version"] == "fieldpick"
            kept = [(one["id"], one["result"]) for task in tasks for one in task["annotations"]]
            assert kept == [(id, [box()]) for id in drawn]
    assert number > 9


def test_each_labeller_has_a_project_even_if_one_name_holds_another(studio, site, farm):
    batch = send(farm, TOOL, site.url, labellers=["a" * 20, "a"])
    first, second = (studio.tasks(studio.project(batch, number)) for number in (0, 1))
    assert (len(first), len(second)) == (2, 1)
    studio.submit(second[0])
    assert farm.collect().waiting == 2
    studio.client.delete(f"/api/projects/{studio.project(batch)['id']}/").raise_for_status()
    with pytest.raises(InputError, match="no project called"):
        farm.collect()
