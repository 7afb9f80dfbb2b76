"""What the scorer knows of a batch of readers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_matrix

from newsmill.models.compiled import compiled
from newsmill.ranking.candidates import Leads
from newsmill.ranking.snapshot import Snapshot
from newsmill.ranking.state.histories import DATED, HOUR, VISIT_GAP, Histories, last_of_each
from newsmill.settings import Section

# Reads that the item-to-item signals look back on, and what each weighs beside the next.
RECENT_READS = 100
RECENCY = 0.97

Pairs = tuple[np.ndarray, np.ndarray]
"""An index into readers by candidates, in the order of the readers."""


class HistorySettings(Section):
    """What the models know of a reader."""

    section: ClassVar[str] = "histories"

    length: int = Field(200, ge=1, le=100_000)
    """A reader's latest reads that signals may use. Most stop at 100. All still count as read."""
    active_days: float = Field(7, gt=0, le=36_500)
    """A reader who clicked or was shown something within this many days gets a list."""


class Readers:
    """Readers, as arrays over the articles of a snapshot that was made for them."""

    def __init__(
        self,
        snapshot: Snapshot,
        histories: Histories,
        times: np.ndarray | None = None,
        barred: Sequence[int] = (),
    ) -> None:
        """`times` are the requests' hours, if later than the snapshot's. `barred` count as read."""
        self.snapshot, self.histories, self._barred = snapshot, histories, barred
        self.now = np.full(len(histories), snapshot.now) if times is None else times
        self.recent = recent = snapshot.state.recent_reads(histories)
        self.sources, self.offsets = snapshot.sources.searchsorted(recent.article), recent.offsets
        """The latest reads as places among the sources, oldest first and flattened."""
        facts = _facts(recent.at, recent.offsets, self.now, HOUR, DATED, VISIT_GAP)
        self.lengths, self.later_reads, self.idle_hours, self.is_visiting, self.visit_depth = facts
        """The idle hours are since the last read, or NaN. The depth is the reads of the visit that
        is going on, or 0."""
        self.memory: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def read(self) -> np.ndarray:
        """Readers by candidates: whether it, or a near-duplicate of it, was read."""
        snapshot, reads = self.snapshot, self.histories.opened
        read = np.zeros((len(self), len(snapshot) + 1), bool)
        read[reads.reader, snapshot.place_of_group[snapshot.articles.groups(reads.article)]] = True
        if len(self._barred):
            groups = snapshot.articles.groups(np.array(self._barred))
            read[:, snapshot.place_of_group[groups]] = True
        if snapshot.has_copies:
            twins = np.flatnonzero(snapshot.groups != np.arange(len(snapshot)))
            read[:, twins] = read[:, snapshot.groups[twins]]
        return read[:, :-1]

    @cached_property
    def allowed(self) -> np.ndarray:
        """Readers by candidates: whether it is among this reader's, and unread."""
        allowed, common = ~self.read, len(self.snapshot.common.numbers)
        if common < len(self.snapshot) and len(self.snapshot.readers) > 1:
            is_own = np.zeros_like(allowed)
            for found in filter(None, map(self.leads, self.snapshot.leads)):
                is_own[found.reader, self.snapshot.places[found.article]] = True
            allowed[:, common:] &= is_own[:, common:]
        return allowed

    def leads(self, signal: str) -> Leads | None:
        """Give the candidates that a signal found for these readers."""
        start = self.histories.start_in(self.snapshot.readers)
        found = self.snapshot.leads.get(signal)
        return (found.part(start, start + len(self)) or None) if found else None

    def spread(self, found: Leads, values: np.ndarray, kind: type = np.float32) -> np.ndarray:
        """Give readers by candidates, with a value for each lead."""
        matrix: np.ndarray = np.zeros((len(self), len(self.snapshot)), kind)
        matrix[found.reader, self.snapshot.places[found.article]] = values
        return matrix

    @cached_property
    def last_reads(self) -> np.ndarray:
        """The number of each reader's last read, or -1."""
        return last_of_each(self.recent.article, self.offsets, -1)

    @property
    def weight(self) -> np.ndarray:
        """What each reader's latest reads weigh together, or 1 if that is more."""
        return self._weights[1]

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        return _by_recency(self.recent.weights, self.offsets)

    def summed(self, of_sources: np.ndarray | csr_matrix, last: int = 0) -> np.ndarray:
        """Sum the rows of each reader's latest reads by recency and weight, or the `last` few."""
        weights = self._by_source(self.later_reads < last) if last else self._by_recency
        sums = weights @ of_sources
        return sums if isinstance(sums, np.ndarray) else sums.toarray()

    def closest(self, pairs: Pairs, affinity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the latest read that has most affinity to each pair's candidate, and how much.

        `affinity` is sources by candidates. The read is a place among the sources, or -1.
        """
        return _closest(self.sources, self.offsets, *pairs, affinity)

    def of_last_read(self, pairs: Pairs, affinity: np.ndarray) -> np.ndarray:
        """Give each candidate's affinity to its reader's last read."""
        return _of_last_read(self.sources, self.offsets, *pairs, affinity)

    @cached_property
    def _by_recency(self) -> np.ndarray | csr_matrix:
        return self._by_source(self._weights[0])

    def _by_source(self, weights: np.ndarray) -> np.ndarray | csr_matrix:
        width = len(self.snapshot.sources)
        if len(self) == 1:
            # Making a sparse matrix takes longer than one reader's products do.
            return np.bincount(self.sources, weights, width).astype(np.float32)[None]
        entries = weights.astype(np.float32), self.sources, self.offsets
        return csr_matrix(entries, (len(self), width))


@compiled
def _facts(
    at: np.ndarray, offsets: np.ndarray, now: np.ndarray, hour: int, dated: int, gap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    lengths, later = np.empty(len(now), np.int64), np.empty(len(at), np.int64)
    idle, is_visiting = np.empty(len(now)), np.empty(len(now), np.bool_)
    depths = np.empty(len(now), np.int64)
    for reader in range(len(now)):
        start, last = offsets[reader], offsets[reader + 1] - 1
        for place in range(start, last + 1):
            later[place] = last - place
        is_dated = last >= start and at[last] >= dated
        idle[reader] = now[reader] - at[last] / hour if is_dated else np.nan
        is_visiting[reader], first = idle[reader] <= gap / hour, last
        while first > start and at[first] - at[first - 1] <= gap:
            first -= 1
        lengths[reader], depths[reader] = last + 1 - start, (last + 1 - first) * is_visiting[reader]
    return lengths, later, idle, is_visiting, depths


@compiled
def _by_recency(weights: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give what each read weighs, and what each reader's do together, or 1 if that is more."""
    found, totals = np.empty(len(weights)), np.empty(len(offsets) - 1, np.float32)
    for reader in range(len(totals)):
        recency, total = 1.0, 0.0
        for place in range(offsets[reader + 1] - 1, offsets[reader] - 1, -1):
            found[place] = recency * weights[place]
            recency, total = recency * RECENCY, total + found[place]
        totals[reader] = max(total, 1)
    return found, totals


@compiled
def _of_last_read(
    sources: np.ndarray,
    offsets: np.ndarray,
    reader: np.ndarray,
    candidate: np.ndarray,
    affinity: np.ndarray,
) -> np.ndarray:
    found = np.zeros(len(reader), np.float32)
    for pair, own in enumerate(reader):
        if offsets[own + 1] > offsets[own]:
            found[pair] = affinity[sources[offsets[own + 1] - 1], candidate[pair]]
    return found


@compiled
def _closest(
    sources: np.ndarray,
    offsets: np.ndarray,
    reader: np.ndarray,
    candidate: np.ndarray,
    affinity: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    found, most = np.full(len(reader), -1), np.zeros(len(reader), np.float32)
    for pair in range(len(reader)):
        for source in sources[offsets[reader[pair]] : offsets[reader[pair] + 1]]:
            if found[pair] < 0 or affinity[source, candidate[pair]] >= most[pair]:
                found[pair], most[pair] = source, affinity[source, candidate[pair]]
    return found, most
