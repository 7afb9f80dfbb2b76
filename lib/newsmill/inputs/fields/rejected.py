"""What is stored of a rejected article, so that its earlier version doesn't stay public."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from newsmill.inputs.fields import embargoes, flags
from newsmill.inputs.fields.statuses import TAKEDOWNS
from newsmill.inputs.fields.times import EARLIEST
from newsmill.inputs.records import Record
from newsmill.warehouse.schemas import ARTICLES, FOREVER, TEXTS

KEPT = ". Only what restricts the article is stored, until a mended version comes"
"""How the reject's reason ends if a restriction was stored."""

_BLANK: Record = {field.name: () if field.type == TEXTS else None for field in ARTICLES.schema}


def restriction(article: Record, faulty: Collection[str] = ()) -> Record | None:
    """Give a row with only what keeps the article from readers, or None if nothing does.

    The `faulty` fields could not be read, and count as the strictest thing that they might say.
    """
    embargo = FOREVER if "embargoed_until" in faulty else article.get("embargoed_until")
    expiry = EARLIEST if "expires_at" in faulty else article.get("expires_at")
    notes = (*(article.get("notes") or ()), *article.get(embargoes.PRIVATE_NOTES, ()))
    has_notice = not embargo and embargoes.is_announced(article.get("headline"), notes)
    status = "withheld" if has_notice or any(flag in faulty for flag in flags.FIELDS) else None
    if article.get("status") in TAKEDOWNS:
        status = article["status"]
    # As a `published_at`, a scheduled date would make an article of an id that has no text.
    if (scheduled := article.get("published_at")) and scheduled > datetime.now(UTC):
        embargo = max(scheduled, embargo or scheduled)
    if not (article.get("article_id") and (status or embargo or expiry)):
        return None
    return _BLANK | {
        **{field: article.get(field) for field in ("article_id", "version", "source")},
        "status": status,
        "embargoed_until": embargo,
        "expires_at": expiry,
        "updated_at": EARLIEST
        if "updated_at" in faulty
        else _just_before(article.get("updated_at")),
    }


def _just_before(updated: datetime | None) -> datetime | None:
    """A mended version has the same date, and must count as the newer one."""
    return updated and updated - timedelta(microseconds=1)
