"""What an article's page shows: its text, versions, near-duplicates and reads."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from itertools import product

import numpy as np

from newsmill.serving.articles.article import Row, arrival
from newsmill.serving.articles.article_index import ArticleIndex
from newsmill.serving.clock import moment
from newsmill.serving.pages.recent_clicks import DAYS
from newsmill.serving.pages.timelines import Period, Timeline
from newsmill.serving.pages.titles import Title, title
from newsmill.serving.published import Published
from newsmill.warehouse.decisions.log import Decision
from newsmill.warehouse.decisions.rules import EARLIEST, EDITOR, Statement, without_left_out
from newsmill.warehouse.schemas import ARTICLES, QUALITY

# Only a public article's page has these. Nothing else of a row reaches it, so `notes` never does.
TEXT = ("description", "body", "url")
ABOUT = ("creators",)


@dataclass(frozen=True)
class Version:
    number: int | None
    at: datetime | None
    status: str | None
    changes: list[str]
    headline: str | None


def stored_rows(article_id: str, view: Published) -> tuple[Row, list[Row]]:
    """Read the release's row of an article, and its versions. Call it in a thread."""
    rows = view.rows(ARTICLES.name, [*TEXT, *ABOUT], "article_id", [article_id])
    stored = list(view.standings.counted_rows([article_id]))
    return next(iter(rows), {}), without_left_out(article_id, stored)


def quality(article_id: str, view: Published, articles: ArticleIndex) -> Row | None:
    """Give a fetched article's site, tier and reason. Call it in a thread."""
    if posted := articles.texts.get(article_id):
        verdict = articles.tiers.verdict(posted)
        return verdict._asdict() if verdict else None
    rows = view.rows(QUALITY.name, ["site", "tier", "reason"], "article_id", [article_id])
    return next(iter(rows), None)


def shown(row: Row, own: Title) -> Row:
    allowed = (*TEXT * own.is_public, *ABOUT * own.is_described)
    return {name: row.get(name) if name in allowed else None for name in (*TEXT, *ABOUT)}


def versions(
    rows: list[Row], own: Title, until: datetime, decisions: list[Decision]
) -> list[Version]:
    """Give the newest first. `until` is the release's, after which stored texts are not in use.

    A version that was taken down, or may never have been public, is given without its headline.
    """
    withdrawals = [d.decided_at for d in decisions if d.action == "withdraw"]
    # A posted version may have been stored too.
    distinct = {
        (arrival(row), row.get("updated_at"), row.get("version"), Statement.of(row).text): row
        for row in rows
        if row.get("source") != EDITOR
    }
    found: list[Version] = []
    before: Row = {}
    for row in sorted(distinct.values(), key=lambda row: (_date(row) or EARLIEST, arrival(row))):
        said = Statement.of(row)
        is_waiting = row.get("input_number") and (said.updated_at or EARLIEST) >= until
        is_limited = said.is_takedown or said.embargoed_until or said.is_scheduled or is_waiting
        is_limited = is_limited or any(arrival(row) < time for time in withdrawals)
        if said.is_takedown:
            found = [replace(earlier, headline=None) for earlier in found]
        changes = [
            name
            for name in ("headline", "description", "body")
            if before and said.text and row.get(name) != before.get(name)
        ]
        headline = row.get("headline") if own.is_public and not is_limited else None
        found.append(Version(said.version, _date(row), said.status, changes, headline))
        before = row if said.text else before
    return found[::-1]


def twins(number: int, articles: ArticleIndex) -> list[Title]:
    group = articles.groups(np.array(number))
    numbers = np.union1d(np.flatnonzero(articles.canonical.array == group), group)
    found = [title(articles.ids.ids[n], articles) for n in numbers.tolist() if n != number]
    return sorted(found, key=lambda twin: not twin.is_public)


def charts(clicks: Counter[int], now: float, zone: tzinfo) -> list[Timeline]:
    """Give the last day by the hour, and the last `DAYS` by the day. `clicks` are by hour."""
    end = moment(max([now, *clicks]))
    timelines = [Timeline(Period.ending(end, days, zone)) for days in (1, DAYS)]
    for timeline, (hour, count) in product(timelines, clicks.items()):
        if moment(hour) >= timeline.period.start:
            timeline.add({"hour": moment(hour), "showings": 0, "clicks": count, "is_rated": False})
    return timelines


def _date(row: Row) -> datetime | None:
    return row.get("updated_at") or row.get("received_at")
