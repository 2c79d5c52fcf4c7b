"""Who may use the server: the page itself, on loopback or with the token."""

import re
from hashlib import sha256
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 32_000_000
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        answer = self._instead(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, marked)

    def _instead(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "")
        # Another site can point a name of its own at this machine, but that name then stands in Host.
        if not self._token and not _LOOPBACK.fullmatch(host):
            return _refusal(403, "This server answers only at a loopback address, such as 127.0.0.1.")
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.scope["path"] != "/"
        if foreign or headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "Requests from other sites are refused.")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_BODY:
            return _refusal(413, f"A request needs a Content-Length, of at most {LARGEST_BODY // 10**6} MB.")
        return self._without_token(request, self._token) if self._token else None

    def _without_token(self, request: Request, token: str) -> Response | None:
        def right(given: str | None, wanted: str = token) -> bool:
            return compare_digest((given or "").encode(), wanted.encode())

        proof, cookie = sha256(token.encode()).hexdigest(), f"fieldpick-{(request.scope['server'] or (0, 0))[1]}"
        if request.scope["path"] == "/" and right(request.query_params.get("token")):
            response = RedirectResponse("./", 303)  # so that the token leaves the address bar
            response.set_cookie(cookie, proof, httponly=True, samesite="lax")
            return response
        if right(request.cookies.get(cookie), proof) or right(request.headers.get("authorization"), f"Bearer {token}"):
            return None
        return _refusal(401, "This server needs its token. Open the whole address that `fieldpick label` printed.")


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status)
