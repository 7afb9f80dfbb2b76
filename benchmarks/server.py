"""`newsmill serve` with one more route, `/empty`, which does nothing and is matched first."""

import gc
import sys

from fastapi import Request, Response

from newsmill.cli import serving
from newsmill.cli.arguments import parse
from newsmill.serving.http.operation import JSON, Operation
from newsmill.serving.http.operations import OPERATIONS


async def empty(request: Request) -> Response:
    return Response(b"{}", media_type="application/json")


if __name__ == "__main__":
    gc.freeze()
    app, listener = serving.prepared(parse(["serve", *sys.argv[1:]]))
    OPERATIONS["empty"] = Operation("GET", "/empty", "Nothing", "", JSON, scope=None)
    app.get("/empty")(empty)
    app.router.routes.insert(0, app.router.routes.pop())
    serving.run(app, listener)
