"""Fills the pages' templates."""

import re
from functools import cache
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from newsmill.releases.report import words
from newsmill.serving.service import Service

# The pages have no script, and load nothing.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
    ),
    # With no-referrer, a form's Origin would be "null", and the guard would refuse it.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A polarity closer to zero than this is shown as neutral.
NEUTRAL = 0.1


def page(name: str, service: Service, status: int = 200, **facts: Any) -> HTMLResponse:
    shared = {"release": service.server_state.release, "is_down": bool(service.store_fault)}
    html = _templates().get_template(name).render(shared | facts, template=name)
    return HTMLResponse(html, status, HEADERS)


def label(code: str) -> str:
    """Leave out the scheme of a code such as `dpacat:sports`."""
    return words.clipped(code.rpartition(":")[2] or code, 40)


def byline(name: str) -> str:
    """Leave out the scheme of an author's or a provider's code, but nothing of a name or a URL."""
    return words.clipped(re.sub(r"^[\w-]+:(?=\w\S*$)", "", name), 60)


def tone(polarity: float) -> str:
    return "neutral" if abs(polarity) < NEUTRAL else "positive" if polarity > 0 else "negative"


def rate(reads: float) -> str:
    return f"{reads:,.0f}" if reads >= 9.95 else f"{reads:.1f}" if reads >= 0.05 else "<0.1"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("newsmill.serving.pages"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= words.FILTERS | {
        "label": label,
        "byline": byline,
        "tone": tone,
        "rate": rate,
    }
    return templates
