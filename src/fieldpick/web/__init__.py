"""The labelling page and its HTTP API: a front end to `Desk`."""

import errno
import ipaddress
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from fieldpick.desk import Desk
from fieldpick.errors import FieldpickError, InputError, StaleError
from fieldpick.web import routes
from fieldpick.web.guard import Guard

__all__ = ["application", "serve"]
_PORT = 8765
_SHORTEST_TOKEN = 16


def application(desk: Desk, token: str | None = None) -> FastAPI:
    """Without a `token`, it answers only requests that are addressed to loopback."""
    app = FastAPI(title="fieldpick", docs_url=None, redoc_url=None, openapi_url="/api/openapi.json")
    app.state.desk, app.state.downloads = desk, {}
    app.include_router(routes.api)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    app.add_exception_handler(FieldpickError, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    app.add_middleware(Guard, token=token)
    return app


def serve(
    desk: Desk, host: str = "127.0.0.1", port: int | None = None, ready: Callable[[str], object] = lambda url: None
) -> None:
    """Serve until Ctrl-C. `ready` gets the page's address, which off loopback holds a token."""
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        bound, token = ipaddress.ip_address(address), os.environ.get("FIELDPICK_TOKEN")
        if token and len(token) < _SHORTEST_TOKEN:
            raise InputError(f"FIELDPICK_TOKEN is easy to guess. Give it {_SHORTEST_TOKEN} characters or more.")
        token = token or (None if bound.is_loopback else secrets.token_urlsafe(18))
        name = socket.gethostname() if bound.is_unspecified else f"[{address}]" if bound.version == 6 else address
        config = uvicorn.Config(
            application(desk, token), log_config=None, access_log=False, timeout_graceful_shutdown=3, ws="none"
        )
        desk.start()
        ready(f"http://{name}:{port}/" + (f"?token={quote(token, safe='')}" if token else ""))
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(host: str, port: int | None) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, _PORT if port is None else port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return _listening(host, 0)
        raise InputError(f"Cannot listen on {host}, port {port or _PORT} ({error}). Name another.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    return listener


def _refusal(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)
    return JSONResponse({"error": str(error)}, 409 if isinstance(error, StaleError) else 400)
