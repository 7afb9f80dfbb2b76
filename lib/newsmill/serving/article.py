"""What the server keeps of an article, and what a new version changes of it."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from newsmill.ranking.rules import REGION_FIELDS, RuleSettings
from newsmill.ranking.snapshot import HEADLINE_LENGTH, TOPIC_FIELDS
from newsmill.serving.clock import hours
from newsmill.text.words import TEXT_FIELDS
from newsmill.warehouse.schemas import LABEL_FIELDS

Row = dict[str, Any]
NEVER = float("-inf")
STANDING = ("version", "status", "updated_at", "published_at", "embargoed_until")
SHOWN = ("headline", "url", "image_url", "categories", *TOPIC_FIELDS)


@dataclass(frozen=True, slots=True)
class Article:
    """Times are hours since 1970."""

    version: float = NEVER
    updated_at: float = NEVER
    status: str = "usable"
    published_at: float = NEVER
    embargoed_until: float = NEVER
    headline: str | None = None
    url: str | None = None
    image_url: str | None = None
    categories: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()

    @classmethod
    def of(cls, row: Row) -> "Article":
        """Take a row of `articles`, which may lack columns."""
        updated, published, embargo = (
            hours(row[name]) if row.get(name) else NEVER for name in STANDING[2:]
        )
        version = NEVER if row.get("version") is None else row["version"]
        return cls(
            *(version, updated, row.get("status") or "usable", published, embargo),
            *(row.get("headline"), row.get("url"), row.get("image_url")),
            *(_labels(row, ("categories",)), _labels(row, TOPIC_FIELDS)),
        )

    @property
    def public_from(self) -> float:
        is_usable = self.status == "usable"
        return max(self.published_at, self.embargoed_until) if is_usable else float("inf")

    @property
    def short_headline(self) -> str | None:
        is_long = self.headline and len(self.headline) > HEADLINE_LENGTH
        return (
            f"{self.headline[: HEADLINE_LENGTH - 1]}…"
            if self.headline and is_long
            else self.headline
        )


def has_text(row: Row) -> bool:
    return any(row.get(field) for field in TEXT_FIELDS)


def turn(row: Row) -> tuple[datetime, datetime]:
    """Give the order in which the log's versions are taken in."""
    return row["updated_at"], row.get("sent_at") or row["updated_at"]


def revised(old: Article | None, row: Row) -> Article | None:
    """Give the article after a version, as the job `articles` would, or None if it is outranked.

    Unlike there, a correction that names no embargo never lifts one. So the log repeats it.
    """
    new = Article.of(row)
    if old and old.status == "canceled":
        return None
    if new.status == "canceled":
        return Article(status=new.status)
    if old is None:
        return new
    version = old.version if new.version == NEVER else new.version
    if (version, new.updated_at) < (old.version, old.updated_at):
        return None
    return replace(
        new if has_text(row) else old,
        version=version,
        updated_at=new.updated_at,
        status=new.status if has_text(row) or row.get("status") else old.status,
        published_at=min(old.published_at, hours(row.get("published_at") or row["updated_at"])),
        embargoed_until=new.embargoed_until if row.get("embargoed_until") else old.embargoed_until,
    )


def broken_rule(row: Row, rules: RuleSettings) -> str | None:
    """Name the rule that bars an article, as the job `blocked` does. Age is judged per list."""
    language, regions = (row.get("language") or "").lower(), set(_labels(row, REGION_FIELDS))
    is_spoken = any(f"{language}-".startswith(f"{tag.lower()}-") for tag in rules.languages)
    barred = {
        "blocked_ids": row["article_id"] in rules.blocked_ids,
        "blocked_labels": set(_labels(row, LABEL_FIELDS)) & {*map(str.lower, rules.blocked_labels)},
        "languages": language and not is_spoken,
        "regions": regions and regions.isdisjoint(map(str.lower, rules.regions)),
    }
    return next((rule for rule in barred if getattr(rules, rule) and barred[rule]), None)


def _labels(row: Row, fields: tuple[str, ...]) -> tuple[str, ...]:
    labels = (label.lower() for field in fields for label in row.get(field) or () if label)
    return tuple(dict.fromkeys(labels))
