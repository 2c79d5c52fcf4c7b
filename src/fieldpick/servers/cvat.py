"""A CVAT server, through cvat-sdk: one task for each batch and labeller."""

# cvat-sdk is not marked as typed.
# mypy: disable-error-code="import-untyped"

import json
import os
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

import urllib3
from cvat_sdk import Client
from cvat_sdk.api_client.exceptions import OpenApiException
from cvat_sdk.core.exceptions import CvatSdkException
from cvat_sdk.core.uploading import DataUploader

from fieldpick.errors import InputError
from fieldpick.formats import Record
from fieldpick.servers import contact
from fieldpick.servers.contact import Contact, token_from
from fieldpick.servers.cvat_shapes import Json, from_api, marks, to_api, written

_TOKEN_FIX = "Set CVAT_ACCESS_TOKEN to a read/write token from your CVAT profile, or CVAT_USERNAME and CVAT_PASSWORD."
_TRACKS = "Of CVAT's tracks, only the key frames count. Draw shapes, not tracks."
_PAGE = 100
_BYTES_AT_ONCE = 100 * 2**20
_PREPARING_SECONDS, _POLL_SECONDS = 900.0, 1.0
_QUALITY = 95  # of the JPEGs that the labeller sees; CVAT's usual 70 smears seedlings


class Cvat:
    def __init__(self, url: str) -> None:
        self._token = token_from("CVAT_ACCESS_TOKEN", "CVAT_TOKEN")
        self._login = os.environ.get("CVAT_USERNAME", ""), os.environ.get("CVAT_PASSWORD", "")
        if not (self._token or all(self._login)):
            raise InputError(f"CVAT at {url} needs a token. {_TOKEN_FIX}")
        secrets = (
            [self._token] if self._token else [b64encode(os.fsencode(":".join(self._login))).decode(), self._login[1]]
        )
        self._contact = Contact("CVAT", url, _TOKEN_FIX, secrets)

    def check(self) -> None:
        with self._session() as client:
            _call(client.api_client.tasks_api.list, page_size=1)["results"]

    def send(self, title: str, records: Sequence[Record], images: Sequence[Path], classes: Sequence[str]) -> str:
        labels, elements = written(records, classes)
        with self._session() as client:
            api = client.api_client
            task = self._task(api, title)
            if task and not task.get("size"):
                for request in _every(api.requests_api.list, task_id=task["id"], action="create"):
                    self._wait(api, request["id"])  # the stopped command's upload may still come good
                task = _call(api.tasks_api.retrieve, task["id"])
            if task and not task.get("size"):
                # CVAT refuses a file that it has had before, and a task without images holds nobody's work.
                _call(api.tasks_api.destroy, task["id"])
                task = None
            id = int(task["id"]) if task else self._create(client, title, labels, images)
            self._prelabel(api, id, title, {image.name: one for image, one in zip(images, elements, strict=True)})
        return f"{self._contact.url}/tasks/{id}"

    def fetch(self, title: str, notes: list[str]) -> list[Record]:
        with self._session() as client:
            api = client.api_client
            if not (task := self._task(api, title)):
                raise self._contact.gone("task", title)
            # Jobs first: one that is completed a moment later must not vouch for older annotations.
            completed = [job for job in _jobs(api, task["id"]) if job["state"] == "completed"]
            annotations = _call(api.tasks_api.retrieve_annotations, task["id"])
            meta = _call(api.tasks_api.retrieve_data_meta, task["id"])
            labels = _every(api.labels_api.list, task_id=task["id"])
            done = {number for job in completed for number in range(job["start_frame"], job["stop_frame"] + 1)}
            by_frame, records, remarks = defaultdict(list), [], {_TRACKS} if annotations["tracks"] else set()
            for mark in marks(annotations):
                by_frame[mark["frame"]].append(mark)
            for number, frame in enumerate(meta["frames"]):
                try:
                    record = from_api(title, frame, by_frame[number], labels, remarks)
                except InputError as error:  # one frame must not hold up the others
                    notes.append(f"{error} Until then the image is left out.")
                    continue
                if record.skipped or number in meta["deleted_frames"]:
                    records.append(replace(record, skipped=True))
                elif record.reviewed or number in done:
                    records.append(replace(record, reviewed=True))
        notes += sorted(remarks)
        return records

    def _task(self, api: Any, title: str) -> Json | None:
        found = _every(api.tasks_api.list, name=title)
        return self._contact.only([one for one in found if one["name"] == title], "task", title)

    def _create(self, client: Client, title: str, labels: list[Json], images: Sequence[Path]) -> int:
        id = int(_call(client.api_client.tasks_api.create, {"name": title, "labels": labels})["id"])
        url = client.api_map.make_endpoint_url(client.api_client.tasks_api.create_data_endpoint.path, kwsub={"id": id})
        uploader = DataUploader(client, max_request_size=_BYTES_AT_ONCE)
        response = uploader.upload_files(url, list(images), image_quality=_QUALITY)
        request = self._wait(client.api_client, json.loads(response.data)["rq_id"])
        if request["status"] == "failed":
            cause = self._contact.quoted(request.get("message", "").strip().rpartition("\n")[2])
            raise self._contact.error(f"could not take the images ({cause})", "Put that right and run `pick` again.")
        return id

    def _wait(self, api: Any, id: str) -> Json:
        """The SDK's own wait has no end."""
        deadline = time.monotonic() + _PREPARING_SECONDS
        while (request := _call(api.requests_api.retrieve, id))["status"] not in ("finished", "failed"):
            if time.monotonic() > deadline:
                raise self._contact.error(
                    "is still preparing the images", "Check that its workers are running, then run `pick` again."
                )
            time.sleep(_POLL_SECONDS)
        return request

    def _prelabel(self, api: Any, id: int, title: str, images: dict[str, Element]) -> None:
        frames = _call(api.tasks_api.retrieve_data_meta, id)["frames"]
        numbers = {PurePosixPath(frame["name"]).name: number for number, frame in enumerate(frames)}
        if missing := sorted(images.keys() - numbers.keys()):
            raise self._contact.error(
                f'has no image {missing[0]} in its task "{title}"', "Rename or delete that task, then run `pick` again."
            )
        labels = _every(api.labels_api.list, task_id=id)
        started = any((job["stage"], job["state"]) != ("annotation", "new") for job in _jobs(api, id))
        annotations = _call(api.tasks_api.retrieve_annotations, id)
        if started or any(annotations[kind] for kind in ("shapes", "tags", "tracks")):
            return
        content = to_api({numbers[name]: image for name, image in images.items()}, labels)
        if any(content.values()):
            # One request that only adds: it lands whole or not at all, and replaces nothing.
            _call(api.tasks_api.partial_update_annotations, "create", id, patched_labeled_data_request=content)

    @contextmanager
    def _session(self) -> Iterator[Client]:
        with self._contact.understanding():
            try:
                with Client(self._contact.url, check_server_version=False) as client:
                    settings, rest = client.api_client.configuration, client.api_client.rest_client
                    if self._token:
                        settings.access_token = self._token
                    else:
                        # The SDK sends Latin-1, which this makes the bytes of UTF-8.
                        settings.username, settings.password = (
                            os.fsencode(one).decode("latin-1") for one in self._login
                        )
                    client.organization_slug = os.environ.get("CVAT_ORG") or None
                    with rest.pool_manager as pool:
                        rest.pool_manager = _Guarded(pool, self._contact)
                        yield client
            except (OpenApiException, CvatSdkException) as error:
                raise self._contact.error(
                    f"cannot be given this batch ({self._contact.quoted(error)})",
                    "Put that right, or update cvat-sdk, then `fieldpick cancel` the batch and pick again.",
                ) from None


class _Guarded:
    """Every request of the SDK passes here. Alone, it waits for ever, and follows redirects and upload addresses."""

    def __init__(self, pool: urllib3.PoolManager, contact: Contact) -> None:
        self._pool, self._contact = pool, contact

    def request(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
        if _origin(url) != _origin(self._contact.url):
            raise self._contact.elsewhere(url)
        timeout = urllib3.Timeout(connect=contact.CONNECT_SECONDS, read=contact.SILENT_SECONDS)
        options |= {"timeout": timeout, "redirect": False, "retries": False, "preload_content": True}
        try:
            response = self._pool.request(method, url, **options)
        except urllib3.exceptions.HTTPError as error:
            raise self._contact.unreachable(error) from None
        request, location = f"{method} {urlsplit(url).path}", response.headers.get("Location", "")
        self._contact.expect_success(request, response.status, response.data, location)
        return response


def _origin(url: str) -> tuple[str, str | None, int]:
    address = urlsplit(url)
    return address.scheme, address.hostname, address.port or (443 if address.scheme == "https" else 80)


def _call(operation: Any, *arguments: Any, **options: Any) -> Any:
    """Plain JSON: the SDK's models refuse the answers of a server some versions away, over fields that we never use."""
    _, response = operation(*arguments, **options, _parse_response=False)
    return json.loads(response.data or "null")


def _every(operation: Any, **filters: Any) -> list[Json]:
    results = []
    for page in count(1):
        content = _call(operation, **filters, page=page, page_size=_PAGE)
        results += content["results"]
        if not (content["next"] and content["results"]):
            break
    return results


def _jobs(api: Any, task: int) -> list[Json]:
    """Ground-truth and replica jobs keep annotations of their own, and say nothing of the task's."""
    return [job for job in _every(api.jobs_api.list, task_id=task) if job.get("type", "annotation") == "annotation"]
