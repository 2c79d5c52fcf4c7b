"""A Label Studio server: one project for each batch and labeller."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2 as httpx

from fieldpick.errors import InputError
from fieldpick.formats import Record
from fieldpick.formats.fields import MALFORMED
from fieldpick.formats.label_studio import MODEL_VERSION, ORIGIN, image_of, label_config, read_task, task_of
from fieldpick.servers import contact
from fieldpick.servers.contact import Contact, token_from

_TOKEN_FIX = "Set LABEL_STUDIO_API_KEY to a token from Label Studio's Account & Settings page."
_NAME = "fieldpick_name"  # in a task's data: the server respells the names of uploads
_PAGE = 100
_FILES_AT_ONCE, _BYTES_AT_ONCE = 20, 20 * 2**20


class LabelStudio:
    def __init__(self, url: str) -> None:
        token = token_from("LABEL_STUDIO_API_KEY", "LABEL_STUDIO_TOKEN")
        if not token:
            raise InputError(f"Label Studio at {url} needs a token. {_TOKEN_FIX}")
        self._contact, self._token = Contact("Label Studio", url, _TOKEN_FIX, [token]), token

    def check(self) -> None:
        with self._session() as api:
            api.call("GET", "/api/projects/", params={"page_size": 1})["results"]

    def send(self, title: str, records: Sequence[Record], images: Sequence[Path], classes: Sequence[str]) -> str:
        with self._session() as api:
            if project := self._project(api, title):
                there = {task["data"].get(ORIGIN) for task in _tasks(api, project["id"], "task_only")}
            else:
                names = dict.fromkeys([*classes, *(one.label for record in records for one in record.labels.objects)])
                settings = {"title": title, "label_config": label_config(list(names)), "show_collab_predictions": True}
                project, there = api.call("POST", "/api/projects/", json=settings), set()
            id = int(project["id"])
            for share in _shares([pair for pair in zip(records, images, strict=True) if pair[0].origin not in there]):
                _add(api, id, share)
            if any(record.labels.objects for record in records):  # it refuses a version that no prediction has
                api.call("PATCH", f"/api/projects/{id}/", json={"model_version": MODEL_VERSION})
        return f"{self._contact.url}/projects/{id}/data"

    def fetch(self, title: str, notes: list[str]) -> list[Record]:
        with self._session() as api:
            if not (project := self._project(api, title)):
                raise self._contact.gone("project", title)
            return _finished(list(_tasks(api, project["id"], "all")), title, notes)

    def _project(self, api: _Api, title: str) -> dict[str, Any] | None:
        found = api.pages("/api/projects/", "results", title=title)  # the filter matches parts of titles too
        return self._contact.only([one for one in found if one["title"] == title], "project", title)

    @contextmanager
    def _session(self) -> Iterator[_Api]:
        timeout = httpx.Timeout(contact.SILENT_SECONDS, connect=contact.CONNECT_SECONDS)
        # A proxy from the environment only tunnels HTTPS, but would read the token in plain HTTP.
        proxies = self._contact.url.lower().startswith("https:")
        with httpx.Client(timeout=timeout, follow_redirects=False, trust_env=proxies) as client:  # noqa: SIM117
            with self._contact.understanding():
                yield _Api(client, self._contact, self._token)


class _Api:
    def __init__(self, client: httpx.Client, contact: Contact, token: str) -> None:
        self._client, self._contact, self._token = client, contact, token
        self.root = urlsplit(contact.url).path  # a server may live under a path
        self._personal = token.count(".") == 2  # a JWT, which only buys short-lived access tokens
        self._authorization = self._exchanged() if self._personal else f"Token {token}"

    def call(self, method: str, path: str, **content: Any) -> Any:
        return self._parsed(self._authorised(method, path, **content))

    def pages(self, path: str, key: str, **filters: Any) -> Iterator[dict[str, Any]]:
        for page in count(1):
            response = self._authorised("GET", path, params={**filters, "page": page, "page_size": _PAGE})
            if response.status_code == 404 and page > 1:
                return
            content = self._parsed(response)
            yield from content[key]
            if not content[key] or not content.get("next", True):  # a list of tasks has no "next"
                return

    def _authorised(self, method: str, path: str, **content: Any) -> httpx.Response:
        response = self._request(method, path, headers={"Authorization": self._authorization}, **content)
        if response.status_code == 401 and self._personal:
            self._authorization = self._exchanged()
            response = self._request(method, path, headers={"Authorization": self._authorization}, **content)
        return response

    def _exchanged(self) -> str:
        access = self._parsed(self._request("POST", "/api/token/refresh/", json={"refresh": self._token}))["access"]
        self._contact.secrets.append(str(access))
        return f"Bearer {access}"

    def _request(self, method: str, path: str, **content: Any) -> httpx.Response:
        try:
            return self._client.request(method, self._contact.url + path, **content)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self._contact.unreachable(error) from None

    def _parsed(self, response: httpx.Response) -> Any:
        request = f"{response.request.method} {response.request.url.path}"
        location = response.headers.get("Location", "")
        self._contact.expect_success(request, response.status_code, response.content, location)
        return response.json()


def _tasks(api: _Api, project: int, fields: str) -> Iterator[dict[str, Any]]:
    return api.pages("/api/tasks/", "tasks", project=project, fields=fields, resolve_uri=False)


def _shares(pairs: Sequence[tuple[Record, Path]]) -> Iterator[list[tuple[Record, Path]]]:
    """As many images as one request should carry."""
    share: list[tuple[Record, Path]] = []
    size = 0
    for record, image in pairs:
        own = image.stat().st_size
        if share and (len(share) == _FILES_AT_ONCE or size + own > _BYTES_AT_ONCE):
            yield share
            share, size = [], 0
        share.append((record, image))
        size += own
    if share:
        yield share


def _add(api: _Api, project: int, share: Sequence[tuple[Record, Path]]) -> None:
    """The files go first and make no tasks. Then each task arrives whole, so none ever has to be changed."""
    path = f"/api/projects/{project}/import"
    files = {f"file{row}": (image.name, image.read_bytes()) for row, (_, image) in enumerate(share)}
    ids = api.call("POST", path, params={"commit_to_project": False}, files=files)["file_upload_ids"]
    listed = api.call("GET", f"/api/projects/{project}/file-uploads", params={"ids": str(ids)})
    stored, tasks = {one["id"]: one["file"] for one in listed}, []
    for (record, _), id in zip(share, ids, strict=True):
        task = task_of(record, f"{api.root}/data/upload/{project}/{quote(PurePosixPath(stored[id]).name)}")
        task["data"][_NAME] = record.image
        tasks.append(task)
    api.call("POST", path, json=tasks)


def _finished(tasks: Sequence[dict[str, Any]], title: str, notes: list[str]) -> list[Record]:
    records, remarks = [], set[str]()
    stems = Counter(_stem(task) for task in tasks)
    for task in (task for task in tasks if task["annotations"]):
        place = f"{title}, task {task['id']}"
        try:
            record = read_task(task, remarks)
        except MALFORMED as error:  # one task must not hold up the others
            notes.append(f"{place} was left out: {str(error)[:300]}. Correct it in Label Studio and collect again.")
            continue
        if not record.origin and stems[_stem(task)] > 1:
            name = PurePosixPath(record.image).name
            notes.append(f"{place} was left out: several tasks are called {name}. Label the one that fieldpick sent.")
        else:
            records.append(replace(record, image=task["data"].get(_NAME, record.image)))
    notes += sorted(remarks)
    return records


def _stem(task: dict[str, Any]) -> str:
    try:
        return PurePosixPath(image_of(task["data"])).stem.casefold()
    except MALFORMED:
        return ""
