"""Who may call, and the timing of each call."""

import base64
import hmac
import ipaddress
import time
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from newsmill.serving.http.metrics import Metrics

TOKEN_VARIABLE = "NEWSMILL_API_TOKEN"
# A load balancer has no token.
OPEN_PATH = "/health"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token and token.encode(), metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "name", "other")
            self._metrics.answered(route, status, time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> Response | None:
        if scope["path"] == OPEN_PATH:
            return None
        headers = dict(scope["headers"])
        if self._token:
            if hmac.compare_digest(_secret(headers.get(b"authorization", b"")), self._token):
                return None
            detail = "Authorization: send the API token as Bearer TOKEN, or as any user's password."
            challenge = {"WWW-Authenticate": 'Basic realm="newsmill"'}
            return JSONResponse({"field": "Authorization", "detail": detail}, 401, challenge)
        # Else a web page could reach this server through a name that it points at this machine.
        with suppress(ValueError):
            if is_loopback(
                urlsplit(f"//{headers.get(b'host', b'localhost').decode()}").hostname or ""
            ):
                return None
        detail = f"Host: call this server as localhost, or start it with {TOKEN_VARIABLE} set."
        return JSONResponse({"field": "Host", "detail": detail}, 403)


def _secret(header: bytes) -> bytes:
    scheme, _, given = header.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip() if scheme.lower() == b"bearer" else b""
