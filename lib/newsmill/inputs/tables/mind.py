"""MIND's two files, news.tsv and behaviors.tsv, which have no header."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import cells
from newsmill.inputs.fields.names import plain
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Output, RowFilter, wrong_flag
from newsmill.inputs.tables import conversion, delimited, logs
from newsmill.inputs.tables.delimited import Layout
from newsmill.inputs.tables.known_columns import known_names
from newsmill.warehouse.columns import flatten, owners, with_nulls
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, INTEGER

_NEWS = ["article_id", "category", "subcategory", "headline", "description", "url", "-", "--"]
_QUOTING = re.compile(rb'^"|\t"[^\t\n]*""', re.M)
_BEHAVIOURS = ["impression_id", "user_id", "time", "history", "impressions"]


def recognises(file: File) -> bool:
    return _layout(file) is not None


def read(file: File) -> Iterator[Output]:
    layout = _layout(file)
    if layout and layout.names == _NEWS:
        if file.kind != "articles":
            raise wrong_flag("MIND's articles", "articles")
        file.settings = file.settings.model_copy(update={"article_columns": {}})
        yield from conversion.read(file, lambda _: delimited.batches(file, layout))
    elif layout:
        if file.kind == "articles":
            raise wrong_flag("MIND's impressions", "impressions")
        yield from _behaviours(file, layout)


def _layout(file: File) -> Layout | None:
    """Find the first row of either MIND file. Articles under a header are an ordinary table."""
    known, lines = known_names(file.settings), delimited.first_lines(file)
    skipped, header = 0, None
    for number, line in enumerate(lines):
        for delimiter in filter(line.__contains__, delimited.DELIMITERS):
            row = [cell.strip() for cell in Layout(delimiter, []).cells(line)]
            if _is_behaviour(row) or _is_news(row, delimiter):
                names = _BEHAVIOURS if _is_behaviour(row) else _NEWS
                # MIND quotes nothing, but a spreadsheet that saved it again did.
                is_quoted = delimiter != "\t" or bool(_QUOTING.search(file.start))
                return Layout(delimiter, names, skipped, header, is_quoted)
            if list(map(plain, row[3:4])) == ["history"]:
                header = line
            elif len(known.intersection(map(plain, row))) > 1:
                return None
        is_title = len(re.findall(r"[^\t,;|]+", line)) < 3
        skipped += is_title and skipped == number
    return None


def _is_behaviour(row: list[str]) -> bool:
    if len(row) < 5 or any(row[5:]) or not re.search(r"\d[-/.]\d.*\d:\d\d", row[2]):
        return False
    return bool(re.fullmatch(r"(\S+-[01] *)+|([A-Za-z]+\d+ *)+", row[4]))


def _is_news(row: list[str], delimiter: str) -> bool:
    if len(row) < (4 if delimiter == "\t" else 8) or any(row[8:]) or not row[3]:
        return False
    has_labels = all(re.fullmatch(r"([^\W\d][\w-]*)?", cell) for cell in row[1:3])
    has_entities = [cell[:1] for cell in row[6:8]] == ["[", "["]
    return has_labels and (has_entities or bool(re.fullmatch(r"N\d+", row[0])))


def _behaviours(file: File, layout: Layout) -> Iterator[Output]:
    def all_times() -> Iterator[pa.Array]:
        return (cells.column(rows.table, "time") for rows in delimited.batches(file, layout))

    time_parser = TimeParser(
        file.settings.model_copy(update={"date_order": "auto"}), all_times, "mdy"
    )
    for rows in delimited.batches(file, layout):
        row_filter = RowFilter(rows)
        ids, users, times, history, shown = (cells.column(rows.table, n) for n in _BEHAVIOURS)
        ids = logs.repeated_ids(ids, "impression_id", row_filter)
        users = logs.repeated_ids(users, "user_id", row_filter)
        times = time_parser.read(times, "time", row_filter)
        row_filter.drop(times.is_null(), "time is empty")
        row_filter.drop(pc.equal(shown, ""), "the impression shows no articles")
        is_partly_labelled = pc.and_not(
            pc.match_substring_regex(shown, r"-[01]( |$)"),
            pc.match_substring_regex(shown, r"^(\S+-[01]( +|$))+$"),
        )
        row_filter.drop(is_partly_labelled, "some of the shown articles lack their -0 or -1")
        good = pa.table([ids, users, times, history, shown], _BEHAVIOURS).filter(row_filter.good)
        if good.num_rows:
            yield from logs.with_clicks(_impressions(good))
            yield from _histories(good)
        yield from row_filter.rejects(file.source)


def _impressions(table: pa.Table) -> pa.Table:
    shown, offsets = flatten(pc.ascii_split_whitespace(table["impressions"]))
    clicked = pc.ends_with(shown, "-1")
    has_label = pc.or_(clicked, pc.ends_with(shown, "-0"))
    articles = pc.if_else(has_label, pc.utf8_slice_codeunits(shown, 0, -2), shown)
    visits = table.select(_BEHAVIOURS[:3]).take(owners(offsets))
    # MIND shuffles the shown articles, so their order says nothing about position.
    rest = [articles, pa.nulls(len(shown), INTEGER), pc.if_else(has_label, clicked, None)]
    found = zip(IMPRESSIONS.schema.names, [*visits.columns, *rest], strict=False)
    return with_nulls(dict(found), IMPRESSIONS.schema)


def _histories(table: pa.Table) -> Iterator[Output]:
    """Yield each reader's history once, though every one of the reader's rows repeats it."""
    readers = table.filter(pc.not_equal(table["history"], ""))
    readers = readers.group_by(["user_id", "history"], use_threads=False).aggregate([])
    if readers.num_rows:
        articles, offsets = flatten(pc.ascii_split_whitespace(readers["history"]))
        rows = owners(offsets)
        positions = pa.array(np.arange(len(rows)) - offsets[rows], INTEGER)
        found = {"user_id": readers["user_id"].take(rows), "article_id": articles}
        yield CLICKS, with_nulls(found | {"position": positions}, CLICKS.schema)
