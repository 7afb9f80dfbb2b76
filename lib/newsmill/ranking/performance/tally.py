"""Counts showings and clicks by hour, placement and kind of entry.

The counts are a sum over readers, and an event bears only on the same reader's events within
`REACH`. So they can be counted in parts, and new events can be added to them.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.models.similarity.lsh import band_keys
from newsmill.ranking.state.histories import CLICK_WINDOW, HOUR, micros, to_times
from newsmill.ranking.state.numbering import Numbering, encoded, hashed
from newsmill.warehouse.columns import Column
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS, PLACEMENT_COUNTS, Table

DAY = 24 * HOUR
# An event within a day of an equal one is a repeat. Each may depend on a click's window too.
REACH = DAY + 2 * CLICK_WINDOW
KINDS = ("ranked", "pinned", "explored")
RANKED, PINNED, EXPLORED = range(len(KINDS))
# The columns that are counted from.
_SHARED = ["user_id", "article_id", "placement", "pinned", "chance"]
COLUMNS = {
    CLICKS: [*_SHARED, "clicked_at", "weight"],
    IMPRESSIONS: [*_SHARED, "shown_at", "impression_id", "clicked"],
}
KEYS = ["hour", "placement", "kind", "article_id"]

# `reader` and `list` are hashes. The placement 0 is none. `has_id` tells that a request id gave
# the `kind`, and `is_open` that a shown article may take a click.
EVENT = np.dtype(
    [
        *((name, "i8") for name in ("at", "reader", "list")),
        *((name, "i4") for name in ("article", "placement")),
        ("kind", "i1"),
        *((name, "?") for name in ("is_click", "has_id", "is_open")),
    ]
)


class Tally(NamedTuple):
    """The numbers by which events name articles and placements."""

    articles: Numbering
    placements: Numbering

    @classmethod
    def new(cls) -> "Tally":
        placements = Numbering()
        placements.add([""])
        return cls(Numbering(), placements)

    def events(self, log: Table, rows: pa.Table) -> np.ndarray:
        """Convert rows of `clicks` or `impressions`. Undated clicks and dislikes are left out."""
        counts = pc.field(str(log.time_column)).is_valid()
        if log == CLICKS:
            counts &= pc.field("weight").is_null() | (pc.field("weight") > 0)
        if not (rows := rows.filter(counts)):
            return np.zeros(0, EVENT)
        events = np.zeros(len(rows), EVENT)
        events["at"], events["reader"] = micros(rows[log.time_column]), hashes(rows["user_id"])
        events["article"] = self.articles.of(rows["article_id"])
        events["placement"] = self.placements.of(rows["placement"].fill_null(""))
        unpinned = np.where(rows["chance"].is_valid(), EXPLORED, RANKED)
        events["kind"] = np.where(rows["pinned"].fill_null(False), PINNED, unpinned)
        events["is_click"], events["has_id"] = log == CLICKS, rows["pinned"].is_valid()
        events["list"] = self.placements.hashes[events["placement"]]
        if log == IMPRESSIONS:
            events["list"] -= hashes(rows["impression_id"].fill_null(""))
            events["is_open"] = rows["clicked"].fill_null(True)
        return events

    def counts(self, events: np.ndarray) -> pa.Table:
        """Give rows of `placement_counts`. `events` must have all of some readers' events."""
        shown = _without_repeats(events[~events["is_click"]], "list")
        clicks = _credited(events[events["is_click"]], shown[shown["is_open"]])
        counted = np.concatenate([shown, _without_repeats(clicks[clicks["placement"] > 0])])
        counted = counted[counted["placement"] > 0]
        numbered = {
            "hour": counted["at"] // HOUR * HOUR,
            "placement": counted["placement"],
            "kind": counted["kind"],
            "article_id": np.where(counted["kind"] == PINNED, counted["article"], -1),
            "showings": (~counted["is_click"]).astype(np.int64),
            "clicks": counted["is_click"].astype(np.int64),
        }
        sums = summed(pa.table(numbered))
        pinned = sums["article_id"].to_numpy()
        named = {
            "hour": to_times(sums["hour"].to_numpy()),
            "placement": self.placements.named(sums["placement"].to_numpy()),
            "kind": pa.array(KINDS).take(sums["kind"]),
            "article_id": pc.if_else(pinned < 0, None, self.articles.named(pinned.clip(0))),
        }
        return pa.table([*named.values(), *sums.columns[-2:]], schema=PLACEMENT_COUNTS.schema)


def summed(*parts: pa.Table) -> pa.Table:
    """Add up rows of `placement_counts`, and leave out those that come to nothing."""
    figures = [("showings", "sum"), ("clicks", "sum")]
    sums = pa.concat_tables(parts).group_by(KEYS).aggregate(figures)
    sums = sums.rename_columns(PLACEMENT_COUNTS.schema.names)
    return sums.filter((pc.field("showings") != 0) | (pc.field("clicks") != 0))


def hashes(texts: Column) -> np.ndarray:
    distinct, places = encoded(texts)
    return hashed(distinct.to_pylist())[places]


def _without_repeats(events: np.ndarray, *fields: str) -> np.ndarray:
    """Drop what follows, within a day, an event of the same reader, article and these fields."""
    keys = _keys(events, *fields)
    order = np.lexsort((-events["kind"], events["list"], ~events["has_id"], events["at"], keys))
    is_first = np.ones(len(events), bool)
    is_first[1:] = (np.diff(keys[order]) != 0) | (np.diff(events["at"][order]) > DAY)
    return events[order[is_first]]


def _credited(clicks: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Let each click without a request id take after the latest list that showed its article."""
    is_named = clicks["placement"] > 0
    named, bare = clicks[is_named], clicks[~is_named]
    # A page view often comes beside the click that led to it, which knows its list better.
    bare = bare[_latest(named, bare, ahead=CLICK_WINDOW) < 0]
    for some, fields in [(named, ["placement"]), (bare, [])]:
        source = _latest(shown, some, *fields)
        takes = (source >= 0) & ~some["has_id"]
        for field in ("placement", "kind"):
            some[field][takes] = shown[field][source[takes]]
    return np.concatenate([named, bare])


def _latest(sources: np.ndarray, clicks: np.ndarray, *fields: str, ahead: int = 0) -> np.ndarray:
    """Find for each click the last source with its reader, article and these fields, or -1.

    It must lie between the click's window and `ahead` microseconds after the click.
    """
    source_keys, click_keys = _keys(sources, *fields), _keys(clicks, *fields)
    places = np.flatnonzero(np.isin(source_keys, click_keys))
    if not len(places):
        return np.full(len(clicks), -1)
    keys = np.append(source_keys[places], click_keys)
    times = np.append(sources["at"][places], clicks["at"] + ahead)
    ties = np.append(sources["list"][places], np.full(len(clicks), np.iinfo(np.int64).max))
    order = np.lexsort((ties, times, keys))
    is_source = order < len(places)
    last = np.maximum.accumulate(np.where(is_source, np.arange(len(order)), 0))
    before, own = order[last[~is_source]], order[~is_source]
    is_near = times[own] - times[before] <= CLICK_WINDOW + ahead
    matches = (before < len(places)) & (keys[before] == keys[own]) & is_near
    found = np.full(len(clicks), -1)
    found[own[matches] - len(places)] = places[before[matches]]
    return found


def _keys(events: np.ndarray, *fields: str) -> np.ndarray:
    """Give a hash of each event's reader, article and these fields."""
    columns = [events[field].astype(np.int64) for field in ("reader", "article", *fields)]
    return band_keys(np.stack(columns, 1), len(columns))[:, 0]
