"""The HTTP API of a real server on loopback."""

import io
import json
import re
import socket
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx2 as httpx
import pytest
from helpers import photo, photos
from PIL import Image

from bench.browser import served
from bench.running import configure
from fieldpick import Project

TRIANGLE = {"label": "weed", "parts": [{"polygon": [5, 5, 30, 6, 20, 30]}]}


def bare_project(folder):
    """With neither SAM nor an encoder."""
    with Project.init(folder / "farm", classes=["weed"], encoder=folder) as project:
        exif = Image.Exif()
        exif[0x0112] = 6
        project.add(photo(folder / "turned.jpg", 9, exif=exif))
        project.add(photos(folder / "photos", 4))
    configure(project.path, sam=str(folder))
    return project.path


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        served("-C", bare_project(tmp_path_factory.mktemp("web")), "label") as (url, _),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as opened,
    ):
        yield opened


def test_a_program_labels_an_image(client):
    sheet = client.post("api/next", json={"or_random": True}).json()["sheet"]
    path, body = f"api/images/{sheet['id']}", {"revision": sheet["revision"], "objects": [TRIANGLE]}
    revision = client.put(f"{path}/draft", json=body).json()["revision"]
    assert client.post(f"{path}/accept", json={**body, "objects": []}).status_code == 409
    assert client.post(f"{path}/accept", json={**body, "revision": revision}).status_code == 204
    assert client.get("api/overview").json()["objects"] == {"weed": 1}
    assert client.get("api/objects").json()["tiles"][0]["object"]["parts"] == TRIANGLE["parts"]


def test_pictures_are_upright_and_only_the_projects(client):
    assert Image.open(io.BytesIO(client.get("api/images/1/picture").content)).size == (48, 64)
    assert Image.open(io.BytesIO(client.get("api/images/1/picture?window=0,0,40,20&side=10").content)).size == (10, 5)
    for path in ("api/images/99/picture", "api/images/1/picture?window=0,0,99,99", "api/images/1/picture?side=99999"):
        assert client.get(path).status_code == 400
    for path in ("%2e%2e/routes.py", "..%2froutes.py", "project.sqlite", "api/downloads/..%2fproject.sqlite/file"):
        assert client.get(path).status_code in (404, 422)


@pytest.mark.parametrize(
    "part",
    [
        {},
        {"polygon": [1, 2, 3]},
        {"polygon": [1, 2, 3, 4, 5, 6, 7]},
        {"polygon": [0, 0, 9000, 0, 9, 9]},
        {"polygon": [0, 0, float("nan"), 0, 9, 9]},
        {"box": [9, 9, 1, 1]},
        {"mask": {"left": 0, "top": 0, "width": 4, "height": 4, "counts": "zzzzzz9"}},
        {"mask": {"left": 0, "top": 0, "width": -4, "height": -4, "counts": "88"}},
        {"mask": {"left": 0, "top": 0, "width": 99999, "height": 99999, "counts": "1"}},
    ],
)
def test_a_bad_shape_is_refused_with_its_cause(client, part):
    body = json.dumps({"revision": "", "objects": [{"label": "weed", "parts": [part]}]})
    answer = client.put("api/images/1/draft", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code in (400, 422) and answer.json()["error"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "fields.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://fields.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(client, headers):
    assert client.get("api/activity", headers=headers).status_code == 403
    assert client.post("api/setup", json={"classes": ["x"]}, headers=headers).status_code == 403
    assert client.get("api/activity").json()["classes"] == ["weed"]


def test_a_body_over_the_limit_is_refused_unread(client):
    with socket.create_connection((client.base_url.host, client.base_url.port)) as line:
        line.sendall(b"POST /api/setup HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000\r\n\r\n")
        assert b" 413 " in line.recv(99)


def test_off_loopback_it_needs_the_token(tmp_path):
    with served("-C", bare_project(tmp_path), "label", "--host", "0.0.0.0") as (url, _):
        (token,), base = parse_qs(urlsplit(url).query)["token"], f"http://127.0.0.1:{urlsplit(url).port}"
        with httpx.Client(base_url=base, trust_env=False, follow_redirects=True) as client:
            for path in ("/", "/?token=wrong", "/api/images/1/picture", f"/api/activity?token={token}"):
                assert client.get(path).status_code == 401
            assert client.get("/api/activity", headers={"Authorization": f"Bearer {token}"}).status_code == 200
            assert token not in str(client.get("/", params={"token": token}).url)
            assert client.get("/api/images/1/picture").status_code == 200


def test_every_route_is_documented_and_the_page_names_no_other_host(client):
    root = Path(__file__).parents[1]
    manual = (root / "docs/http.md").read_text()
    routes = client.get("api/openapi.json").json()["paths"]
    assert [(way, path) for path in routes for way in routes[path] if f"{way.upper()} {path}" not in manual] == []
    page = "".join(file.read_text() for file in (root / "src/fieldpick/web/page").iterdir())
    assert set(re.findall(r"https?://[\w.]+", page)) == {"http://www.w3.org"} and "innerHTML" not in page
