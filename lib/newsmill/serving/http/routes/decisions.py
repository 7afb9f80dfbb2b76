"""Editors' decisions: pins, boosts and takedowns, their history, and undoing them."""

from collections.abc import Callable
from typing import TypeVar

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, ValidationError

from newsmill.errors import NewsmillError
from newsmill.inputs.settings import InputSettings
from newsmill.releases.editing import Conflict, Editing, NotFound, Outcome, Refused
from newsmill.serving.editing import decide, editing_of
from newsmill.serving.following import Follower
from newsmill.serving.http import bodies
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.decision_bodies import (
    BoostBody,
    Decided,
    Decisions,
    HistoryQuery,
    PinBody,
    Removal,
    Signed,
    Withdrawal,
)
from newsmill.serving.http.exchange import body_of, json_answer
from newsmill.serving.http.guard import who
from newsmill.serving.http.operation import Operation, Schema, text
from newsmill.serving.service import Service

Given = TypeVar("Given", bound=BaseModel)
STATUSES: dict[type[Refused], int] = {NotFound: 404, Conflict: 409}
UNWRITTEN = {503: "The warehouse can't be read or written. Send the request again later."}
NO_ARTICLE = "No article has this id or URL."


def _in_query(model: type[BaseModel]) -> dict[str, Schema]:
    """Some clients and proxies drop the body of a DELETE."""
    return {name: text(f"As `{name}` in the body.") for name in model.model_fields}


OPERATIONS = {
    "pin": Operation(
        "PUT",
        "/pins/{article_id}",
        "Pin an article",
        "It replaces the article's earlier pin in that placement. A pin never overrides a "
        "takedown, an embargo, a rule, a filter or what the reader has read.",
        Decided,
        scope="editing",
        body=PinBody,
        errors={
            404: NO_ARTICLE,
            409: "Another article has the position, or this one can't be public before the end.",
            **UNWRITTEN,
        },
    ),
    "unpin": Operation(
        "DELETE",
        "/pins/{article_id}",
        "Remove a pin",
        "Give the `placement` that the pin was given.",
        Decided,
        scope="editing",
        query=_in_query(Removal),
        body=Removal,
        errors={404: "There is no such pin.", **UNWRITTEN},
    ),
    "boost": Operation(
        "PUT",
        "/boosts/{label}",
        "Raise or lower the articles that have a label",
        "It replaces the label's earlier boost in that placement.",
        Decided,
        scope="editing",
        body=BoostBody,
        errors=UNWRITTEN,
    ),
    "unboost": Operation(
        "DELETE",
        "/boosts/{label}",
        "Remove a boost",
        "Give the `placement` that the boost was given.",
        Decided,
        scope="editing",
        query=_in_query(Removal),
        body=Removal,
        errors={404: "There is no such boost.", **UNWRITTEN},
    ),
    "withdraw": Operation(
        "PUT",
        "/takedowns/{article_id}",
        "Withdraw an article",
        "Only an editor brings it back. No later version of it does.",
        Decided,
        scope="editing",
        body=Withdrawal,
        errors={404: NO_ARTICLE, **UNWRITTEN},
    ),
    "restore": Operation(
        "DELETE",
        "/takedowns/{article_id}",
        "Restore an article",
        "It lifts a withdrawal or a withheld status, but no embargo or expiry.",
        Decided,
        scope="editing",
        query=_in_query(Signed),
        body=Signed,
        errors={404: NO_ARTICLE, 409: "The article is cancelled.", **UNWRITTEN},
    ),
    "decisions": Operation(
        "GET",
        "/decisions",
        "The decisions in force",
        "These are the pins, boosts and editors' takedowns that hold now, newest first.",
        Decisions,
        scope="editing",
    ),
    "decision_history": Operation(
        "GET",
        "/decisions/history",
        "All decisions",
        "They come newest first, and include those that were removed or undone.",
        Decisions,
        scope="editing",
        query=HistoryQuery.model_json_schema()["properties"],
    ),
    "undo": Operation(
        "POST",
        "/decisions/{number}/undo",
        "Undo a decision",
        "A new decision brings back what held before it.",
        Decided,
        scope="editing",
        body=Signed,
        errors={
            404: "There is no such decision.",
            409: "It is a cancellation, or has been undone or replaced.",
            **UNWRITTEN,
        },
    ),
}


def add(routes: APIRouter, service: Service, follower: Follower) -> None:
    async def answer(
        request: Request, given: Signed, method: Callable[..., Outcome], *subject: object
    ) -> Response:
        """A body's fields are named after the arguments of `Editing`'s method."""
        fields = dict(given) | {"who": who(request, given.who)}
        try:
            done = await decide(service, follower, lambda own: method(own, *subject, **fields))
        except Refused as error:
            fault = {"field": error.field, "detail": str(error)}
            return JSONResponse(fault, STATUSES.get(type(error), 422))
        except (NewsmillError, OSError) as error:
            detail = f"The decision may not hold. Send it again later. The cause: {error}"
            return JSONResponse({"detail": detail}, 503)
        message = done.message(service.server_state.published.settings[InputSettings].zone)
        return json_answer(Decided(message=message, notes=done.notes, decision=done.decision))

    @routes.put("/pins/{article_id:id}")
    async def pin(request: Request, article_id: str) -> Response:
        return await answer(request, await _given(request, PinBody), Editing.pin, article_id)

    @routes.delete("/pins/{article_id:id}")
    async def unpin(request: Request, article_id: str) -> Response:
        return await answer(request, await _given(request, Removal), Editing.unpin, article_id)

    @routes.put("/boosts/{label:id}")
    async def boost(request: Request, label: str) -> Response:
        return await answer(request, await _given(request, BoostBody), Editing.boost, label)

    @routes.delete("/boosts/{label:id}")
    async def unboost(request: Request, label: str) -> Response:
        return await answer(request, await _given(request, Removal), Editing.unboost, label)

    @routes.put("/takedowns/{article_id:id}")
    async def withdraw(request: Request, article_id: str) -> Response:
        given = await _given(request, Withdrawal)
        return await answer(request, given, Editing.withdraw, article_id)

    @routes.delete("/takedowns/{article_id:id}")
    async def restore(request: Request, article_id: str) -> Response:
        return await answer(request, await _given(request, Signed), Editing.restore, article_id)

    @routes.post("/decisions/{number}/undo")
    async def undo(request: Request, number: str) -> Response:
        if not (number.isascii() and number.isdigit() and len(number) < 10):
            raise Refusal("number", "give a decision's number, as GET /decisions shows it")
        return await answer(request, await _given(request, Signed), Editing.undo, int(number))

    @routes.get("/decisions")
    async def decisions() -> Response:
        return json_answer(Decisions(decisions=editing_of(service).in_force()))

    @routes.get("/decisions/history")
    async def decision_history(request: Request) -> Response:
        given = await _given(request, HistoryQuery)
        found = editing_of(service).history(
            given.article or None, given.limit, given.before or None
        )
        return json_answer(Decisions(decisions=found))


async def _given(request: Request, model: type[Given]) -> Given:
    """Read the query and the body, which may be left out if it needs no field."""
    headers, query = request.headers, {k: v for k, v in request.query_params.items() if v}
    has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
    body = bodies.parsed(await body_of(request)) if has_body else {}
    try:
        return model.model_validate(query | body if isinstance(body, dict) else body)
    except ValidationError as error:
        fault = bodies.refusal(error.errors()[0], model)
        raise Refusal(fault.field or "body", fault.cause) from None
