"""The command `search`. It starts no Spark."""

from argparse import Namespace
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from newsmill.cli.reading import open_warehouse
from newsmill.errors import InputError
from newsmill.models.analysis.cards import Card
from newsmill.models.analysis.search import MAX_QUERY, Hit, Index, Query, lack_of_index
from newsmill.releases.formatting import printable
from newsmill.warehouse.decisions.public_view import PublicView
from newsmill.warehouse.schemas import SEARCH_INDEX
from newsmill.warehouse.view import current_release


def search(arguments: Namespace) -> None:
    warehouse, console = open_warehouse(arguments)
    release = current_release(warehouse, "search")
    query = _query(
        arguments, warehouse.runs.get(release.run).settings["inputs"]["timezone"] or "UTC"
    )
    if arguments.k < 1:
        raise InputError(f"-k {arguments.k}: give 1 or more.")
    if lack := lack_of_index(release):
        raise InputError(f"{lack}.")
    view = PublicView(warehouse, release)
    known = view.standings.table()["article_id"]
    shown = set(known.filter(view.are_shown(known)).to_pylist())
    with closing(view.database(SEARCH_INDEX.name).connect()) as connection:
        hits = Index(connection).search(query, arguments.k, shown.__contains__)
    _print(console, hits)


def _query(arguments: Namespace, zone: str) -> Query:
    query = Query(
        " ".join(arguments.query),
        {kind: name for kind in ("entity", "topic") if (name := getattr(arguments, kind))},
        _time("--since", arguments.since, zone),
        _time("--until", arguments.until, zone),
    )
    if not query:
        raise InputError("Give some words to search for, or --entity, --topic, --since or --until.")
    if len(query.text) > MAX_QUERY:
        raise InputError(f"The query is over {MAX_QUERY} characters. Give its rarest words.")
    return query


def _time(flag: str, given: str | None, zone: str) -> datetime | None:
    if not given:
        return None
    try:
        time = datetime.fromisoformat(given)
    except ValueError:
        raise InputError(
            f"{flag} {given} is not a time. Write it as 2025-03-01 or 2025-03-01T06:00+01:00."
        ) from None
    return time.replace(tzinfo=time.tzinfo or ZoneInfo(zone))


def _print(console: Console, hits: list[Hit]) -> None:
    if not hits:
        console.print("No public article matches.")
        return
    table = Table.grid(Column(justify="right"), Column(overflow="fold"), padding=(0, 2))
    for rank, (card, _) in enumerate(hits, 1):
        table.add_row(str(rank), _entry(card))
        table.add_row()
    console.print(table)


def _entry(card: Card) -> Text:
    date = f"{card.published_at.astimezone(UTC):%Y-%m-%d %H:%M}" if card.published_at else ""
    facts = [card.article_id, date, card.topic_name or card.topic or ", ".join(card.categories)]
    lines = [
        (card.headline or f"article {card.article_id}", "bold"),
        (" · ".join(filter(None, facts)), "dim"),
        (card.summary, ""),
    ]
    return Text("\n").join(Text(printable(line), style) for line, style in lines if line)
