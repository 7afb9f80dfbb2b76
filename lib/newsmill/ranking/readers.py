"""What the scorer knows of a batch of readers."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.ranking.snapshot import Snapshot
from newsmill.warehouse.columns import owners, spans

# Reads that the item-to-item signals look back on, and what each weighs beside the next.
RECENT_READS = 100
RECENCY = 0.97

Pairs = tuple[np.ndarray, np.ndarray]
"""An index into readers by candidates, in the order of the readers."""


class Readers:
    """Readers, as arrays over one snapshot's stories. A subclass gives the facts."""

    snapshot: Snapshot
    lengths: np.ndarray
    idle_hours: np.ndarray
    """Since the last read, or NaN."""
    sources: np.ndarray
    """The latest reads that are sources, oldest first and flattened by `offsets`."""
    offsets: np.ndarray
    later_reads: np.ndarray
    """How many followed each of them."""
    classes: np.ndarray
    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def read(self) -> np.ndarray:
        """Readers by candidates: whether it, or a near-duplicate of it, was read."""
        raise NotImplementedError

    @cached_property
    def cluster_shares(self) -> np.ndarray:
        """Readers by candidates: the story's share of a cluster's clicks, summed over clusters."""
        raise NotImplementedError

    @cached_property
    def weight(self) -> np.ndarray:
        """What each reader's latest reads weigh together, or 1 if that is more."""
        return np.maximum(self.summed(np.ones(len(self.snapshot.source_clicks), np.float32)), 1)

    @cached_property
    def lift(self) -> np.ndarray:
        """Readers by candidates: the latest reads' covisit lifts, damped as they overlap."""
        return self.summed(self.snapshot.covisit_lifts) / np.sqrt(self.weight)[:, None]

    def summed(self, of_sources: np.ndarray | csr_matrix) -> np.ndarray:
        """Sum the rows of each reader's latest reads, weighted by how late they are."""
        sums = self._recent @ of_sources
        return sums if isinstance(sums, np.ndarray) else sums.toarray()

    def behind(self, pairs: Pairs, affinity: np.ndarray) -> tuple[np.ndarray, ...]:
        """Give each pair with each of its reader's latest reads: pair, read and their affinity."""
        reads, offsets = spans(self.offsets[pairs[0]], self.offsets[pairs[0] + 1])
        pair = owners(offsets)
        return pair, reads, affinity[self.sources[reads], pairs[1][pair]]

    def of_last_read(self, pairs: Pairs, affinity: np.ndarray) -> np.ndarray:
        """Give each candidate's affinity to its reader's last read."""
        last, is_last = np.full(len(self), -1), self.later_reads == 0
        last[owners(self.offsets)[is_last]] = self.sources[is_last]
        source, found = last[pairs[0]], np.zeros(len(pairs[0]), np.float32)
        found[source >= 0] = affinity[source[source >= 0], pairs[1][source >= 0]]
        return found

    @cached_property
    def _recent(self) -> np.ndarray | csr_matrix:
        weights, width = RECENCY**self.later_reads, len(self.snapshot.source_clicks)
        if len(self) == 1:
            # Making a sparse matrix takes longer than one reader's products do.
            return np.bincount(self.sources, weights, width).astype(np.float32)[None]
        entries = weights.astype(np.float32), self.sources, self.offsets
        return csr_matrix(entries, (len(self), width))
