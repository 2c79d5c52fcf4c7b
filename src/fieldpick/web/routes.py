"""The HTTP API. Each route is one call of the desk."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel, Field

from fieldpick.desk import Desk, Download, Overview, Prompt, Sheet, Tiles
from fieldpick.errors import InputError
from fieldpick.formats.registry import FORMATS
from fieldpick.images.drawing import class_hex
from fieldpick.labels.editing import Change, Editor
from fieldpick.web.objects import Body, Edges, Object, Point, received, sent

api = APIRouter(prefix="/api")


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


Desked = Annotated[Desk, Depends(_desk)]
Id = Annotated[int, Path(ge=1, lt=2**63)]
Row = Annotated[int, Field(ge=0)]
Line = Annotated[list[Point], Field(min_length=1, max_length=20_000)]
Kind = Literal["predictions", "labels", "report", "traits"]


class Who(Body):
    labeller: str = Field("me", min_length=1, max_length=100)


class Next(Who):
    or_random: bool = False


class Setup(Body):
    classes: list[Annotated[str, Field(max_length=200)]]
    task: Literal["instance", "semantic", "boxes"] | None = None


class Objects(Body):
    objects: list[Object]


class Draft(Who, Objects):
    revision: str


class Skip(Body):
    revision: str
    seconds: float = Field(0, ge=0, le=86_400)


class Accept(Skip, Objects):
    pass


class View(Body):
    view: Edges | None = None


class Click(Objects, View):
    inside: list[Point] = Field([], max_length=100)
    outside: list[Point] = Field([], max_length=100)
    box: Edges | None = None
    row: Row | None = None
    label: str | None = None
    otherwise: str | None = None
    choice: int = 0


class Placing(Objects):
    object: Object
    row: Row | None = None


class Stroke(Objects):
    row: Row | None = None
    path: Line


class Erasing(Stroke):
    radius: float = Field(gt=0, le=5_000)


class Painting(Erasing):
    label: str


class Merging(Objects):
    row: Row
    other: Row


class Asked(BaseModel, frozen=True):
    """The form of a download. All but `format` are for the traits."""

    format: str = "coco"
    labels: bool = False
    part: str | None = None
    whole: str | None = None
    rest: str | None = None
    scale: str | None = None


class Review(Body):
    keys: list[str] = Field(max_length=5_000)
    label: str | None = None
    delete: bool = False


@api.get("/activity")
def activity(
    desk: Desked, labeller: Annotated[str | None, Query(max_length=100)] = None, open: int | None = None
) -> dict[str, Any]:
    now = desk.activity(labeller, open)
    return {**asdict(now), "colours": list(map(class_hex, range(len(now.classes)))), "formats": list(FORMATS)}


@api.post("/setup", status_code=204)
def set_up(desk: Desked, body: Setup) -> None:
    desk.set_up(body.classes, body.task)


@api.post("/next")
def next_image(desk: Desked, body: Next) -> Response:
    sheets = desk.next(body.labeller, or_random=body.or_random)
    return JSONResponse({"sheet": _sheet(sheets[0]) if sheets else None, "upcoming": [one.id for one in sheets[1:]]})


@api.post("/leave", status_code=204)
def leave(desk: Desked, body: Who) -> None:
    desk.leave(body.labeller)


@api.post("/images/{id}/open")
def open_image(desk: Desked, id: Id, body: Who) -> Response:
    return JSONResponse(_sheet(desk.open(id, body.labeller)))


@api.get("/images/{id}/picture")
def picture(
    desk: Desked,
    id: Id,
    window: Annotated[str | None, Query(pattern=r"^\d{1,6}(,\d{1,6}){3}$")] = None,
    side: int = 2048,
) -> Response:
    edges: Any = window and tuple(map(int, window.split(",")))
    kept = {"Cache-Control": "private, max-age=3600"}
    return Response(desk.picture(id, edges, side), media_type="image/jpeg", headers=kept)


@api.put("/images/{id}/draft")
def save_draft(desk: Desked, id: Id, body: Draft) -> dict[str, str]:
    objects = received(body.objects, desk.editor(id, ()).labels)
    return {"revision": desk.save(id, body.revision, objects, body.labeller)}


@api.post("/images/{id}/accept", status_code=204)
def accept(desk: Desked, id: Id, body: Accept) -> None:
    desk.accept(id, body.revision, received(body.objects, desk.editor(id, ()).labels), body.seconds)


@api.post("/images/{id}/skip", status_code=204)
def skip(desk: Desked, id: Id, body: Skip) -> None:
    desk.skip(id, body.revision, body.seconds)


@api.post("/images/{id}/prepare", status_code=204)
def prepare(desk: Desked, id: Id, body: View) -> None:
    desk.prepare(id, body.view)


@api.post("/images/{id}/click")
def click(desk: Desked, id: Id, body: Click) -> Response:
    prompt = Prompt(**body.model_dump(exclude={"objects"}))
    return _change(desk.click(id, _editor(desk, id, body).labels.objects, prompt))


@api.post("/images/{id}/place")
def place(desk: Desked, id: Id, body: Placing) -> Response:
    editor = _editor(desk, id, body)
    return _change(editor.place(received([body.object], editor.labels)[0], body.row))


@api.post("/images/{id}/paint")
def paint(desk: Desked, id: Id, body: Painting) -> Response:
    return _change(_editor(desk, id, body).paint(body.row, body.label, body.path, body.radius))


@api.post("/images/{id}/erase")
def erase(desk: Desked, id: Id, body: Erasing) -> Response:
    return _change(_editor(desk, id, body).erase(body.row, body.path, body.radius))


@api.post("/images/{id}/merge")
def merge(desk: Desked, id: Id, body: Merging) -> Response:
    return _change(_editor(desk, id, body).merge(body.row, body.other))


@api.post("/images/{id}/split")
def split(desk: Desked, id: Id, body: Stroke) -> Response:
    return _change(_editor(desk, id, body).split(body.row, body.path))


@api.get("/objects")
def objects(
    desk: Desked,
    label: str | None = None,
    like: str | None = None,
    unconfirmed: bool = False,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 60,
) -> Response:
    return _tiles(desk.grid(label, like=like, unconfirmed=unconfirmed), offset, limit)


@api.post("/suspects")
def suspects(desk: Desked, again: bool = False, offset: Annotated[int, Query(ge=0)] = 0) -> Response:
    return _tiles(desk.suspects(again=again), offset, 60)


@api.post("/review", status_code=204)
def review(desk: Desked, body: Review) -> None:
    desk.review(body.keys, body.label, delete=body.delete)


@api.get("/overview")
def overview(desk: Desked) -> Overview:
    return desk.overview()


@api.post("/train", status_code=202)
def train(desk: Desked) -> None:
    desk.train()


@api.post("/interrupt", status_code=204)
def interrupt(desk: Desked) -> None:
    desk.interrupt()


@api.post("/downloads/{kind}", status_code=202)
def start_download(request: Request, desk: Desked, kind: Kind, asked: Annotated[Asked, Query()]) -> None:
    measures = asked.model_dump(exclude={"format"})
    future = desk.measure(**measures) if kind == "traits" else desk.download(kind, asked.format)
    request.app.state.downloads[kind, asked] = future


@api.get("/downloads/{kind}")
def download_state(request: Request, kind: Kind, asked: Annotated[Asked, Query()]) -> dict[str, Any]:
    written = _written(request, kind, asked)
    return {"ready": written is not None, "notes": written.notes if written else []}


@api.get("/downloads/{kind}/file")
def download(request: Request, kind: Kind, asked: Annotated[Asked, Query()]) -> FileResponse:
    if (written := _written(request, kind, asked)) is None:
        raise InputError(f"The {kind} download is still being written. Ask again when it is ready.")
    return FileResponse(written.path, filename="traits.zip" if kind == "traits" else written.path.name)


def _written(request: Request, kind: str, asked: Asked) -> Download | None:
    if (future := request.app.state.downloads.get((kind, asked))) is None:
        raise InputError(f"Nobody has asked for the {kind} in this form yet. POST to /api/downloads/{kind} first.")
    return future.result() if future.done() else None


def _editor(desk: Desk, id: int, body: Objects) -> Editor:
    for row in (getattr(body, name, None) for name in ("row", "other")):
        if row is not None and row >= len(body.objects):
            raise InputError(f"There is no object at row {row}: {len(body.objects)} were sent.")
    return desk.editor(id, received(body.objects, desk.editor(id, ()).labels))


def _sheet(sheet: Sheet) -> dict[str, Any]:
    plain = {name: getattr(sheet, name) for name in ("id", "name", "state", "split", "reason", "revision", "draft")}
    best = max(sheet.hints, key=lambda one: one.score or 1, default=None)
    size = {"width": sheet.labels.width, "height": sheet.labels.height}
    return {**plain, **size, "likeliest": best and best.label, "objects": list(map(sent, sheet.labels.objects))}


def _change(change: Change) -> Response:
    return JSONResponse({"removed": change.removed, "added": list(map(sent, change.added))})


def _tiles(found: Tiles, offset: int, limit: int) -> Response:
    tiles = [{**vars(one), "object": sent(one.object)} for one in found.tiles[offset : offset + limit]]
    return JSONResponse({"tiles": tiles, "total": len(found.tiles), "pending": found.pending})
