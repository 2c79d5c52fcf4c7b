"""A web server on loopback that can be told to fail, and projects to send to it."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from helpers import encoded, photo

from fieldpick import Project

VARIABLES = ["LABEL_STUDIO_API_KEY", "LABEL_STUDIO_TOKEN", "CVAT_ACCESS_TOKEN", "CVAT_TOKEN"]
VARIABLES += ["CVAT_USERNAME", "CVAT_PASSWORD", "CVAT_ORG"]
RING = np.zeros((48, 64), bool)  # 5 x 5 with its centre off
RING[20:25, 40:45], RING[22, 42] = True, False


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path.rstrip("/")

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Site:
    """`answer` gives a request's status, content and perhaps headers, or None to hang up."""

    def __init__(self, answer):
        self.answer, self.requests, self.url = answer, [], ""
        self._fault = None

    def fail_at(self, number, *, done):
        """Refuse that request from now or, with `done`, carry it out and lose the answer."""
        self._fault = len(self.requests) + number, done

    def mend(self):
        self._fault = None

    def handle(self, request):
        self.requests.append(request)
        if self._fault == (len(self.requests), False):
            return 503, {"detail": "busy"}
        answer = self.answer(request)
        return None if self._fault == (len(self.requests), True) else answer


@contextmanager
def serving(answer):
    site = Site(answer)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (reply := site.handle(Request(self.command, self.path, self.headers, body))):
                return
            status, content, headers = (*reply, {})[:3]
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()


def set_only(monkeypatch, **values):
    """A developer's own tokens must not reach a test."""
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in values.items():
        monkeypatch.setenv(name, value)


@contextmanager
def guessed(folder, names=("p0.jpg", "p1.jpg", "p2.jpg")):
    """A project whose image number n has the pre-labels: a box from x = n + 1, another box, a polygon and `RING`."""
    images, annotations = [], []
    ring = {"size": [48, 64], "counts": encoded(RING)["counts"].decode()}
    for id, name in enumerate(names):
        photo(folder / "in" / name, id)
        images.append({"id": id, "file_name": name, "width": 64, "height": 48})
        shapes = [{"bbox": [id + 1, 2, 8, 6]}, {"bbox": [50, 30, 10, 10]}]
        shapes += [{"segmentation": [[5.5, 20, 30, 21, 20, 40]]}, {"segmentation": ring}]
        annotations += [{"image_id": id, "category_id": 1, "score": 0.9, **shape} for shape in shapes]
    annotations = [{"id": id, **one} for id, one in enumerate(annotations, 1)]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "weed"}]}
    (folder / "in" / "guesses.json").write_text(json.dumps(content))
    with Project.init(folder / "farm", classes=["crop", "weed"]) as project:
        assert project.add(folder / "in").predicted == len(names)
        yield project


def send(project, tool, url, count=3, **options):
    return project.pick(count, strategy="random", split="pool", to=tool, url=url, **options)


def labels_of(project):
    return {str(name).rpartition("/")[2]: labels for name, labels in project.labels().items()}


def holds(folder, secret):
    return any(secret.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())
