"""Logs whose rows hold lists: of the articles that were shown, or of a reader's clicks."""

from collections.abc import Iterator
from copy import copy

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import cells
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files.input_file import File
from newsmill.inputs.files.sources import Kind
from newsmill.inputs.records import Output, RowFilter, Rows
from newsmill.inputs.tables import logs
from newsmill.warehouse.columns import flatten, owners
from newsmill.warehouse.schemas import IMPRESSIONS, TEXT

# The fields that a row gives to each of its entries.
_SHARED = (
    *("user_id", "anonymous_id", "impression_id", "event_type", "dwell_seconds"),
    *("request_id", "placement"),
)


def has_lists(table: pa.Table, fields: dict[str, str]) -> bool:
    is_list = (_is_list(cells.column(table[:0], fields[f])) for f in ("article_id", "time"))
    return "shown_ids" in fields or all(is_list)


def convert(
    file: File,
    table: pa.Table,
    fields: dict[str, str],
    time_parser: TimeParser,
    row_filter: RowFilter,
) -> Iterator[Output]:
    """Yield the clicks, and the impressions if there are any, under either flag."""
    shared = {field: cells.column(table, fields[field]) for field in _SHARED if field in fields}
    for field, values in shared.items():
        logs.refuse_long(values, field, row_filter)

    def flat(kind: Kind, rows: np.ndarray, **entries: pa.Array) -> Iterator[Output]:
        """Convert the entries as if each were a row."""
        good, of_kind = row_filter.good[rows], copy(file)
        of_kind.kind, rows = kind, rows[good]
        columns = {field: values.take(rows) for field, values in shared.items()}
        columns |= {field: values.filter(good) for field, values in entries.items()}
        own = RowFilter(Rows(found := pa.table(columns), rows, "row"))
        names = {field: field for field in columns}
        if "request_id" in fields and fields["request_id"] == fields.get("impression_id"):
            names["impression_id"] = "request_id"
        if len(rows):
            yield from logs.convert(of_kind, found, names, time_parser, own)
        for row, reason in own.faults.items():
            row_filter.drop_row(row, reason)

    clicked, by = _entries(cells.column(table, fields["article_id"]))
    times = cells.column(table, fields["time"])
    if _is_list(times):
        times, time_rows = _entries(times)
        counts = [np.bincount(rows, minlength=len(table)) for rows in (by, time_rows)]
        row_filter.drop(counts[0] != counts[1], "the articles and their times differ in number")
        good, times = row_filter.good[by], times.filter(row_filter.good[time_rows])
        yield from flat("clicks", by[good], article_id=clicked.filter(good), time=times)
        return
    times = time_parser.read(times, "time", row_filter)
    shown, rows = _entries(cells.column(table, fields["shown_ids"]), r"[|\n]")
    is_empty = np.bincount(np.concatenate([rows, by]), minlength=len(table)) == 0
    row_filter.drop(is_empty, "the impression shows no articles")
    was_clicked = pc.is_in(_pairs(rows, shown), _pairs(by, clicked))
    if not len(by) and not _is_list(cells.column(table[:0], fields["article_id"])):
        was_clicked = pa.nulls(len(shown), pa.bool_())  # A test set keeps its clicks secret.
    # A list's order is no position on the page: public data sets shuffle it.
    outputs = flat(
        "impressions", rows, article_id=shown, time=times.take(rows), clicked=was_clicked
    )
    yield from (output for output in outputs if output[0] is IMPRESSIONS)
    yield from flat("clicks", by, article_id=clicked, time=times.take(by))


def _is_list(values: pa.Array) -> bool:
    return pa.types.is_list(values.type)


def _entries(values: pa.Array, separator: str = r"\n") -> tuple[pa.Array, np.ndarray]:
    """Return the entries of lists, also of those written into a cell, and the row of each."""
    if _is_list(values):
        entries, offsets = flatten(values)
        return entries, owners(offsets)
    if values.type != TEXT:
        rows = np.flatnonzero(~np.asarray(values.is_null(nan_is_null=True)))
        return values.take(rows), rows
    entries, offsets = flatten(pc.split_pattern_regex(values, separator))
    is_filled = np.asarray(pc.not_equal(entries, ""))
    return entries.filter(is_filled), owners(offsets)[is_filled]


def _pairs(rows: np.ndarray, articles: pa.Array) -> pa.Array:
    ids = cells.ids(articles, "article_id", RowFilter(Rows(pa.table({}), rows, "row")))
    return pc.binary_join_element_wise(pa.array(rows).cast(TEXT), ids, " ")
