"""A reader's list, and an article's related ones."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.serving.http import answers, list_parameters
from newsmill.serving.http.bodies import MAX_EXCLUDED, Refusal
from newsmill.serving.http.exchange import json_answer
from newsmill.serving.http.list_parameters import MAX_LABELS
from newsmill.serving.http.operation import AT, K, Operation, text, texts
from newsmill.serving.list_queries import HORIZONS, BadQuery
from newsmill.serving.service import Service

FILTERS = {
    "require": texts(
        "Labels that an article needs, as `field:value`. Repeat the parameter. Those of one field "
        "are alternatives.",
        maxItems=MAX_LABELS,
    ),
    "without": texts("Labels that leave an article out, in the same form.", maxItems=MAX_LABELS),
    "max_age_hours": {
        "type": "number",
        "description": "Leaves out older articles.",
        "exclusiveMinimum": 0,
    },
    "exclude": texts(
        "Ids to leave out. Repeat the parameter, or separate them by commas.",
        maxItems=MAX_EXCLUDED,
    ),
}
OPERATIONS = {
    "recommendations": Operation(
        "GET",
        "/users/{user_id}/recommendations",
        "A reader's list",
        "It leaves out what the reader has read. An unknown reader gets what is trending. The "
        "request's filters narrow those of its placement, and never widen them.",
        answers.RankedList,
        scope="lists",
        query={
            "k": K | {"description": "How many articles to give. It overrides a placement's."},
            "at": AT,
            "placement": text("The name of one of the release's `[placements]`."),
            "article": text(
                "The article that the list stands under. It counts as the reader's latest read "
                "for this list, and fills the placement's `{article.FIELD}`."
            ),
            **FILTERS,
            "category": text("Short for `require=category:NAME`."),
            "horizon": text(
                "`click` ranks for the reader's next click. `hours` ranks for a list that will "
                "stand for some hours, such as a newsletter's, as the stored lists are ranked.",
                enum=list(HORIZONS),
                default="click",
            ),
        },
    ),
    "related": Operation(
        "GET",
        "/articles/{article_id}/related",
        "An article's related articles",
        "The closest articles, scored by cosine, take turns with those that were read next, "
        "scored by their share. Pins and boosts don't apply.",
        answers.RankedList,
        scope="lists",
        query={
            "k": K,
            "at": AT,
            "user_id": text("A reader, whose reads are left out."),
            **FILTERS,
        },
        errors={404: "No public article has this id."},
    ),
}


def add(routes: APIRouter, service: Service) -> None:
    @routes.get("/users/{user_id:id}/recommendations")
    async def recommendations(request: Request) -> Response:
        await service.catch_up()
        query = list_parameters.read(request, service.server_state)
        try:
            return json_answer(service.recommend(request.path_params["user_id"].strip(), query))
        except BadQuery as fault:
            raise Refusal(fault.parameter, fault.cause) from None

    @routes.get("/articles/{article_id:id}/related")
    async def related(request: Request) -> Response:
        await service.catch_up()
        query = list_parameters.read(request, service.server_state)
        user = request.query_params.get("user_id", "").strip()
        found = service.related(request.path_params["article_id"].strip(), user, query)
        if found is None:
            raise Refusal("article_id", "no public article has this id", 404)
        return json_answer(found)
