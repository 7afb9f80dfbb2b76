"""Readers' events in NumPy form. A reader's row holds only these, and no model's view of them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from newsmill.models.compiled import compiled
from newsmill.ranking.state import event_kinds, interest
from newsmill.ranking.state.event_kinds import OPEN, READ
from newsmill.ranking.state.numbering import Numbering
from newsmill.warehouse.columns import Column, flatten, owners, spans, to_lists
from newsmill.warehouse.schemas import CLICK_MINUTES, HISTORIES, LONG, OTHER_EVENT, TIME

# Times are microseconds since 1970. An undated read has UNDATED plus its position, so that it
# sorts before every time from DATED on.
HOUR = 3_600_000_000
UNDATED, DATED, NEVER = -(2**62), -(2**61), 2**62
# A longer pause between two reads ends a visit.
VISIT_GAP = HOUR // 2
CLICK_WINDOW = CLICK_MINUTES * HOUR // 60

# In a reader's row, all clicks on an article have the highest `interest` of any of them.
EVENT = np.dtype(
    [("at", "<i8"), ("list_key", "<i8"), ("article", "<i4"), ("kind", "i1"), ("interest", "<i2")],
    align=True,
)

# A row keeps every read. Of the other events it keeps the last day's, within these numbers.
KEPT_SPAN, LEAST_KEPT, MOST_KEPT = 24 * HOUR, 300, 5000
# A reader's latest dislikes that lower other articles.
RECENT_DISLIKES = 20

# What is enough to know a reader's reads, and what their lists need beyond those.
READ_COLUMNS = ["user_id", "article_ids", "clicked_at", "interest"]
LIST_COLUMNS = [*READ_COLUMNS, "other_events"]


class Histories:
    """Reader i has `events[offsets[i]:offsets[i + 1]]`, oldest first. They are never changed."""

    def __init__(self, events: np.ndarray, offsets: np.ndarray) -> None:
        self.events, self.offsets = events, offsets
        self._batch: tuple[Histories, slice] | None = None
        self._computed: dict[object, Any] = {}

    @classmethod
    def empty(cls, readers: int) -> "Histories":
        return cls(np.zeros(0, EVENT), np.zeros(readers + 1, np.int64))

    @classmethod
    def of_unsorted(
        cls, events: np.ndarray, reader: np.ndarray, readers: int, ids: Numbering
    ) -> "Histories":
        keys = ids.hashes[events["article"]], events["list_key"], events["kind"] < OPEN
        order = np.lexsort((*keys, events["at"], reader))
        return cls(events.take(order), reader[order].searchsorted(np.arange(readers + 1)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def at(self) -> np.ndarray:
        return self.events["at"].copy()

    @cached_property
    def article(self) -> np.ndarray:
        return self.events["article"].copy()

    @cached_property
    def reader(self) -> np.ndarray:
        return _readers(self.offsets)

    @cached_property
    def is_plain(self) -> bool:
        """Whether no click has a dwell time or a weight."""
        return not np.count_nonzero(self.events["interest"])

    @cached_property
    def weights(self) -> np.ndarray:
        return interest.weights(self.events["interest"])

    @cached_property
    def opened(self) -> "Histories":
        """Each reader's first click on each article, liked or not."""
        return self.where(self.events["kind"] == READ)

    @cached_property
    def reads(self) -> "Histories":
        """Those of `opened` that show interest. The counts and the signals see only these."""
        return self.opened if self.is_plain else self.opened.where(self.opened.weights > 0)

    @cached_property
    def dislikes(self) -> "Histories":
        if self.is_plain:
            return Histories.empty(len(self))
        return self.opened.where(self.opened.weights < 0).latest(RECENT_DISLIKES)

    @cached_property
    def is_clicked(self) -> np.ndarray:
        """Mark the shown articles that were clicked.

        Where a list doesn't say, a click counts for the last list that showed the article, if
        that was within `CLICK_MINUTES`. A click that shows no interest takes the mark away.
        """
        articles = self.article.max(initial=0) + 1
        return event_kinds.clicked(self.events, self.offsets, self.weights, articles, CLICK_WINDOW)

    def where(self, kept: np.ndarray) -> "Histories":
        return Histories(*_kept(self.events, self.offsets, kept))

    def between(self, starts: np.ndarray, ends: np.ndarray) -> "Histories":
        """Make a reader of each span of the events."""
        places, offsets = spans(starts, ends)
        return Histories(self.events.take(places), offsets)

    def take(self, readers: np.ndarray) -> "Histories":
        return self.between(self.offsets[readers], self.offsets[readers + 1])

    def latest(self, most: int) -> "Histories":
        if len(self.events) <= most:
            return self
        ends = self.offsets[1:]
        return self.between(np.maximum(self.offsets[:-1], ends - most), ends)

    def index(self, readers: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        """Give where each of these readers' events from a time on begin."""
        times = np.zeros(len(readers), np.int64) + times
        return _search(self.at, self.offsets[readers], self.offsets[readers + 1], times)

    def since(self, times: np.ndarray, earliest: int) -> np.ndarray:
        """Give the places of the events from each reader's time on, but none before `earliest`."""
        return _since(self.at, self.offsets, times, earliest)

    def before(self, readers: np.ndarray, times: np.ndarray | int) -> "Histories":
        return self.between(self.offsets[readers], self.index(readers, times))

    def last_times(self) -> np.ndarray:
        """Give each reader's last time, or UNDATED."""
        return last_of_each(self.at, self.offsets, UNDATED)

    def first_times(self) -> np.ndarray:
        """Give each reader's first time, or NEVER."""
        return _first_of_each(self.at, self.offsets, NEVER)

    def list_starts(self) -> np.ndarray:
        """Where all events are shown articles, mark the first of each list."""
        is_same = np.ones(max(len(self.events) - 1, 0), bool)
        for column in (self.reader, self.at, self.events["list_key"]):
            is_same &= column[1:] == column[:-1]
        return np.append(True, ~is_same)[: len(self.events)]

    def combined(self, new: "Histories", ids: Numbering) -> "Histories":
        """Add the same readers' new events. One that a reader already has changes nothing."""
        old, added = self._with_highest_interest(new, ids)
        merged = event_kinds.merge(old, self.offsets, added, new.offsets, ids.hashes, DATED)
        return Histories(*merged)

    def revised(self, new: "Histories", ids: Numbering) -> "Histories":
        """Give the clicks whose weight these events change, with their new interest."""
        after = Histories(self._with_highest_interest(new, ids)[0], self.offsets)
        return after.where(after.weights != self.weights)

    def _with_highest_interest(
        self, new: "Histories", ids: Numbering
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.is_plain and new.is_plain:
            return self.events, new.events
        old, added = self.events.copy(), new.events.copy()
        event_kinds.raise_interest(old, self.offsets, added, new.offsets, len(ids), interest.LOWEST)
        return old, added

    def trimmed(self) -> "Histories":
        """Drop the old events that are no reads. The cut is by time, so lists stay whole."""
        is_read = self.events["kind"] == READ
        if len(is_read) - np.count_nonzero(is_read) <= LEAST_KEPT:
            return self
        others = self.where(~is_read)

        def time_of_latest(count: int) -> np.ndarray:
            place = others.offsets[1:] - count
            return np.where(place >= others.offsets[:-1], others.at[place.clip(0)], UNDATED)

        since = np.minimum(self.last_times() - KEPT_SPAN, time_of_latest(LEAST_KEPT))
        since = np.maximum(since, time_of_latest(MOST_KEPT))
        return self.where(is_read | (self.at >= since[self.reader]))

    def part(self, start: int, stop: int) -> "Histories":
        """Give some consecutive readers, who share what `computed` finds for this whole batch."""
        offsets = self.offsets[start : stop + 1]
        some = Histories(self.events[offsets[0] : offsets[-1]], offsets - offsets[0])
        some._batch = self, slice(start, stop)
        return some

    def start_in(self, whole: "Histories") -> int:
        """Give the place of the first reader, where these are all of a batch or a `part` of it."""
        if self is whole:
            return 0
        assert self._batch
        return int(self._batch[0].start_in(whole) + self._batch[1].start)

    def computed(self, name: object, compute: Callable[["Histories"], np.ndarray]) -> np.ndarray:
        """Give a row for each reader, computed once for the whole batch."""
        if self._batch:
            return self._batch[0].computed(name, compute)[self._batch[1]]
        if name not in self._computed:
            self._computed[name] = compute(self)
        return self._computed[name]

    @classmethod
    def from_rows(cls, rows: pa.Table, ids: Numbering) -> "Histories":
        """Take rows of `histories`. `READ_COLUMNS` are enough for the reads."""
        articles, offsets = flatten(rows["article_ids"])
        reads, at = np.zeros(len(articles), EVENT), micros(flatten(rows["clicked_at"])[0]).copy()
        if (is_undated := at < DATED).any():
            stored = flatten(rows["positions"])[0] if "positions" in rows.column_names else None
            counted = (np.arange(len(reads)) - offsets[owners(offsets)])[is_undated]
            at[is_undated] += stored.to_numpy() if stored else counted
        reads["article"], reads["at"] = ids.of(articles), at
        if "interest" in rows.column_names and len((levels := flatten(rows["interest"]))[0]):
            reads["interest"][(np.diff(levels[1]) > 0)[owners(offsets)]] = levels[0].to_numpy()
        histories = cls(reads, offsets)
        if "other_events" not in rows.column_names:
            return histories
        stored, offsets = flatten(rows["other_events"])
        if not len(stored):
            return histories
        others = np.zeros(len(stored), EVENT)
        article_ids, at, kind, list_key = stored.flatten()
        others["article"], others["at"] = ids.of(article_ids), micros(at)
        others["kind"], others["list_key"] = kind.to_numpy(), list_key.to_numpy()
        if not histories.is_plain:
            # Repeated clicks take their read's level.
            others["interest"][others["kind"] < OPEN] = interest.LOWEST
        return histories.combined(cls(others, offsets), ids)

    def to_rows(self, users: Column | list[str], ids: Numbering) -> pa.Table:
        reads, others = self.opened, self.where(self.events["kind"] != READ)
        undated = reads.where(reads.at < DATED)
        says_more = np.bincount(reads.reader, reads.events["interest"] != 0, len(reads)) > 0
        judged = reads.where(says_more[reads.reader])
        fields = [ids.named(others.article), to_times(others.at)]
        fields += [pa.array(others.events[name].copy()) for name in ("kind", "list_key")]
        columns = [
            users,
            to_lists(ids.named(reads.article), reads.offsets),
            to_lists(to_times(reads.at), reads.offsets),
            np.diff(reads.offsets),
            to_times(self.last_times()),
            to_lists((undated.at - UNDATED).astype(np.int32), undated.offsets),
            to_lists(pa.StructArray.from_arrays(fields, fields=list(OTHER_EVENT)), others.offsets),
            to_lists(judged.events["interest"].copy(), judged.offsets),
        ]
        return pa.table(columns, HISTORIES.schema.names).cast(HISTORIES.schema)


def micros(times: Column, null: int = UNDATED) -> np.ndarray:
    # Each call to Arrow takes as long as counting a click does.
    times = times if times.type == LONG else times.cast(LONG)
    return (times.fill_null(null) if times.null_count else times).to_numpy()


def to_times(at: np.ndarray) -> pa.Array:
    return pa.array(at, LONG, mask=at < DATED).cast(TIME)


@compiled
def hours_or_nan(at: np.ndarray) -> np.ndarray:
    return np.where(at < DATED, np.nan, at / HOUR)


@compiled
def last_of_each(values: np.ndarray, offsets: np.ndarray, missing: int) -> np.ndarray:
    found = np.empty(len(offsets) - 1, values.dtype)
    for n in range(len(found)):
        found[n] = values[offsets[n + 1] - 1] if offsets[n + 1] > offsets[n] else missing
    return found


@compiled
def _first_of_each(values: np.ndarray, offsets: np.ndarray, missing: int) -> np.ndarray:
    found = np.empty(len(offsets) - 1, values.dtype)
    for n in range(len(found)):
        found[n] = values[offsets[n]] if offsets[n + 1] > offsets[n] else missing
    return found


@compiled
def _readers(offsets: np.ndarray) -> np.ndarray:
    found = np.empty(offsets[-1], np.int64)
    for reader in range(len(offsets) - 1):
        found[offsets[reader] : offsets[reader + 1]] = reader
    return found


@compiled
def _kept(
    events: np.ndarray, offsets: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    found, ends = np.empty(np.count_nonzero(kept), events.dtype), np.zeros(len(offsets), np.int64)
    size = 0
    for reader in range(len(offsets) - 1):
        for place in range(offsets[reader], offsets[reader + 1]):
            if kept[place]:
                found[size], size = events[place], size + 1
        ends[reader + 1] = size
    return found, ends


@compiled
def _since(at: np.ndarray, offsets: np.ndarray, times: np.ndarray, earliest: int) -> np.ndarray:
    places, size = np.empty(len(at), np.int64), 0
    for reader in range(len(times)):
        start, end = offsets[reader], offsets[reader + 1]
        first = start + np.searchsorted(at[start:end], max(times[reader], earliest))
        for place in range(first, end):
            places[size], size = place, size + 1
    return places[:size]


@compiled
def _search(at: np.ndarray, starts: np.ndarray, ends: np.ndarray, times: np.ndarray) -> np.ndarray:
    found = np.empty(len(times), np.int64)
    for n in range(len(times)):
        found[n] = starts[n] + np.searchsorted(at[starts[n] : ends[n]], times[n])
    return found
