"""Converts rows with arbitrary columns to articles, clicks, impressions or readers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import cells, flags
from newsmill.inputs.fields.names import (
    ARTICLE_NAMES,
    VAGUE_EVENT_TYPES,
    days_and_clocks,
    match,
    plain,
)
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files.input_file import File
from newsmill.inputs.mapping import fields
from newsmill.inputs.mapping.mapper import Mapper
from newsmill.inputs.records import (
    Batches,
    Output,
    Record,
    RowFilter,
    Rows,
    Unreadable,
    reject,
    wrong_flag,
)
from newsmill.inputs.tables import (
    articles,
    events,
    lists,
    logs,
    partitions,
    reader_rows,
    vector_rows,
)
from newsmill.plurals import counted
from newsmill.warehouse.schemas import TEXT
from newsmill.warehouse.tracking import TRACKING

_TIMES = ("time", *articles.TIMES)
_MIDNIGHT = r"(?i)[ t](?:00?:00(?::00(?:\.0+)?)?|12:00(?::00)? ?am)$"
_NO_ARTICLE = pa.array(["", "None", "N/A", "(none)", *cells.NULLS])
_SITE_ROOT = r"^(https?://[^/?]+/?|/)([?#]|$)"


def read(file: File, all_batches: Batches) -> Iterator[Output]:
    if file.kind == "readers":
        yield from reader_rows.read(file, all_batches)
        return
    if file.kind == "article-vectors":
        yield from vector_rows.read(file, all_batches)
        return

    def batches(only: list[str] | None) -> Iterator[Rows]:
        return file.reading.limited(all_batches(only), lambda rows: len(rows.numbers))

    conversion = None
    for rows in batches(None):
        if len(rows.numbers):
            conversion = conversion or _Conversion(file, batches, Mapper(file, rows))
            yield from conversion.convert(rows)
        else:
            yield from RowFilter(rows).rejects(file.source)
    if conversion:
        yield from conversion.left_out()


class _Conversion:
    """What is known of one file's columns, from the batches so far."""

    def __init__(self, file: File, batches: Batches, mapper: Mapper) -> None:
        self._file, self._batches, self._mapper = file, batches, mapper
        self._names: list[str] = []
        self._ignored: set[str] = set()
        self._fields: dict[str, str] = {}
        self._left_out = Counter[str]()
        self._times = TimeParser(file.settings, self._all_times)
        self._events = events.EventFilter(file, self._all_types)

    def convert(self, records: Rows) -> Iterator[Output]:
        for rows in self._mapper.map(records, self._left_out):
            if len(rows.numbers):
                yield from self._convert(rows)
            else:
                yield from RowFilter(rows).rejects(self._file.source)

    def left_out(self) -> Iterator[Output]:
        yield from self._events.rejects()
        for reason, count in (+self._left_out).items():
            yield reject(self._file.source, None, f"left out: {counted(count, 'row')} {reason}")

    def _convert(self, rows: Rows) -> Iterator[Output]:
        file, is_first, table = self._file, not self._fields, rows.table
        if file.kind == "articles":
            table = flags.name_published(table, self._mapper.chosen)
        self._find_fields(table)
        rows = replace(rows, table=_join_date_and_time(table))
        if is_first:
            # Check before yielding any row. A file that gave rows is never read again, so
            # setting inputs.date_order afterwards would be too late.
            self._times.require_order(cells.column(rows.table, n) for n in self._time_columns())
        convert = articles.convert
        if file.kind != "articles":
            given, rows = rows, self._events.keep(rows, self._fields.get(events.FIELD))
            yield from logs.aliases(given.table, self._fields, self._times)
            convert = lists.convert if lists.has_lists(table, self._fields) else logs.convert
        if convert is logs.convert:
            has_article = _has_article(cells.column(rows.table, self._fields["article_id"]))
            self._left_out["without an article"] += int((~has_article).sum())
            rows = rows.only(has_article)
        row_filter = RowFilter(rows)
        if len(rows.numbers):
            yield from convert(file, rows.table, self._fields, self._times, row_filter)
        yield from row_filter.rejects(file.source)

    def _find_fields(self, table: pa.Table) -> None:
        file, chosen, before = self._file, self._mapper.chosen, self._fields
        # In JSON a key may first appear on any line.
        for name, values in zip(table.column_names, table.columns, strict=True):
            is_new = name not in (*self._names, *self._ignored, *chosen.values())
            if is_new and file.kind != "articles" and self._is_misnamed(name, values):
                self._ignored.add(name)
        names = [name for name in self._names if plain(name) != "published"] + table.column_names
        self._names = [name for name in dict.fromkeys(names) if name not in self._ignored]
        try:
            self._fields = fields.find(file, table, self._names, chosen)
        except Unreadable as error:
            if "--" not in str(error):
                self._refuse_other_kind()
            raise
        # A tracker's page views have an id, a title and a URL, as articles do.
        is_plain = not (before or chosen or self._fields.keys() & {"body", "body_html"})
        if file.kind == "articles" and is_plain:
            self._refuse_other_kind()
        fields.check_distinct(self._fields, table.column_names)
        if self._fields != before:
            self._mapper.report(self._fields)

    def _refuse_other_kind(self) -> None:
        if other := self._mapper.other_kind():
            flag = "articles" if other.kind == "articles" else "clicks"
            raise wrong_flag(other.title, flag) from None

    def _is_misnamed(self, name: str, values: pa.ChunkedArray) -> bool:
        """Tell whether a log's column holds something other than its name suggests."""
        if plain(name) not in VAGUE_EVENT_TYPES:
            return fields.is_no_id(name, values)
        samples = [values.combine_chunks()]
        if self._file.piece.index:  # A later piece may hold only a type that we don't know.
            samples += [cells.column(table, name) for table in islice(self._ahead([name]), 1)]
        return not any(events.are_types(sample, self._file.settings) for sample in samples)

    def _time_columns(self) -> list[str]:
        columns = [self._fields[field] for field in _TIMES if field in self._fields]
        if (
            "embargoed_until" not in self._file.settings.article_columns
            and "time" not in self._fields
        ):
            columns += [n for n in self._names if plain(n) in ARTICLE_NAMES["embargoed_until"]]
        return list(dict.fromkeys(columns))

    def _all_times(self) -> Iterator[pa.Array]:
        columns = self._time_columns()
        for table in self._ahead([*columns, *chain(*days_and_clocks(self._names))]):
            joined = _join_date_and_time(table)
            yield from (cells.column(joined, column) for column in columns)

    def _all_types(self) -> Iterator[pa.Array]:
        if column := self._fields.get(events.FIELD):
            yield from (cells.column(table, column) for table in self._ahead([column]))

    def _ahead(self, columns: list[str]) -> Iterator[pa.Table]:
        """Yield at least these columns for the whole file."""
        for records in self._batches(self._mapper.sources(columns)):
            yield from (rows.table for rows in self._mapper.map(records, Counter()))


def _has_article(ids: pa.Array) -> np.ndarray:
    """Mark the rows that name an article. A view of the front page or of a section has none."""
    if ids.type != TEXT:
        return ~np.asarray(ids.is_null(nan_is_null=True))
    others = _NO_ARTICLE
    if b"/" in bytes(ids.buffers()[2] or b""):
        roots = ids.filter(pc.match_substring_regex(ids, _SITE_ROOT)).unique().to_pylist()
        others = pa.concat_arrays([others, pa.array(filter(_is_front_page, roots), TEXT)])
    return ~np.asarray(pc.is_in(ids.fill_null(""), others))


def _is_front_page(root: str) -> bool:
    """A query such as WordPress's `?p=4` names an article, but `?fbclid=x` doesn't."""
    query = root.partition("#")[0].partition("?")[2]
    return all(re.match(TRACKING, parameter) for parameter in query.split("&") if parameter)


def restricted(file: File, found: pa.Table | list[Record]) -> pa.Table | list[Record]:
    """Apply the restrictions of folders such as `status=draft/` to non-tabular articles."""
    folders = partitions.of(file.source, file.settings)
    chosen = file.settings.article_columns
    folders = {name: text for name, text in folders.items() if partitions.restricts(name, chosen)}
    if not folders:
        return found
    # Convert the folders' values as a one-row table, so they mean what they would in a column.
    row = pa.table({name: pa.array([text], TEXT) for name, text in folders.items()})
    fields = match(folders, ARTICLE_NAMES, chosen) | {"article_id": "id", "headline": "title"}
    row = row.append_column("id", [["folder"]]).append_column("title", [["folder"]])
    row_filter = RowFilter(Rows(row, np.ones(1, int), "folder"))
    outputs = list(articles.convert(file, row, fields, TimeParser(file.settings), row_filter))
    if row_filter.faults:
        raise Unreadable(f"in the name of a folder above the file, {row_filter.faults[1]}")
    records = found if isinstance(found, list) else found.to_pylist()
    return [partitions.stricter(record, outputs[0][1][0]) for record in records]


def _join_date_and_time(table: pa.Table) -> pa.Table:
    """Where the date and the time of day are separate columns, put the full time in both."""
    if len(set(table.column_names)) < table.num_columns:
        return table
    for names in days_and_clocks(table.column_names):
        dates, times = (cells.column(table, name) for name in names)
        if not (pa.types.is_time(times.type) or times.type == TEXT):
            continue
        times = times.cast(TEXT)
        is_clock = pc.match_substring_regex(times, r"^\d\d?:\d\d").fill_null(False)
        if pc.any(is_clock).as_py():
            dates = cells.texts(dates, "date")
            days = pc.replace_substring_regex(dates, _MIDNIGHT, "")
            whole = pc.binary_join_element_wise(days, times, " ")
            for name, alone in zip(names, (dates, times), strict=True):
                table = table.drop([name]).append_column(name, pc.if_else(is_clock, whole, alone))
    return table
