"""A list's query, from the parameters of its request."""

import math
import re
from contextlib import suppress

from fastapi import Request

from newsmill.serving.clock import hours
from newsmill.serving.http import bodies
from newsmill.serving.http.bodies import MAX_EXCLUDED, Refusal
from newsmill.serving.http.exchange import length_of
from newsmill.serving.list_queries import HORIZONS, ListQuery
from newsmill.serving.server_state import ServerState
from newsmill.warehouse.steering.filters import Filter
from newsmill.warehouse.steering.labels import ArticleLabels, Label, UnknownField, parse

MAX_LABELS = 50
# A value may have a comma of its own, as in `Paris, Texas` or `tag:example.com,2025:7`. So only
# one before another field separates labels, and only one without a space may separate values.
_BETWEEN_LABELS = re.compile(r",(?=\s*[^\W\d][\w.-]*:)")
_BETWEEN_VALUES = re.compile(r",(?!\s)")


def read(request: Request, server_state: ServerState) -> ListQuery:
    """An empty parameter, as a form sends it, is none."""
    given, labels = request.query_params, server_state.article_index.masks.labels
    require, without = (_labels(name, request, labels) for name in ("require", "without"))
    if category := given.get("category", "").strip():
        require.append(Label.of("category", category))
    if (purpose := HORIZONS.get(given.get("horizon", "click"))) is None:
        raise Refusal("horizon", f"give {' or '.join(HORIZONS)}")
    return ListQuery(
        length_of(request) if given.get("k") else None,
        hours(bodies.moment(given["at"], server_state)) if given.get("at") else None,
        Filter.of(require, without, _age(given.get("max_age_hours"))),
        _excluded(given.getlist("exclude")),
        purpose,
        given.get("placement", "").strip() or None,
        given.get("article", "").strip() or None,
    )


def _labels(name: str, request: Request, known: ArticleLabels) -> list[Label]:
    given = request.query_params.getlist(name)
    if sum(text.count(",") + 1 for text in given) > MAX_LABELS:
        raise Refusal(name, f"give at most {MAX_LABELS} labels")
    try:
        labels = [parse(part) for text in given for part in _BETWEEN_LABELS.split(text) if part]
        for label in labels:
            known.check(label.field)
    except (ValueError, UnknownField) as error:
        raise Refusal(name, str(error)) from None
    parts = (
        Label.of(field, part) for field, value in labels for part in _BETWEEN_VALUES.split(value)
    )
    return [*labels, *(label for label in parts if label.value)]


def _age(given: str | None) -> float:
    if not given:
        return 0
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise Refusal("max_age_hours", "give a number above 0")


def _excluded(given: list[str]) -> list[str]:
    if sum(ids.count(",") + 1 for ids in given) > MAX_EXCLUDED:
        raise Refusal("exclude", f"give at most {MAX_EXCLUDED} ids")
    # An id may have a comma of its own.
    return [name.strip() for ids in given for name in {ids, *ids.split(",")}]
