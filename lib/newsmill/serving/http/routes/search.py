"""Finding articles."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.models.analysis.search import MAX_QUERY
from newsmill.serving.http import answers, queries
from newsmill.serving.http.bodies import MAX_ID, Refusal
from newsmill.serving.http.exchange import json_answer, length_of
from newsmill.serving.http.operation import K, Operation, Schema, text
from newsmill.serving.searcher import MAX_SECONDS, Searcher
from newsmill.serving.service import Service


def _label(description: str) -> Schema:
    return text(f"{description}. Letter case is ignored.", maxLength=MAX_ID)


SEARCH = {
    "q": text('Words that must all occur, and "phrases" in double quotes.', maxLength=MAX_QUERY),
    "entity": _label("Only articles linked to this Wikipedia title. Redirects are not followed"),
    "topic": _label(
        "Only those with exactly this predicted topic, category, subject or media topic, by code "
        "or name (`sports` also finds `dpacat:sports`)"
    ),
    "story": _label("Only those with this `story_id`"),
    "author": _label("Only those by this creator"),
    "provider": _label("Only those from this provider"),
    "since": text("Only those published from then on. Undated ones are left out."),
    "until": text("Only those published before then. Undated ones are left out."),
}
INDEX_ERRORS = {
    404: "The release has no search index, since it has no articles or is older than search. "
    "`newsmill refresh` adds one.",
    422: f"The query took over {MAX_SECONDS} seconds.",
    503: "The search index can't be read.",
}
OPERATIONS = {
    "search": Operation(
        "GET",
        "/search",
        "Find public articles",
        "Give `q`, a filter, or both. With neither, the answer is 422.",
        answers.SearchResults,
        scope="lists",
        query={"k": K, **SEARCH},
        errors=INDEX_ERRORS,
    ),
}


def add(routes: APIRouter, service: Service, searcher: Searcher) -> None:
    @routes.get("/search")
    async def search(request: Request) -> Response:
        query, length = queries.read(request.query_params, service.server_state), length_of(request)
        if not query:
            raise Refusal("q", "give some words, or a filter")
        hits = await searcher.search(query, length, service.moment())
        hidden = {"subjects", "canonical_id"}
        items = [card.model_dump(exclude=hidden) | {"score": score} for card, score in hits]
        return json_answer({"items": items})
