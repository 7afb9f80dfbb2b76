"""A search's query, from the parameters of `/search` and of the newsroom page."""

from collections.abc import Mapping
from datetime import datetime

from newsmill.models.analysis.search import MAX_QUERY, Query
from newsmill.serving.http import bodies
from newsmill.serving.http.bodies import MAX_ID, Refusal
from newsmill.serving.server_state import ServerState

LABELS = ("entity", "topic", "story", "author", "provider")


def read(given: Mapping[str, str], server_state: ServerState) -> Query:
    """An empty parameter, as a form sends it, is none."""
    for name, limit in {"q": MAX_QUERY, **dict.fromkeys(LABELS, MAX_ID)}.items():
        if len(given.get(name, "")) > limit:
            raise Refusal(name, f"give at most {limit:,} characters")
    labels = {kind: given[kind] for kind in LABELS if given.get(kind, "").strip()}
    since, until = (_time(name, given.get(name), server_state) for name in ("since", "until"))
    return Query(given.get("q", ""), labels, since, until)


def _time(name: str, given: str | None, server_state: ServerState) -> datetime | None:
    # To a time's parser, a year or a date without dashes is seconds since 1970.
    if given and given.isdigit() and len(given) < 9:
        raise Refusal(name, "write a date as 2025-03-01")
    try:
        return bodies.moment(given, server_state) if given else None
    except Refusal as refusal:
        raise Refusal(name, refusal.cause) from None
