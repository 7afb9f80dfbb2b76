"""Clicks, impressions and aliases from the columns of a log."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.fields import cells, readers
from newsmill.inputs.fields.names import CLICK_TIMES, SHOWING_TIMES, plain
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files import limits
from newsmill.inputs.files.input_file import File
from newsmill.inputs.records import Output, RowFilter, Rows, Unreadable, wrong_flag
from newsmill.inputs.tables import events
from newsmill.warehouse.columns import with_nulls
from newsmill.warehouse.event_log import request_ids
from newsmill.warehouse.schemas import (
    ALIASES,
    CLICKS,
    IMPRESSIONS,
    INTEGER,
    LONG,
    QUOTED,
    REAL,
    TEXT,
)

_OWN_COLUMNS = ["user_id", "article_id", "clicked_at", "position"]
# Seconds, as in 75, 75.5, 75,5 or 75s, and a clock's reading, as in 1:15 or 00:01:15.
_DWELL = (
    r"^(?:(?:(?P<hours>\d{1,3}):)?(?P<minutes>\d{1,4}):)?"
    r"(?P<seconds>\d{1,9}(?:\.\d+|,\d\d?|,\d{4,})?)(?: ?s| ?sec)?$"
)


def convert(
    file: File,
    table: pa.Table,
    fields: dict[str, str],
    time_parser: TimeParser,
    row_filter: RowFilter,
) -> Iterator[Output]:
    def column(field: str) -> pa.Array:
        return cells.column(table, fields.get(field))

    users = readers.ids(column("user_id"), "user_id", row_filter)
    if "anonymous_id" in fields:
        anonymous = readers.ids(column("anonymous_id"), "anonymous_id", row_filter)
        users = pc.coalesce(readers.signed_in(users, anonymous), anonymous)
    row_filter.drop(users.is_null(), "user_id is empty")
    articles = _without_decimals(required_ids(column("article_id"), "article_id", row_filter))
    dwell = _seconds(column("dwell_seconds")) if "dwell_seconds" in fields else None
    times = time_parser.read(column("time"), "time", row_filter)
    # Only in our own click schema is `position` an order within an undated history. In other click
    # logs it is a position on the page, and is ignored.
    has_positions = file.kind == "impressions" or table.column_names[:4] == _OWN_COLUMNS
    positions = pa.nulls(len(times), INTEGER)
    if has_positions:
        positions = cells.integers(column("position"), "position", row_filter, INTEGER)
    quoted = {}
    if fields.keys() & {"request_id", "placement"}:
        quoted = _quoted(column("request_id"), column("placement"), articles)
    if file.kind == "clicks":
        _refuse_impressions(file, table, fields)
        if "rating" in fields and events.FIELD not in fields:
            _refuse_dislikes(column("rating"), fields["rating"])
        row_filter.drop(pc.and_(times.is_null(), positions.is_null()), "time is empty")
        positions = pc.if_else(times.is_null(), positions, None)
        found = dict(zip(_OWN_COLUMNS, (users, articles, times, positions), strict=True))
        if dwell is not None:
            found["dwell_seconds"] = dwell
        if events.FIELD in fields and file.settings.event_weights:
            found["weight"] = events.weights(column(events.FIELD), file.settings)
        clicks = with_nulls(found | quoted, CLICKS.schema)
        if row_filter.good.any():
            yield CLICKS, clicks if row_filter.good.all() else clicks.filter(row_filter.good)
        return
    row_filter.drop(times.is_null(), "time is empty")
    if "impression_id" not in fields:
        ids = _usual_ids(users, times)
    elif fields["impression_id"] == fields.get("request_id"):
        # A stored list has no request id.
        given = cells.ids(column("impression_id"), "impression_id", row_filter)
        ids = pc.coalesce(given, _usual_ids(users, times))
    else:
        ids = required_ids(column("impression_id"), "impression_id", row_filter)
    if plain(fields.get("clicked", "")) in CLICK_TIMES:
        clicked = cells.words(column("clicked"), "clicked").is_valid()
    else:
        clicked = cells.flags(column("clicked"), "clicked", row_filter)
    own = [ids, users, times, articles, positions, clicked]
    found = dict(zip(IMPRESSIONS.schema.names, own, strict=False))
    shown = with_nulls(found | quoted, IMPRESSIONS.schema)
    dwell = None if dwell is None else dwell.filter(row_filter.good)
    yield from with_clicks(shown.filter(row_filter.good), dwell)


def _usual_ids(users: pa.Array, times: pa.Array) -> pa.Array:
    """Without an id, one reader and time make one impression."""
    return pc.binary_join_element_wise(users, times.cast(LONG).cast(TEXT), "@")


def _quoted(ids: pa.Array, placements: pa.Array, articles: pa.Array) -> dict[str, pa.Array]:
    """Read what rows say of their lists. A value that can't be read costs no event."""

    def trimmed(values: pa.Array, field: str) -> pa.Array:
        if pa.types.is_nested(values.type):
            return pa.nulls(len(values), TEXT)
        text = pc.utf8_trim_whitespace(cells.texts(values, field))
        return pc.if_else(cells.words(text, field).is_valid(), text, None)

    names = pc.utf8_slice_codeunits(trimmed(placements, "placement"), 0, request_ids.MAX_PLACEMENT)
    return request_ids.quoted(trimmed(ids, "request_id"), names, articles)


def _refuse_impressions(file: File, table: pa.Table, fields: dict[str, str]) -> None:
    said = set()
    if "clicked" in fields and not pa.types.is_nested(table[fields["clicked"]].type):
        words = cells.words(cells.column(table, fields["clicked"]).unique(), "clicked")
        said = set(cells.yes_or_no(words.drop_null()).drop_null().to_pylist())
        # Where only some rows say yes, an empty cell means no.
        if False in said or (said and words.null_count and events.FIELD not in fields):
            raise wrong_flag("impressions, as some rows say they were not clicked", "impressions")
    is_told = said or events.FIELD in fields or "time" in file.settings.log_columns
    if plain(fields["time"]) in SHOWING_TIMES and not is_told:
        raise Unreadable(
            f"this file holds impressions, as its time is {fields['time']}: give it with"
            " --impressions, or name that column in inputs.log_columns.time if they are clicks"
        )


def _refuse_dislikes(ratings: pa.Array, name: str) -> None:
    if pa.types.is_nested(ratings.type):
        return
    if pc.any(pc.match_substring_regex(ratings.unique().cast(TEXT), r"^\s*-[0.,]*[1-9]")).as_py():
        raise Unreadable(
            f"this file holds dislikes, as some rows have a negative {name}: give each row an"
            ' event_type, or set inputs.log_columns.rating to "" to count every row as a click'
        )


def aliases(table: pa.Table, fields: dict[str, str], time_parser: TimeParser) -> Iterator[Output]:
    """Yield each row's pair of ids, if it has both. Ingest keeps a pair's first time.

    Rows of every type take part, since signing in is often an event of its own.
    """
    if not fields.keys() >= {"user_id", "anonymous_id"}:
        return
    # `convert` reports the faults of the rows that count.
    unreported = RowFilter(Rows(table, np.arange(len(table)), "row"))
    users, anonymous = (
        readers.ids(cells.column(table, fields[field]), field, unreported)
        for field in ("user_id", "anonymous_id")
    )
    are_joined = readers.are_joined(users, anonymous)
    if not pc.any(are_joined).as_py():
        return
    times = time_parser.read(cells.column(table, fields["time"]), "time", unreported)
    pairs = pa.table([users, anonymous, times], schema=ALIASES.schema).filter(are_joined)
    if dated := pairs.drop_null():
        yield ALIASES, dated


def _without_decimals(ids: pa.Array) -> pa.Array:
    """pandas writes 41 as 41.0 once a row has no article, and that would match no article's id."""
    for part in (ids[:20], ids):
        if pc.all(pc.match_substring_regex(part, r"^\d+\.0$")).as_py() is False:
            return ids
    return pc.utf8_slice_codeunits(ids, 0, -2)


def _seconds(values: pa.Array) -> pa.Array:
    """Read dwell times. One that is negative or unreadable is unknown, and costs no click."""
    if pa.types.is_nested(values.type):
        return pa.nulls(len(values), REAL)
    if pa.types.is_duration(values.type):
        seconds = values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    elif pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        seconds = values.to_numpy(zero_copy_only=False).astype(np.float64)
    else:
        words = cells.words(values, "dwell_seconds")
        if pc.any(pc.match_substring_regex(words, r",\d\d?$")).as_py():
            # Beside decimal commas, a point groups thousands.
            words = pc.replace_substring_regex(words, r"^(\d+)\.(\d{3}(,|$))", r"\1\2")
        parts = pc.extract_regex(words, _DWELL).flatten()
        texts = (pc.utf8_lpad(pc.replace_substring(part, ",", "."), 1, "0") for part in parts)
        numbers = [text.cast(REAL).to_numpy(zero_copy_only=False) for text in texts]
        seconds = numbers[0] * 3600 + numbers[1] * 60 + numbers[2]
    return pa.array(seconds, REAL, mask=~(np.isfinite(seconds) & (seconds >= 0)))


def required_ids(values: pa.Array, field: str, row_filter: RowFilter) -> pa.Array:
    ids = cells.ids(values, field, row_filter)
    row_filter.drop(ids.is_null(), f"{field} is empty")
    return ids


def repeated_ids(values: pa.Array, field: str, row_filter: RowFilter) -> pa.Array:
    """Read ids that will be repeated for every entry of a list, so their length is limited."""
    ids = required_ids(values, field, row_filter)
    refuse_long(ids, field, row_filter)
    return ids


def refuse_long(values: pa.Array, field: str, row_filter: RowFilter) -> None:
    if values.type == TEXT:
        is_long = pc.greater(pc.utf8_length(values), limits.MAX_REPEATED_ID).fill_null(False)
        reason = f"{field} is over the limit of {limits.MAX_REPEATED_ID} characters"
        row_filter.drop(is_long, reason)


def with_clicks(impressions: pa.Table, dwell: pa.Array | None = None) -> Iterator[Output]:
    """Yield the impressions, and the clicked ones again as clicks."""
    if impressions.num_rows:
        yield IMPRESSIONS, impressions
    found = {name: impressions[name] for name in ("user_id", "article_id", *QUOTED.names)}
    found["clicked_at"] = impressions["shown_at"]
    if dwell is not None:
        found["dwell_seconds"] = dwell
    if clicked := pa.table(found).filter(impressions["clicked"]):
        yield CLICKS, with_nulls(dict(zip(found, clicked.columns, strict=True)), CLICKS.schema)
