"""Fills the pages' templates."""

from functools import cache
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from newsmill.report import words
from newsmill.serving.service import Service

# The pages have no script, and load nothing.
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
    ),
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def page(name: str, service: Service, status: int = 200, **facts: Any) -> HTMLResponse:
    shared = {"release": service.edition.release, "is_down": bool(service.store_fault)}
    return HTMLResponse(_templates().get_template(name).render(shared | facts), status, HEADERS)


def label(code: str) -> str:
    """Leave out the scheme of a code such as `dpacat:sports`."""
    return words.clipped(code.rpartition(":")[2] or code, 40)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("newsmill.serving"), autoescape=True, undefined=StrictUndefined
    )
    templates.filters |= words.FILTERS | {"label": label}
    return templates
