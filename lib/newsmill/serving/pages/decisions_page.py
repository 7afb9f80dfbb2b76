"""The page of the decisions in force, and of the latest ones."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.serving.editing import editing_of
from newsmill.serving.following import Follower
from newsmill.serving.http.operation import HTML, Operation, text
from newsmill.serving.pages import forms
from newsmill.serving.pages.forms import Form
from newsmill.serving.service import Service

PATH = "/newsroom/decisions"
HISTORY, TAKEDOWNS = 20, 20
OPERATIONS = {
    "decisions_page": Operation(
        "GET",
        PATH,
        "The page of decisions",
        "It shows the pins, boosts and takedowns in force, and the latest decisions.",
        HTML,
        scope="editing",
        query={"before": text("Shows the takedowns and the history from before this number.")},
    ),
    "decisions_form": forms.operation(PATH, "The forms of the page of decisions"),
}


def add(routes: APIRouter, service: Service, follower: Follower) -> None:
    async def show(request: Request, form: Form) -> Response:
        await service.catch_up()
        given, editing = request.query_params.get("before", ""), editing_of(service)
        before = int(given) if given.isdecimal() and len(given) < 10 else None
        held = editing.in_force()
        takedowns = [d for d in held if not d.subject and (not before or d.number < before)]
        return forms.show(
            "decisions.html",
            request,
            form,
            pins=sorted((d for d in held if d.action == "pin"), key=lambda d: d.position or 0),
            boosts=[d for d in held if d.action == "boost"],
            takedowns=takedowns[:TAKEDOWNS],
            takedown_count=sum(not d.subject for d in held),
            has_older=len(takedowns) > TAKEDOWNS,
            history=editing.history(limit=HISTORY, before=before),
            before=before,
            fields=service.server_state.article_index.masks.labels.fields(),
        )

    @routes.get(PATH)
    async def decisions_page(request: Request) -> Response:
        return await show(request, Form())

    @routes.post(PATH)
    async def decisions_form(request: Request) -> Response:
        return await forms.submit(request, follower, PATH.lstrip("/"), show)
