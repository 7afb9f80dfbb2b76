"""The application: all routes and pages, behind the guard."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial

from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import Response
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import HTTPConnection

from newsmill.errors import NewsmillError
from newsmill.serving.articles.searcher import Searcher
from newsmill.serving.following import Follower
from newsmill.serving.http import openapi, refusals
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.exchange import json_answer
from newsmill.serving.http.guard import Guard, require
from newsmill.serving.http.metrics import Metrics
from newsmill.serving.http.operations import OPERATIONS
from newsmill.serving.http.routes import (
    annotating,
    decisions,
    events,
    lists,
    push,
    readers,
    search,
    stories,
    watching,
)
from newsmill.serving.http.tokens import Token
from newsmill.serving.kafka.consumers import Consumers
from newsmill.serving.pages import (
    article_page,
    decisions_page,
    newsroom,
    performance,
    preview,
    story_page,
)
from newsmill.serving.push.broadcaster import Broadcaster
from newsmill.serving.service import Service, log
from newsmill.serving.settings import ServeSettings
from newsmill.serving.workers.member import Member


class _AnyText(PathConvertor):
    """An id may have slashes, and line breaks too."""

    regex = "(?s:.*)"


register_url_convertor("id", _AnyText())


def create_app(service: Service, settings: ServeSettings, tokens: Sequence[Token] = ()) -> FastAPI:
    follower, searcher = Follower(service), Searcher(service)
    broadcaster = Broadcaster(service, searcher, settings.push_clients)
    metrics = Metrics(service, follower, broadcaster)
    peers, health = service.loader.peers, partial(watching.own_health, service, follower)
    member = Member(peers, service, follower, health, metrics.registry) if peers else None
    broadcaster.follow_decisions = member.follow_decisions if member else None

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        local = [member.workers, member.uploads] if member else []
        following = asyncio.create_task(follower.run(searcher.index_posted, local=local))
        consumers = service.relay and Consumers(service, service.relay, metrics.events)
        with metrics.watching():
            yield
        if member:
            member.stopping()
        if consumers:
            await asyncio.to_thread(consumers.close)
        following.cancel()
        searcher.close()
        try:
            service.contests.flush()
        except (NewsmillError, OSError) as error:
            log.warning("The contest's last lists and clicks are lost: %s", error)
        try:
            service.writer.ship()
        except (NewsmillError, OSError) as error:
            log.warning("The spool stays for the next start: %s", error)
        service.writer.close()

    app = FastAPI(lifespan=lifespan, openapi_url=None, dependencies=[Depends(_check_request)])
    app.state.service, app.state.member = service, member
    app.add_middleware(Guard, tokens=tokens, metrics=metrics)
    refusals.add(app)
    lists.add(app.router, service)
    search.add(app.router, service, searcher)
    stories.add(app.router, service, searcher)
    push.add(app.router, service, broadcaster)
    annotating.add(app.router, service)
    events.add(app.router, service, follower, metrics)
    readers.add(app.router, service, follower, metrics, member)
    decisions.add(app.router, service, follower)
    watching.add(app.router, service, follower, metrics, member)
    preview.add(app.router, service, searcher)
    article_page.add(app.router, service, follower)
    decisions_page.add(app.router, service, follower)
    newsroom.add(app.router, service, searcher)
    story_page.add(app.router, service, searcher)
    performance.add(app.router, service)
    _add_description(app.router)
    return app


def _add_description(routes: APIRouter) -> None:
    # FastAPI's own document would be empty, since the routes parse their requests themselves.
    document = cache(openapi.document)

    # Not async, so that it is built in a thread, and only when someone asks.
    @routes.get("/openapi.json", name="openapi")
    def description() -> Response:
        return json_answer(document())


async def _check_request(request: HTTPConnection) -> None:
    operation = OPERATIONS[request.scope["route"].name]
    if operation.scope:
        require(request, operation.scope)
    # A misspelt `exclude` must not pass for a list with nothing to leave out.
    known = operation.query
    for name in request.query_params:
        if name not in known:
            cause = f"this route has no such parameter: it takes {', '.join(known) or 'none'}"
            raise Refusal(name[:200], cause)
    if operation.scope and (member := request.app.state.member):
        await member.follow_decisions()
