"""The clicks and impressions of the server's log, as rows of the tables that store them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from newsmill.warehouse.columns import flatten, owners, with_nulls
from newsmill.warehouse.event_log.log_lines import Event, Kind
from newsmill.warehouse.event_log.request_ids import quoted
from newsmill.warehouse.schemas import (
    CLICKS,
    FLAG,
    IMPRESSIONS,
    REAL,
    TEXT,
    TEXTS,
    TIME,
    Table,
    columns,
)

_SHARED = {"user_id": TEXT, "at": TIME, "request_id": TEXT, "placement": TEXT}
_CLICK = columns(**_SHARED, article_id=TEXT, dwell_seconds=REAL, weight=REAL)
_IMPRESSION = columns(**_SHARED, impression_id=TEXT, article_ids=TEXTS)


def tables(kind: Kind, events: Sequence[Event]) -> Iterator[tuple[Table, pa.Table]]:
    """Yield the rows. An article that an impression says was clicked is a click too."""
    if not events:
        return
    if kind == "clicks":
        yield CLICKS, _rows(pa.Table.from_pylist(events, _CLICK), CLICKS)
        return
    lists = pa.Table.from_pylist(events, _IMPRESSION)
    articles, offsets = flatten(lists["article_ids"])
    clicked = [
        None if event["clicked"] is None else name in event["clicked"]
        for event in events
        for name in event["article_ids"]
    ]
    places = owners(offsets)
    shown = lists.drop_columns("article_ids").take(places).append_column("article_id", articles)
    positions, flags = np.arange(len(places)) - offsets[places], pa.array(clicked, FLAG)
    yield IMPRESSIONS, _rows(shown, IMPRESSIONS, position=positions, clicked=flags)
    if any(clicked):
        yield CLICKS, _rows(shown.filter(flags), CLICKS)


def _rows(events: pa.Table, log: Table, **more: object) -> pa.Table:
    given = {name: events[name].combine_chunks() for name in events.column_names}
    given |= quoted(given["request_id"], given["placement"], given["article_id"])
    return with_nulls(given | more | {str(log.time_column): given["at"]}, log.schema)
