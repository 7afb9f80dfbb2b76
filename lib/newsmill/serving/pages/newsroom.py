"""The newsroom page: top stories and what is hot or, given a query, the articles that match it."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.models.analysis.cards import Card, key
from newsmill.models.analysis.search import Query
from newsmill.serving.archive import Archive
from newsmill.serving.http import queries
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.operation import HTML, Operation, text
from newsmill.serving.http.routes.search import INDEX_ERRORS, SEARCH
from newsmill.serving.pages.overview import MAX_MEMBERS, heaviest, hourly_reads, overview
from newsmill.serving.pages.rendering import page, tone
from newsmill.serving.searcher import Searcher
from newsmill.serving.service import Service

PATH = "newsroom"
FIELDS = ("q", *queries.LABELS, "since", "until")
PAGE_LENGTH, FACETS = 20, 10

OPERATIONS = {
    "newsroom": Operation(
        "GET",
        "/newsroom",
        "The newsroom page",
        "It shows the top stories and what is hot or, given a query or a filter, the matches.",
        HTML,
        scope="editing",
        query={**SEARCH, "page": text("The number of a page of matches, from 1.")},
        errors=INDEX_ERRORS,
    ),
}


def add(routes: APIRouter, service: Service, searcher: Searcher) -> None:
    @routes.get(f"/{PATH}")
    async def newsroom(request: Request) -> Response:
        given = {name: request.query_params.get(name, "").strip() for name in FIELDS}
        await service.catch_up()
        moment = service.moment(service.server_state.clock.present())
        shared = {"given": given, "address": _address}

        def show(name: str, status: int = 200, **facts: Any) -> Response:
            return page(name, request, status, most=MAX_MEMBERS, **shared, **facts)

        try:
            if query := queries.read(given, service.server_state):
                hits = await searcher.search(query, MAX_MEMBERS, moment)
                cards, number = [card for card, _ in hits], request.query_params.get("page", "")
                return show("results.html", fault=None, **_results(query, cards, number))
        except Refusal as refusal:
            return show("results.html", refusal.status, fault=refusal, **_results(Query(), [], ""))

        reads = hourly_reads(service.server_state, moment)
        bare, fault = Archive(service.server_state.article_index, moment.public), None
        try:
            found = await searcher.ask(partial(overview, reads), moment)
        except Refusal as refusal:
            found, fault = overview(reads, bare), refusal
        return show("overview.html", fault=fault, stories=found.stories, hot=found.hot)


def _results(query: Query, cards: list[Card], page_number: str) -> dict[str, Any]:
    pages = [cards[start : start + PAGE_LENGTH] for start in range(0, len(cards), PAGE_LENGTH)]
    number = next((n for n in range(len(pages)) if str(n + 1) == page_number), 0)
    counted = [(card, 1.0) for card in cards]
    facets = {
        kind: [
            (name, int(count))
            for name, count in heaviest(kind, counted, FACETS)
            if key(name) != key(query.labels.get(kind, ""))
        ]
        for kind in ("entity", "topic")
    }
    return {
        "subject": _subject(query, cards),
        "found": len(cards),
        "cards": pages[number] if pages else [],
        "page": number + 1,
        "pages": len(pages),
        "first": number * PAGE_LENGTH,
        "facets": facets,
        "tones": Counter(tone(card.polarity) for card in cards if card.polarity is not None),
    }


def _subject(query: Query, cards: list[Card]) -> tuple[str, str] | None:
    """Return the filter's kind and name if the query is just one filter, for the page's title."""
    if len(query.labels) != 1 or query.text:
        return None
    [(kind, name)] = query.labels.items()
    titles = (title for card in cards[:1] for title in card.entities if key(title) == key(name))
    return kind, next(titles, name) if kind == "entity" else name


def _address(*given: Mapping[str, object]) -> str:
    """Build the page's URL from merged parameters. A path couldn't hold a title such as `..`."""
    merged = {name: value for some in given for name, value in some.items()}
    return f"{PATH}?{urlencode({name: value for name, value in merged.items() if value})}"
