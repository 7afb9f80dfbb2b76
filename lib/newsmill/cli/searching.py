"""The command `search`. It starts no Spark."""

import shlex
import sys
from argparse import Namespace
from datetime import UTC

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from newsmill.cli import search_sources
from newsmill.cli.reading import open_warehouse
from newsmill.cli.words import time_of
from newsmill.errors import InputError
from newsmill.models.analysis.cards import COUNTED, Card
from newsmill.models.analysis.index_reader import Index
from newsmill.models.analysis.search import MAX_QUERY, Matches, Query, lack_of_index
from newsmill.models.analysis.search_advice import EXCLUDED, Advice, advise
from newsmill.models.analysis.search_syntax import BadQuery, parse
from newsmill.plurals import counted
from newsmill.releases.formatting import printable
from newsmill.releases.report.words import sentence
from newsmill.releases.search_cluster.client import ClusterFault
from newsmill.releases.search_cluster.settings import settings_of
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
    if settings_of(warehouse, release).url:
        try:
            sources = search_sources.in_cluster(warehouse, release)
            console.print(_answer(Matches(sources, query), arguments.k))
            return
        except ClusterFault as fault:
            print(f"{fault} This search uses the release's own file.", file=sys.stderr)
    view = PublicView(warehouse, release)
    with view.database(SEARCH_INDEX.name).connected() as files:
        sources = search_sources.public(view, Index(*files))
        console.print(_answer(Matches(sources, query), arguments.k))


def _query(arguments: Namespace, zone: str) -> Query:
    query = Query(
        " ".join(arguments.query),
        {kind: names for kind in COUNTED if any(names := getattr(arguments, kind) or ())},
        time_of("--since", arguments.since, zone),
        time_of("--until", arguments.until, zone),
    )
    if not query:
        raise InputError("Give some words to search for, or --entity, --topic, --since or --until.")
    if len(query.text) > MAX_QUERY:
        raise InputError(f"The query is over {MAX_QUERY} characters. Give its rarest words.")
    try:
        parse(query.text)
    except BadQuery as error:
        raise InputError(sentence(str(error))) from None
    return query


def _answer(matches: Matches, length: int) -> RenderableType:
    if not matches.total:
        return _lines("No public article matches.", *_advice(advise(matches)))
    table = Table.grid(Column(justify="right"), Column(overflow="fold"), padding=(0, 2))
    for rank, (card, _) in enumerate(matches.hits(length), 1):
        table.add_row(str(rank), _entry(card))
        table.add_row()
    lines = [f"{counted(matches.total, 'article')} in all."]
    for kind in COUNTED:
        if counts := [f"{name} ({articles:,})" for name, articles in matches.counts(kind)]:
            lines.append(f"By {kind}: {', '.join(counts)}")
    return Group(table, _lines(*lines))


def _advice(advice: Advice) -> list[str]:
    lines = [f'None has the word "{word}".' for word in advice.unknown_words]
    for cause in advice.emptied_by:
        flags = ("the excluded words" if own == EXCLUDED else f"--{own}" for own in cause.filters)
        lines.append(f"Without {' and '.join(flags)}: {counted(cause.total, 'article')}.")
    for own in advice.suggestions:
        flag = "" if own.field == "q" else f"--{own.field} "
        lines.append(
            f"Did you mean {flag}{shlex.quote(own.value)}? {counted(own.total, 'article')}."
        )
    return lines


def _lines(*lines: str) -> Text:
    return Text("\n".join(map(printable, lines)))


def _entry(card: Card) -> Text:
    date = f"{card.published_at.astimezone(UTC):%Y-%m-%d %H:%M}" if card.published_at else ""
    facts = [card.article_id, date, card.topic_name or card.topic or ", ".join(card.categories)]
    lines = [
        (card.headline or f"article {card.article_id}", "bold"),
        (" · ".join(filter(None, facts)), "dim"),
        (card.summary, ""),
    ]
    return Text("\n").join(Text(printable(line), style) for line, style in lines if line)
