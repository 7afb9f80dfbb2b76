"""A reader's list, and an article's related ones."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.serving.clock import hours
from newsmill.serving.http import answers, bodies
from newsmill.serving.http.bodies import MAX_EXCLUDED, Refusal
from newsmill.serving.http.exchange import json_answer, length_of
from newsmill.serving.http.operation import AT, K, Operation, text, texts
from newsmill.serving.lists import HORIZONS
from newsmill.serving.service import Service

OPERATIONS = {
    "recommendations": Operation(
        "GET",
        "/users/{user_id}/recommendations",
        "A reader's list",
        "It leaves out what the reader has read. An unknown reader gets what is trending.",
        answers.RankedList,
        scope="lists",
        query={
            "k": K,
            "at": AT,
            "category": text("Only articles of this category, in any letter case."),
            "horizon": text(
                "`click` ranks for the reader's next click. `hours` ranks for a list that will "
                "stand for some hours, such as a newsletter's, as the stored lists are ranked.",
                enum=list(HORIZONS),
                default="click",
            ),
            "exclude": texts(
                "Ids to leave out. Repeat the parameter, or separate them by commas.",
                maxItems=MAX_EXCLUDED,
            ),
        },
    ),
    "related": Operation(
        "GET",
        "/articles/{article_id}/related",
        "An article's related articles",
        "The closest articles, scored by cosine, take turns with those that were read next, "
        "scored by their share.",
        answers.RankedList,
        scope="lists",
        query={"k": K, "at": AT},
        errors={404: "No public article has this id."},
    ),
}


def add(routes: APIRouter, service: Service) -> None:
    def at(request: Request) -> float | None:
        given = request.query_params.get("at")
        return hours(bodies.moment(given, service.server_state)) if given else None

    @routes.get("/users/{user_id:id}/recommendations")
    async def recommendations(request: Request) -> Response:
        given = request.query_params.getlist("exclude")
        # An id may have a comma of its own.
        exclude = [name.strip() for ids in given for name in {ids, *ids.split(",")}]
        if sum(ids.count(",") + 1 for ids in given) > MAX_EXCLUDED:
            raise Refusal("exclude", f"give at most {MAX_EXCLUDED} ids")
        user = request.path_params["user_id"].strip()
        category = request.query_params.get("category") or None
        if (purpose := HORIZONS.get(request.query_params.get("horizon", "click"))) is None:
            raise Refusal("horizon", f"give {' or '.join(HORIZONS)}")
        await service.catch_up()
        asked = length_of(request), at(request), category, exclude, purpose
        return json_answer(service.recommend(user, *asked))

    @routes.get("/articles/{article_id:id}/related")
    async def related(request: Request) -> Response:
        article = request.path_params["article_id"].strip()
        await service.catch_up()
        found = service.related(article, length_of(request), at(request))
        if found is None:
            raise Refusal("article_id", "no public article has this id", 404)
        return json_answer(found)
