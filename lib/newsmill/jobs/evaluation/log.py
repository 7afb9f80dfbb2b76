"""A log in NumPy form, in which a reader's state at any time can be looked up.

Readers and articles are numbers, and times are microseconds since 1970.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsmill.warehouse.columns import Column, positions, spans, with_nulls
from newsmill.warehouse.schemas import (
    FLAG,
    IMPRESSIONS,
    LONG,
    READER_CLUSTERS,
    REAL,
    TEXT,
    TEXTS,
    TIME,
    VECTOR,
    Table,
    columns,
)

# `order` ranks a reader's reads of the same time, or of none. A row stands for `weight` readers.
REPLAY_READS = Table(
    "replay_reads", columns(user_id=TEXT, article_id=TEXT, read_at=TIME, order=LONG, weight=REAL)
)
REPLAY_IMPRESSIONS = Table(
    "replay_impressions",
    pa.schema(
        [*IMPRESSIONS.schema.remove(IMPRESSIONS.schema.names.index("position")), ("weight", REAL)]
    ),
)
# `available_at` is null where the logs must date the article. `classes` is PLSI's p(s|z).
REPLAY_STORIES = Table(
    "replay_stories",
    columns(
        article_id=TEXT,
        listable=FLAG,
        available_at=TIME,
        group_id=TEXT,
        categories=TEXTS,
        topics=TEXTS,
        entities=TEXTS,
        vector=VECTOR,
        classes=VECTOR,
    ),
)
REPLAY_CLUSTERS = Table("replay_clusters", READER_CLUSTERS.schema)

HOUR = 3_600_000_000
UNDATED, NEVER = -(2**62), 2**62


def micros(times: Column, null: int = UNDATED) -> np.ndarray:
    return times.cast(LONG).fill_null(null).to_numpy()


def to_times(at: np.ndarray) -> pa.Array:
    return pa.array(at, LONG, mask=np.abs(at) == NEVER).cast(TIME)


class Timeline:
    """Events, sorted by reader and then by time."""

    def __init__(self, reader: np.ndarray, article: np.ndarray, at: np.ndarray) -> None:
        self.reader, self.article, self.at = reader, article, at
        self._times, ranks = np.unique(at, return_inverse=True)
        self._keys = reader.astype(np.int64) * (len(self._times) + 1) + ranks

    def index(self, readers: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        """Give where each reader's events from a time on begin."""
        keys = readers.astype(np.int64) * (len(self._times) + 1)
        return np.searchsorted(self._keys, keys + np.searchsorted(self._times, times))

    def before(
        self, readers: np.ndarray, times: np.ndarray | int, most: int = NEVER
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each reader's latest events before a time, flattened, and their offsets."""
        ends = self.index(readers, times)
        return spans(np.maximum(self.index(readers, UNDATED), ends - most), ends)


@dataclass(frozen=True)
class Impressions:
    """The shown lists. List i is the events `offsets[i]:offsets[i + 1]` of `Log.shown`."""

    ids: pa.Array
    reader: np.ndarray
    at: np.ndarray
    offsets: np.ndarray
    rows: np.ndarray
    """A row of each in the table that the log was made from."""


class Log:
    def __init__(
        self,
        reads: pa.Table,
        impressions: pa.Table | None,
        stories: pa.Table,
        clusters: pa.Table | None,
        running_stories: pa.Table | None = None,
    ) -> None:
        """Take the four replay tables. `stories` has a row for every article of the logs.

        `running_stories` are rows of the table `stories`. They know how the log ends, so they may
        cap lists, but whatever learns must leave them out.
        """
        impressions = impressions or REPLAY_IMPRESSIONS.schema.empty_table()
        clusters = clusters or REPLAY_CLUSTERS.schema.empty_table()
        # Numbers follow the ids' order, so that ties fall the same way however long the log is.
        stories = stories.sort_by("article_id")
        # An older release's table has fewer columns.
        given = dict(zip(stories.column_names, stories.columns, strict=True))
        if running_stories is not None:
            row = pc.index_in(stories["article_id"], value_set=running_stories["article_id"])
            given["story_id"] = running_stories["story_id"].take(row)
        schema = REPLAY_STORIES.schema.append(pa.field("story_id", TEXT))
        self.stories = with_nulls(given, schema).combine_chunks()
        named = pa.chunked_array([*reads["user_id"].chunks, *impressions["user_id"].chunks], TEXT)
        users = pc.unique(named)
        users = users.take(pc.sort_indices(users))
        self.readers = len(users)

        reader, article = self._numbers(reads, users)
        at = micros(reads["read_at"])
        order = np.lexsort((article, reads["order"].to_numpy(), at, reader))
        # A click on an article of an undated history is a read of its own. If one replaced the
        # other, the history would tell what is clicked later, or change what was counted earlier.
        pairs = reader.astype(np.int64) * len(self.stories) + article
        order = order[_firsts((2 * pairs + (at == UNDATED))[order])]
        self.reads = Timeline(reader[order], article[order], at[order])
        self.read_weights = reads["weight"].to_numpy()[order]

        reader, article = self._numbers(impressions, users)
        at = micros(impressions["shown_at"])
        ids = pc.rank(impressions["impression_id"].combine_chunks(), tiebreaker="dense").to_numpy()
        order = np.lexsort((article, ids, at, reader))
        self.shown = Timeline(reader[order], article[order], at[order])
        self.shown_weights = impressions["weight"].to_numpy()[order]
        self.clicked = impressions["clicked"].fill_null(False).to_numpy()[order]
        starts = np.flatnonzero(
            _changes(reader[order]) | _changes(at[order]) | _changes(ids[order])
        )
        self.impressions = Impressions(
            impressions["impression_id"].take(order[starts]).combine_chunks(),
            self.shown.reader[starts],
            self.shown.at[starts],
            np.append(starts, len(order)),
            order[starts],
        )

        reader = positions(clusters["user_id"], users)
        order = np.argsort(reader, kind="stable")[np.count_nonzero(reader < 0) :]
        self._clusters = np.unique(clusters["cluster"].to_numpy(), return_inverse=True)[1][order]
        self._cluster_offsets = np.searchsorted(reader[order], np.arange(len(users) + 1))

        self.first_seen = np.full(len(self.stories), NEVER)
        for events in (self.reads, self.shown):
            dated = events.at != UNDATED
            np.minimum.at(self.first_seen, events.article[dated], events.at[dated])
        self.published = micros(self.stories["available_at"], NEVER)

    def clusters(self, readers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the readers' MinHash clusters, flattened, and their offsets."""
        found, offsets = spans(self._cluster_offsets[readers], self._cluster_offsets[readers + 1])
        return self._clusters[found], offsets

    def available(self, now: int) -> np.ndarray:
        """Date every article as it could be known at a time, with NEVER for the undated."""
        seen = np.where(self.first_seen < now, self.first_seen, NEVER)
        return np.where(self.published == NEVER, seen, self.published)

    def ids(self, articles: np.ndarray) -> pa.Array:
        return self.stories["article_id"].chunk(0).take(articles)

    def _numbers(self, events: pa.Table, users: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        articles = positions(events["article_id"], self.stories["article_id"])
        return positions(events["user_id"], users), articles


def _firsts(keys: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(keys, return_index=True)[1])


def _changes(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])[: len(values)]
