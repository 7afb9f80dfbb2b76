"""What a site sends: clicks, impressions, aliases and articles."""

import asyncio
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response

from newsmill.inputs.fields.statuses import DOUBT
from newsmill.serving.articles.article import has_text
from newsmill.serving.articles.texts import TextFeatures
from newsmill.serving.following import Follower
from newsmill.serving.http import answers, bodies, dating, reader_ids
from newsmill.serving.http.bodies import (
    MAX_EVENTS,
)
from newsmill.serving.http.exchange import body_of, json_answer
from newsmill.serving.http.metrics import Metrics
from newsmill.serving.http.operation import (
    LOG_ERRORS,
    Operation,
)
from newsmill.serving.server_state import ServerState
from newsmill.serving.service import Service
from newsmill.warehouse.decisions.rules import Statement
from newsmill.warehouse.event_log.log_lines import Event, Kind

OPERATIONS = {
    "clicks": Operation(
        "POST",
        "/clicks",
        "Record clicks",
        "A reader's article counts once, however often it is sent. Unknown readers and articles "
        "are fine.",
        answers.Accepted,
        scope="events",
        body=bodies.Click,
        max_batch=MAX_EVENTS["clicks"],
        errors=LOG_ERRORS,
    ),
    "impressions": Operation(
        "POST",
        "/impressions",
        "Record shown lists",
        "An impression with the same reader, `impression_id` and articles counts once, whatever "
        "its time. One without that id is known by its `at`, or else by its `request_id`, so give "
        "at least one of the three.",
        answers.Accepted,
        scope="events",
        body=bodies.Impression,
        max_batch=MAX_EVENTS["impressions"],
        errors=LOG_ERRORS,
    ),
    "aliases": Operation(
        "POST",
        "/users/{user_id}/aliases",
        "Join an anonymous id to an account",
        "From now on both ids have one history and one list. An alias that is also seen with "
        "another account is a shared computer: its later events, and its list, are its own.",
        answers.Accepted,
        scope="events",
        body=bodies.Alias,
        max_batch=MAX_EVENTS["aliases"],
        errors=LOG_ERRORS,
    ),
    "articles": Operation(
        "POST",
        "/articles",
        "Add, correct or take down articles",
        "An article with text replaces the earlier version whole. One without text changes only "
        "the status or the times that it gives. A cancellation is final.\n\n"
        "The highest `version` holds, then the later `updated_at`, then the one sent last. A "
        "change without an `updated_at` counts as the latest.\n\n"
        "`inputs.statuses` and `inputs.timezone` are those of the release. An `embargoed_until` "
        "with no zone in either place holds until it has passed in every zone.",
        answers.AcceptedArticles,
        scope="editing",
        body=bodies.PostedArticle,
        max_batch=MAX_EVENTS["articles"],
        errors=LOG_ERRORS,
    ),
}


def add(routes: APIRouter, service: Service, follower: Follower, metrics: Metrics) -> None:
    # One thread, so that bodies of articles are logged in the order in which they came.
    thread = ThreadPoolExecutor(1, "articles")

    def analysed(
        body: bytes, server_state: ServerState
    ) -> tuple[list[Event], list[TextFeatures | None]]:
        rows, annotator = (
            bodies.events("articles", body, server_state),
            server_state.article_index.annotator,
        )
        server_state.article_index.standings.prepare(rows)
        return rows, [annotator.features(row) if has_text(row) else None for row in rows]

    async def take(kind: Kind, request: Request) -> Response:
        events = bodies.events(kind, await body_of(request), service.server_state)
        return await answer(kind, events, record(kind, events))

    async def record(kind: Kind, events: list[Event]) -> None:
        await service.record_new_aliases(reader_ids.take_aliases(events))
        await service.record(kind, events)

    async def answer(
        kind: Kind, events: list[Event], recording: Awaitable[None], **notes: object
    ) -> Response:
        try:
            await recording
        except OSError as error:
            detail = f"The log can't be written: {error.strerror}. Send this again later."
            return JSONResponse({"detail": detail}, 503)
        metrics.events.labels(kind).inc(len(events))
        return json_answer({"accepted": len(events), **{k: v for k, v in notes.items() if v}})

    @routes.post("/clicks")
    async def clicks(request: Request) -> Response:
        return await take("clicks", request)

    @routes.post("/impressions")
    async def impressions(request: Request) -> Response:
        return await take("impressions", request)

    @routes.post("/users/{user_id:id}/aliases")
    async def aliases(request: Request) -> Response:
        events = bodies.events("aliases", await body_of(request), service.server_state)
        pairs = reader_ids.aliases_of(request.path_params["user_id"], events)
        return await answer("aliases", events, service.record("aliases", pairs))

    @routes.post("/articles")
    async def articles(request: Request) -> Response:
        body, server_state = await body_of(request), service.server_state
        rows, features = await asyncio.wrap_future(thread.submit(analysed, body, server_state))
        # A version is dated by the one before it, which another process may have taken.
        await service.catch_up()
        doubts = [
            {"article_id": row["article_id"], "reason": row.pop(DOUBT)}
            for row in rows
            if DOUBT in row
        ]
        rows = list(dating.in_turn(rows, service.server_state.article_index))
        unknown = service.server_state.article_index.unknown(rows)
        recording = service.record_articles(rows, features, server_state.release.number)
        response = await answer("articles", rows, recording, withheld=doubts, unknown=unknown)
        if any(row.get("status") or Statement.of(row).uncounted() for row in rows):
            await follower.takedowns.pass_on()
        return response
