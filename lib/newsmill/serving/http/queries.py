"""A search's query, from the parameters of `/search` and of the newsroom page."""

from datetime import datetime

from starlette.datastructures import QueryParams

from newsmill.models.analysis.cards import LABELS
from newsmill.models.analysis.search import MAX_QUERY, Query
from newsmill.models.analysis.search_syntax import BadQuery, parse
from newsmill.serving.http import bodies
from newsmill.serving.http.bodies import MAX_ID, Refusal
from newsmill.serving.server_state import ServerState

MAX_LABELS = 10
NO_DATE = "this is not a date that can be read. Write it as 2025-03-01, with the year first"


def read(given: QueryParams, server_state: ServerState) -> Query:
    """An empty parameter, as a form sends it, is none."""
    for name, limit in {"q": MAX_QUERY, **dict.fromkeys(LABELS, MAX_ID)}.items():
        if any(len(value) > limit for value in given.getlist(name)):
            raise Refusal(name, f"give at most {limit:,} characters")
    try:
        parse(given.get("q", ""))
    except BadQuery as error:
        raise Refusal("q", str(error)) from None
    labels = {kind: names for kind in LABELS if (names := labels_of(kind, given))}
    for kind in labels:
        if len(given.getlist(kind)) > MAX_LABELS:
            raise Refusal(kind, f"give at most {MAX_LABELS} at once")
    since, until = (_time(name, given.get(name), server_state) for name in ("since", "until"))
    return Query(given.get("q", ""), labels, since, until)


def labels_of(kind: str, given: QueryParams) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, given.getlist(kind)))))


def _time(name: str, given: str | None, server_state: ServerState) -> datetime | None:
    # To a time's parser, a year or a date without dashes is seconds since 1970.
    if given and given.isdigit() and len(given) < 9:
        raise Refusal(name, NO_DATE)
    try:
        return bodies.moment(given, server_state) if given else None
    except Refusal:
        raise Refusal(name, NO_DATE) from None
