"""The part of CVAT's API that fieldpick uses. The SDK's models, generated from the schema, check both directions."""

import io
import json
import re
from base64 import b64decode
from copy import deepcopy
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from itertools import count
from pathlib import PurePath
from urllib.parse import unquote

from cvat_sdk.api_client import Configuration, models
from cvat_sdk.api_client.model_utils import validate_and_convert_types
from PIL import Image

TOKEN = "cvat-s3cret.t0ken"
LOGIN = "ana", "pässwörd 草"
_DATE = "2026-01-01T00:00:00Z"
_SHAPE = {"occluded": False, "outside": False, "z_order": 0, "rotation": 0.0, "elements": []}


def checked(model, content):
    validate_and_convert_types(deepcopy(content), (model,), ["body"], True, True, configuration=Configuration())
    return content


@dataclass
class Task:
    id: int
    name: str
    labels: list
    files: dict = field(default_factory=dict)
    frames: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    deleted: list = field(default_factory=list)
    annotations: dict = field(default_factory=lambda: {"version": 0, "tags": [], "shapes": [], "tracks": []})
    status: str | None = None  # of the request that makes frames of the files

    def frame(self, name):
        return [frame["name"] for frame in self.frames].index(name)

    def shapes(self, name):
        return [shape for shape in self.annotations["shapes"] if shape["frame"] == self.frame(name)]

    def mark(self, name, label, **shape):
        """As a person does: a shape, or else a tag."""
        id = next(one["id"] for one in self.labels if one["name"] == label)
        common = {"frame": self.frame(name), "label_id": id, "group": 0, "source": "manual", "attributes": []}
        self.annotations["shapes" if shape else "tags"].append(common | (_SHAPE | shape if shape else {}))

    def complete(self):
        for job in self.jobs:
            job["state"] = "completed"


class MockCvat:
    """Its pages and jobs hold two each, and its frames run backwards, so that nothing matches by position."""

    def __init__(self):
        self.tasks, self._ids = {}, count(1)
        self.outcome = "finished"  # of making frames
        self.upload_host = None  # where resumable uploads are told to go, if not here

    @property
    def task(self):
        (only,) = self.tasks.values()
        return only

    def __call__(self, request):
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if (
            (b64decode(given).decode() != ":".join(LOGIN))
            if scheme == "Basic"
            else (scheme, given) != ("Bearer", TOKEN)
        ):
            return 401, {"detail": "Invalid token."}
        path, query = request.path.removeprefix("/api/"), request.query
        id = int(found[0]) if (found := re.search(r"\d+", unquote(path))) else int(query.get("task_id", 0))
        if id and id not in self.tasks:
            return 404, {"detail": "Not found."}
        task = self.tasks.get(id)
        match request.method, *path.split("/"):
            case "GET", "tasks":
                tasks = [_read(one) for one in self.tasks.values() if query.get("name", one.name) == one.name]
                return _page(models.PaginatedTaskReadList, tasks, request)
            case "POST", "tasks":
                return self._create(checked(models.TaskWriteRequest, json.loads(request.body)))
            case "GET", "tasks", _:
                return 200, checked(models.TaskRead, _read(task))
            case "DELETE", "tasks", _:
                del self.tasks[id]
                return 204, b""
            case "POST", "tasks", _, "data":
                return self._upload(task, request)
            case "PATCH", "tasks", _, "data", _:
                task.files[next(reversed(task.files))] += request.body
                return 204, b"", {"Upload-Offset": int(request.headers["Upload-Offset"]) + len(request.body)}
            case "GET", "tasks", _, "data", "meta":
                meta = {"chunks_updated_date": _DATE, "frames": task.frames, "deleted_frames": task.deleted}
                return 200, checked(models.DataMetaRead, meta)
            case "GET", "tasks", _, "annotations":
                return 200, checked(models.LabeledData, task.annotations)
            case "PATCH", "tasks", _, "annotations" if query["action"] == "create":
                for kind, added in checked(models.PatchedLabeledDataRequest, json.loads(request.body)).items():
                    defaults = {"group": 0} | (_SHAPE if kind == "shapes" else {})
                    task.annotations[kind] += [defaults | one | {"id": next(self._ids)} for one in added]
                return 200, checked(models.LabeledData, task.annotations)
            case "GET", "labels":
                return _page(models.PaginatedLabelList, task.labels, request)
            case "GET", "jobs":
                return _page(models.PaginatedJobReadList, task.jobs, request)
            case "GET", "requests":
                return _page(models.PaginatedRequestList, [_request(task)] if task.status else [], request)
            case "GET", "requests", _:
                self._work(task)
                return 200, checked(models.Request, _request(task))
        return 405, {"detail": "Not mocked."}

    def _create(self, content):
        labels = [
            {
                **label,
                "id": next(self._ids),
                "attributes": [{**one, "id": next(self._ids)} for one in label["attributes"]],
            }
            for label in content["labels"]
        ]
        task = Task(next(self._ids), content["name"], labels)
        self.tasks[task.id] = task
        return 201, checked(models.TaskRead, _read(task))

    def _upload(self, task, request):
        if task.frames:
            return 400, "Adding more data is not supported"
        if "Upload-Start" in request.headers:
            return 202, b""
        if "Upload-Finish" in request.headers:
            checked(models.DataRequest, json.loads(request.body))
            task.status = "queued"
            return 202, checked(models.DataResponse, {"rq_id": _request(task)["id"]})
        if "Upload-Length" in request.headers:
            name = b64decode(request.headers["Upload-Metadata"].split()[1]).decode()
            task.files[name], host = b"", self.upload_host or f"http://{request.headers['Host']}"
            return 201, b"", {"Location": f"{host}{request.path}/upload", "Upload-Filename": "upload"}
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
        files = {PurePath(one.get_filename()).name: one.get_payload(decode=True) for one in parts if one.get_filename()}
        if files.keys() & task.files.keys():
            return 500, {"detail": "duplicate key value violates unique constraint"}
        task.files |= files
        return 200, b""

    def _work(self, task):
        """One step for each look, so that a client has to wait."""
        task.status = {"queued": "started", "started": self.outcome}.get(task.status, task.status)
        if task.status != "finished" or task.frames:
            return
        for name in sorted(task.files, reverse=True):
            width, height = Image.open(io.BytesIO(task.files[name])).size
            task.frames.append({"name": name, "width": width, "height": height, "related_files": 0})
        for start in range(0, len(task.frames), 2):
            span = {"start_frame": start, "stop_frame": min(start + 1, len(task.frames) - 1)}
            state = {"type": "annotation", "stage": "annotation", "state": "new"}
            task.jobs.append({"id": next(self._ids), **span, **state, "issues": {}, "labels": {}})


def _read(task):
    size = {"size": len(task.frames)} if task.files else {}
    return {"id": task.id, "name": task.name, "jobs": {"completed": 0, "validation": 0}, "labels": {}, **size}


def _request(task):
    return {
        "id": f"action=create&target=task&target_id={task.id}",
        "status": task.status,
        "message": "Traceback:\nOSError: no space left" if task.status == "failed" else "",
        "operation": {"type": "create:task", "target": "task", "task_id": task.id},
        "created_date": _DATE,
    }


def _page(model, results, request):
    end = 2 * int(request.query.get("page", 1))
    following = f"http://{request.headers['Host']}{request.path}?page={end // 2 + 1}" if end < len(results) else None
    return 200, checked(model, {"count": len(results), "next": following, "results": results[end - 2 : end]})
