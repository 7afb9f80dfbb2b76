"""The front page, where an editor tries any reader, and the preview, which adds the placements.

All that was chosen and tried is kept in the page's address.
"""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.models.analysis.cards import Card
from newsmill.serving.articles.searcher import Searcher
from newsmill.serving.http import queries
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.operation import HTML, Operation, text, texts
from newsmill.serving.list_queries import BadQuery, ListQuery
from newsmill.serving.pages.rendering import page
from newsmill.serving.pages.titles import title
from newsmill.serving.pages.visit import Visit
from newsmill.serving.service import Service
from newsmill.warehouse.lookup import Lookup

MAX_TRIED, HITS, MAX_PINS = 20, 6, 10
QUANTILES = (0.3, 0.5, 0.7, 0.9, 0.98)

TRIAL = {
    "reader": text(
        "The reader's id. The default is a sample reader. Their history and attributes are shown "
        "only with the scope `readers`."
    ),
    "tried": texts("The ids of the articles that were tried, in order."),
}
OPERATIONS = {
    "front_page": Operation(
        "GET",
        "/",
        "The front page",
        "An editor picks a reader, tries clicks, and sees the list change. Nothing is logged.",
        HTML,
        scope="editing",
        query=TRIAL,
    ),
    "preview": Operation(
        "GET",
        "/newsroom/preview",
        "The preview",
        "It is the front page for any placement. It also shows the filters, pins and boosts, and "
        "where the last article that was tried would rank. Nothing is logged.",
        HTML,
        scope="editing",
        query={
            **TRIAL,
            "placement": text("The placement's name."),
            "article": text("The id of the article that the list stands under."),
            "q": text("Words, or an id, by which to find an article to try."),
        },
    ),
}


def add(routes: APIRouter, service: Service, searcher: Searcher) -> None:
    @lru_cache(1)
    def samples(number: int, erased: int) -> list[str]:
        lookup = Lookup(service.warehouse, service.server_state.release)
        return list(dict.fromkeys(lookup.sample_readers(*QUANTILES)))

    async def choices(request: Request) -> tuple[dict[str, Any], list[str]]:
        """Give what the address chooses, and the sample readers."""
        published, given = service.server_state.published, request.query_params
        found = await asyncio.to_thread(samples, published.release.number, published.erased)
        await service.catch_up()
        users = [user for user in found if not service.is_forgotten(user)]
        return {
            "reader": given.get("reader", users[0] if users else "").strip(),
            "placement": given.get("placement", "").strip(),
            "article": given.get("article", "").strip(),
            "tried": [name.strip() for name in given.getlist("tried")[-MAX_TRIED:]],
        }, users

    async def hits(request: Request) -> list[Card]:
        if not (words := request.query_params.get("q", "").strip()):
            return []
        query = queries.read(request.query_params, service.server_state)
        return await searcher.ask(
            lambda archive: (
                archive.cards([words]) or [card for card, _ in archive.find(query).hits(HITS)]
            ),
            service.moment(),
        )

    @routes.get("/")
    async def front_page(request: Request) -> Response:
        chosen, users = await choices(request)
        visit = Visit(service, chosen["reader"], ListQuery(), chosen["tried"])
        return page("front.html", request, **_facts(request, visit, chosen, users))

    @routes.get("/newsroom/preview")
    async def preview(request: Request) -> Response:
        cards, faults = [], {}
        try:
            cards = await hits(request)
        except Refusal as refusal:
            faults["q"] = refusal.cause
        chosen, users = await choices(request)
        try:
            visit = _visit(service, chosen)
        except BadQuery as fault:
            faults["list"], chosen["placement"] = f"placement: {fault.cause}", ""
            visit = _visit(service, chosen)
        named = partial(title, articles=service.server_state.article_index)
        pins, tried = visit.request.steering.pins[:MAX_PINS], chosen["tried"][-1:]
        steering = service.server_state.article_index.standings.steering
        return page(
            "preview.html",
            request,
            **_facts(request, visit, chosen, users),
            faults=faults,
            q=request.query_params.get("q", "").strip(),
            hits=[card for card in cards if named(card.article_id).is_public],
            placements=service.server_state.lists.placements,
            asked=visit.request,
            decided_boosts=steering.for_list(visit.request.placement, datetime.now(UTC)).boosts,
            attributes=service.reader_attributes(chosen["reader"]),
            under=named(chosen["article"]) if chosen["article"] else None,
            pins=[(pin, visit.rank(pin.article_id)) for pin in pins],
            verdicts=[visit.rank(name, before_its_click=True) for name in tried],
        )


def _visit(service: Service, chosen: dict[str, Any]) -> Visit:
    """Where a placement needs an article and none is chosen, choose the most read."""
    server_state = service.server_state
    placement = server_state.lists.placements.get(chosen["placement"])
    if placement and placement.references("article") and not chosen["article"]:
        for number in server_state.lists.chooser.choose(service.moment()).numbers[:1]:
            chosen["article"] = server_state.state.ids.ids[number]
    query = ListQuery(placement=chosen["placement"] or None, article=chosen["article"] or None)
    return Visit(service, chosen["reader"], query, chosen["tried"])


def _facts(
    request: Request, visit: Visit, chosen: dict[str, Any], users: list[str]
) -> dict[str, Any]:
    def address(**changes: object) -> str:
        merged = chosen | {"tried": visit.tried} | changes
        # An empty reader is a new one, and not the default.
        kept = {name: value for name, value in merged.items() if value or name == "reader"}
        return f"?{urlencode(kept, doseq=True)}"

    service, user = request.app.state.service, chosen["reader"]
    return visit.facts() | {
        "shows_reader": "readers" in request.state.scopes or not user,
        # Reasons name a reader's reads.
        "shows_reasons": bool({"readers", "lists"} & request.state.scopes) or not user,
        "chosen": chosen,
        "user": user,
        "is_unknown": bool(user) and not service.knows_reader(user),
        "samples": [_sample(service, user) for user in users],
        "address": address,
    }


def _sample(service: Service, user: str) -> dict[str, Any]:
    read, articles = service.reader(user).reads.article, service.server_state.article_index
    sections = Counter(name for n in read[-100:].tolist() for name in articles[n].categories)
    section = sections.most_common(1)[0][0] if sections else None
    return {"user": user, "reads": len(read), "section": section}
