"""Reading a request and writing an answer, as all routes do."""

from contextlib import suppress

from fastapi import Request
from fastapi.responses import Response
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from newsmill.serving.http.bodies import DEFAULT_K, MAX_BODY_BYTES, MAX_K, Refusal


async def body_of(request: Request, media_type: str = "application/json") -> bytes:
    # A web page can send another type to any address without asking first.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != media_type:
        raise Refusal("Content-Type", f"send {media_type}", 415)
    body = bytearray()
    with suppress(ClientDisconnect):
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise Refusal(
                    "body", f"it is over {MAX_BODY_BYTES >> 20} MB: send it in parts", 413
                )
        return bytes(body)
    raise Refusal("body", "it was cut off", 400)


def length_of(request: Request) -> int:
    given = request.query_params.get("k") or str(DEFAULT_K)
    if not (given.isascii() and given.isdigit() and len(given) < 9 and 1 <= int(given) <= MAX_K):
        raise Refusal("k", f"give a whole number from 1 to {MAX_K}")
    return int(given)


def json_answer(content: object) -> Response:
    return Response(to_json(content), media_type="application/json")
