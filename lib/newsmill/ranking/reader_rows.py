"""Readers as the batch jobs and the replay give them: Arrow rows."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from newsmill.ranking.readers import RECENT_READS, Pairs, Readers
from newsmill.ranking.snapshot import PRIOR_CLICKS
from newsmill.ranking.stored_snapshot import StoredSnapshot
from newsmill.warehouse.columns import flatten, owners, positions, thinned, to_hours, to_matrix
from newsmill.warehouse.schemas import TEXT, TEXTS, TIME, VECTOR, columns

# `at` is the request's time, where that is later than the snapshot's.
# `read_groups` covers all that a reader ever read, where `article_ids` is only the latest.
# `cluster_ids` holds the top stories of each of the reader's MinHash clusters, one after another.
# `shown_ids` is a list to rank, and `seen_ids` what was shown before. Only such requests have them.
READER_ROWS = columns(
    user_id=TEXT,
    at=TIME,
    article_ids=TEXTS,
    clicked_at=pa.list_(TIME),
    read_groups=TEXTS,
    vector=VECTOR,
    classes=VECTOR,
    cluster_ids=TEXTS,
    cluster_clicks=VECTOR,
    cluster_totals=VECTOR,
    shown_ids=TEXTS,
    seen_ids=TEXTS,
    seen_at=pa.list_(TIME),
)


class ReaderRows(Readers):
    snapshot: StoredSnapshot

    def __init__(self, rows: pa.RecordBatch | pa.Table, snapshot: StoredSnapshot) -> None:
        self.rows, self.snapshot = rows, snapshot
        self.now = np.fmax(to_hours(rows["at"]), snapshot.now)
        ids, offsets = flatten(rows["article_ids"])
        self.lengths, self.idle_hours = np.diff(offsets), self.idle("clicked_at")
        later = offsets[1:][owners(offsets)] - 1 - np.arange(len(ids))
        story = positions(ids, snapshot.stories["article_id"])
        kept = (story >= 0) & (later < RECENT_READS)
        self.sources, self.later_reads = story[kept], later[kept]
        self.offsets = thinned(offsets, kept)
        self.classes, self.vectors = to_matrix(rows["classes"]), to_matrix(rows["vector"])

    @cached_property
    def read(self) -> np.ndarray:
        snapshot = self.snapshot
        read = np.zeros((len(self), len(snapshot)), bool)
        for name, known in [
            ("read_groups", snapshot.group_ids),
            ("article_ids", snapshot.candidates["article_id"]),
        ]:
            ids, offsets = flatten(self.rows[name])
            place = positions(ids, known)
            read[owners(offsets)[place >= 0], snapshot.groups[place[place >= 0]]] = True
        return read.take(snapshot.groups, 1)

    @cached_property
    def shown(self) -> Pairs:
        ids, offsets = flatten(self.rows["shown_ids"])
        return owners(offsets), positions(ids, self.snapshot.candidates["article_id"])

    @cached_property
    def cluster_shares(self) -> np.ndarray:
        ids, offsets = flatten(self.rows["cluster_ids"])
        clicks = flatten(self.rows["cluster_clicks"])[0].to_numpy()
        totals = flatten(self.rows["cluster_totals"])[0].to_numpy()
        return self.snapshot.by_candidate(ids, offsets, clicks / (totals + PRIOR_CLICKS)).toarray()

    def times(self, ids: str) -> csr_matrix:
        """Readers by candidates: how often a column of ids names it."""
        named, offsets = flatten(self.rows[ids])
        return self.snapshot.by_candidate(named, offsets, np.ones(len(named)))

    def idle(self, times: str) -> np.ndarray:
        """Give the hours since the last of a column of times, or NaN."""
        entries, offsets = flatten(self.rows[times])
        hours = np.append(to_hours(entries), np.nan)
        return self.now - hours[np.where(np.diff(offsets) > 0, offsets[1:] - 1, -1)]

    def since(self, ids: str, times: str) -> np.ndarray:
        """Readers by candidates: the hours since a column of ids last named it, or NaN."""
        named, offsets = flatten(self.rows[ids])
        candidate = positions(named, self.snapshot.candidates["article_id"])
        last, known = np.full((len(self), len(self.snapshot)), np.nan), candidate >= 0
        hours = to_hours(flatten(self.rows[times])[0])
        np.fmax.at(last, (owners(offsets)[known], candidate[known]), hours[known])
        return self.now[:, None] - last
