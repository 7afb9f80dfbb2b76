"""The forms that make decisions. One that succeeds redirects, and one that fails is shown again."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from fastapi import Request
from fastapi.responses import RedirectResponse, Response

from newsmill.errors import NewsmillError
from newsmill.releases.editing import Editing, Outcome, Refused
from newsmill.serving.editing import decide, editing_of
from newsmill.serving.following import Follower
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.exchange import body_of
from newsmill.serving.http.guard import LOCAL, who
from newsmill.serving.http.operation import HTML, Operation
from newsmill.serving.pages.rendering import page, root
from newsmill.serving.pages.titles import title
from newsmill.serving.service import Service
from newsmill.warehouse.decisions.log import Decision

FORM = "application/x-www-form-urlencoded"
# The first cookie carries an outcome over the redirect, so that no link can claim one.
OUTCOME, NAME = "newsmill_outcome", "newsmill_who"
OUTCOME_SECONDS, NAME_SECONDS, MAX_COOKIE = 60, 90 * 24 * 3600, 3000
MAX_HOURS = 24 * 366


@dataclass(frozen=True)
class Form:
    """What was typed, and why it was refused. It is empty for a page that was only opened."""

    given: Mapping[str, str] = field(default_factory=dict)
    fault: Refused | None = None
    status: int = 200

    def of(self, action: str, number: int | None = None) -> "Form":
        """Give this for the form that was sent, and an empty one for the page's others."""
        sent = self.given.get("action"), self.given.get("number", "")
        return self if sent == (action, str(number or "")) else Form()


def operation(path: str, summary: str, errors: Mapping[int, str] = {}) -> Operation:
    return Operation(
        "POST",
        path,
        summary,
        "They are for browsers. A program should use `/pins`, `/boosts` and `/takedowns`.",
        HTML,
        scope="editing",
        errors={
            303: "It was decided, and the page says so.",
            415: f"The body is not `{FORM}`.",
            422: "It was refused, and the page says why.",
            503: "The warehouse can't be written.",
            **errors,
        },
    )


def show(name: str, request: Request, form: Form, **facts: Any) -> Response:
    """Fill a template that uses decision_parts.html."""
    service: Service = request.app.state.service
    editing, server_state = editing_of(service), service.server_state
    number, *notes = unquote(request.cookies.get(OUTCOME, "")).split("\n")
    is_known = number.isdecimal() and len(number) < 10
    latest = editing.history(limit=1, before=int(number) + 1) if is_known else []
    is_anonymous = request.state.who in (LOCAL, request.state.token_name)
    answer = page(
        name,
        request,
        form.status,
        form=form,
        done=next((d for d in latest if d.number == int(number)), None),
        notes=notes,
        signed_in=None if is_anonymous else request.state.who,
        last_name=unquote(request.cookies.get(NAME, "")),
        placements=[(name, name) for name in server_state.lists.placements],
        title_of=partial(title, articles=server_state.article_index),
        can_undo=editing.can_undo,
        has_replaced=partial(_has_replaced, editing),
        **facts,
    )
    if OUTCOME in request.cookies:
        answer.delete_cookie(OUTCOME)
    return answer


async def submit(
    request: Request,
    follower: Follower,
    path: str,
    again: Callable[[Request, Form], Awaitable[Response]],
    **fixed: str,
) -> Response:
    """Decide, and redirect to `path`. `fixed` are fields that the page's address gives."""
    pairs = parse_qsl((await body_of(request, FORM)).decode(errors="replace"), True)
    given = {name: value.strip() for name, value in pairs} | fixed
    action = partial(_act, given, who(request, given.get("who")))
    try:
        outcome = await decide(request.app.state.service, follower, action)
    except Refused as fault:
        return await again(request, Form(given, fault, 422))
    except (NewsmillError, OSError) as error:
        cause = f"The decision may not hold, so try again. The warehouse failed: {error}"
        return await again(request, Form(given, Refused("", cause), 503))
    answer = RedirectResponse(root(request) + path, 303)
    said = [str(outcome.decision.number if outcome.decision else ""), *outcome.notes]
    _remember(answer, OUTCOME, "\n".join(said), OUTCOME_SECONDS)
    if given.get("who"):
        _remember(answer, NAME, given["who"], NAME_SECONDS)
    return answer


def _act(given: Mapping[str, str], name: str, editing: Editing) -> Outcome:
    signed = {"who": name, "why": given.get("why", "")}
    article, placement = given.get("article", ""), given.get("placement") or None
    match given.get("action"):
        case "pin":
            if (until := _end(given)) is None:
                raise Refused("hours", "Say how long the pin should last.")
            return editing.pin(article, _whole(given, "position"), until, placement, **signed)
        case "boost":
            factor = _number(given, "factor")
            return editing.boost(given.get("label", ""), factor, _end(given), placement, **signed)
        case "withdraw":
            return editing.withdraw(article, final=False, **signed)
        case "restore":
            return editing.restore(article, **signed)
        case "undo":
            return editing.undo(_whole(given, "number"), **signed)
        case "remove":
            return _remove(_whole(given, "number"), editing, signed)
    raise Refusal("action", "this form is not one of the page's: reload the page")


def _remove(number: int, editing: Editing, signed: Mapping[str, str]) -> Outcome:
    """Unlike an undo, this doesn't bring back a pin or a boost that the decision replaced."""
    for held in editing.in_force():
        if held.number == number and held.label:
            return editing.unboost(held.label, held.placement, **signed)
        if held.number == number and held.action == "pin":
            return editing.unpin(held.article_ids[0], held.placement, **signed)
    raise Refused("number", "That is no longer in force: it has ended, or someone changed it.")


def _has_replaced(editing: Editing, decision: Decision) -> bool:
    """Tell whether undoing a pin or a boost would bring back an earlier one."""
    earlier = editing.history(limit=None, before=decision.number) if decision.subject else []
    last = next((other for other in earlier if other.subject == decision.subject), None)
    return bool(last and last.action == decision.action and not last.has_ended(datetime.now(UTC)))


def _end(given: Mapping[str, str]) -> datetime | None:
    if typed := given.get("until"):
        try:
            return datetime.fromisoformat(typed)
        except ValueError:
            raise Refused("until", "Write the end as 2025-03-01 18:00, or leave it out.") from None
    if not given.get("hours"):
        return None
    if not 0 < (hours := _number(given, "hours")) <= MAX_HOURS:
        raise Refused("hours", "Choose how long it should last.")
    return datetime.now(UTC) + timedelta(hours=hours)


def _number(given: Mapping[str, str], name: str) -> float:
    try:
        # In many countries, a phone's number pad has a comma and no point.
        if math.isfinite(number := float(given.get(name, "").replace(",", "."))):
            return number
    except ValueError:
        pass
    raise Refused(name, f"Give the {name} as a number, such as 2.")


def _whole(given: Mapping[str, str], name: str) -> int:
    if not (number := _number(given, name)).is_integer():
        raise Refused(name, f"Give the {name} as a whole number.")
    return int(number)


def _remember(answer: Response, cookie: str, text: str, seconds: int) -> None:
    value = quote(text, safe="")[:MAX_COOKIE]
    answer.set_cookie(cookie, value, seconds, httponly=True, samesite="strict")
