"""Article vectors that take one learning step at each read, to predict it from the reads before.

A reader's vector u sums X of their last read, Y of the last few and Z of the last 60, with vectors
for how long they were idle, how much they have read, and how deep they are in a visit. The chance
that they read c next is its share of recent clicks times exp(u·V[c]), over a softmax of the most
read. Adagrad updates all of these, and only then is the read counted.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from newsmill.ranking.state import live_vector_loops as loops
from newsmill.ranking.state.counter import Learner, Reads, Setup
from newsmill.ranking.state.histories import HOUR, VISIT_GAP, Histories
from newsmill.ranking.state.live_vector_loops import CONTEXTS, FAST, RIVALS, USE, WIDTH, V, X
from newsmill.ranking.state.newcomers import allowance, is_newcomer
from newsmill.ranking.state.numbering import Growing, as_numbers, with_room
from newsmill.warehouse.columns import flatten, from_matrix, to_lists, to_matrix
from newsmill.warehouse.schemas import REAL, TEXT, TIME, VECTOR, Table, columns

FIRST_SQUARES, SPREAD = 0.1, 0.1
# The half-lives of FAST, SLOW, NEWCOMERS and USE are multiples of the site's pace, which on a busy
# site makes them 10 minutes for FAST and 2 hours for SLOW.
HALF_LIVES = np.array([1 / 13, 1, 1, 5])
# An article leaves when its use has fallen below this, or when too many are used more.
LEAST_USE, MOST_ARTICLES = 2.0**-8, 50_000
# Counts are stored as of a base time. After so many times the pace it moves, and articles leave.
REBASE_AFTER = 4


class LiveVectors(Learner):
    """Slot 0 holds the site's totals, the next hold the contexts in X, and the rest articles."""

    name = "vectors"
    table = Table(
        "live_vectors",
        columns(
            article_id=TEXT, vectors=VECTOR, squares=VECTOR, counts=pa.list_(REAL), counted_at=TIME
        ),
    )

    def __init__(self, setup: Setup) -> None:
        self._ids, self._pace, self._newcomer_ratio = (
            setup.ids,
            setup.half_life,
            setup.newcomer_ratio,
        )
        self._base, self._slots = setup.now, Growing(setup.ids, np.int32)
        size = 1 + CONTEXTS
        blank = (
            np.zeros((size, 4, WIDTH), np.float32),
            np.full((size, 4), FIRST_SQUARES, np.float32),
        )
        self._fill(np.full(size, -1, np.int32), *blank, np.zeros((size, 4)))

    def _fill(
        self, articles: np.ndarray, vectors: np.ndarray, squares: np.ndarray, counts: np.ndarray
    ) -> None:
        self._articles, self._vectors, self._squares, self._counts = (
            articles,
            vectors,
            squares,
            counts,
        )
        self._size, slots = len(articles), np.arange(1 + CONTEXTS, len(articles), dtype=np.int32)
        self._slots.array[:] = 0
        self._slots.array[articles[slots]] = slots
        most_read = np.lexsort((self._ids.hashes[articles[slots]], -counts[slots, FAST]))[:RIVALS]
        self._rivals = np.pad(slots[most_read], (0, RIVALS - len(most_read)))

    def learn(self, reads: Reads) -> None:
        hours, histories = reads.hours, reads.histories
        # Ties break by the article and by the read before, which no numbering changes.
        before, hashes = reads.earlier(1)[0], self._ids.hashes
        ties = histories.at[before], hashes[histories.article[before]], hashes[reads.articles]
        order = np.lexsort((*ties, hours))
        if self._counts[0].any():
            # A read that comes much too late says nothing of what is read now.
            order = order[hours[order] >= self._base - self._pace]
        is_new = is_newcomer(reads)
        epochs = hours[order] // (REBASE_AFTER * self._pace)
        ends = (epochs[1:] != epochs[:-1]).nonzero()[0] + 1
        for first, end in pairwise([0, *ends.tolist(), len(order)]) if len(order) else ():
            part = order[first:end]
            start = hours[part[0]] // (REBASE_AFTER * self._pace) * REBASE_AFTER * self._pace
            if not self._counts[0].any():
                self._base = start
            if start > self._base or self._size > 2 * MOST_ARTICLES:
                self._rebase(max(start, self._base))
            self._admit(reads.articles[part])
            weights = np.exp2((hours[part] - self._base)[:, None] / (HALF_LIVES * self._pace))
            model = self._vectors, self._squares, self._counts, self._rivals, self._slots.array
            own = reads.places[part], reads.firsts[part], is_new[part], weights
            limits = allowance(self._newcomer_ratio)
            loops.learn(*model, histories.article, histories.at, *own, *limits, HOUR, VISIT_GAP)

    def _admit(self, articles: np.ndarray) -> None:
        """Give new articles a slot. Their first vectors come from their ids, in any process."""
        if (known := self._slots.array[articles]).all():
            return
        new = np.unique(articles[known == 0])
        slots = slice(self._size, self._size + len(new))
        self._articles, self._counts = (
            with_room(a, slots.stop) for a in (self._articles, self._counts)
        )
        self._vectors, self._squares = (
            with_room(a, slots.stop) for a in (self._vectors, self._squares)
        )
        self._articles[slots], self._squares[slots] = new, FIRST_SQUARES
        self._vectors[slots, X:] = _noise(self._ids.hashes[new], 3 * WIDTH).reshape(-1, 3, WIDTH)
        self._slots.array[new], self._size = np.arange(slots.start, slots.stop), slots.stop

    def _rebase(self, now: float) -> None:
        counts = self._counts[: self._size] * self._decay(now)
        counts[counts < 1e-200] = 0
        use = counts[1 + CONTEXTS :, USE]
        least = np.sort(use)[-MOST_ARTICLES - 1] if len(use) > MOST_ARTICLES else 0
        kept = np.flatnonzero(np.append(np.ones(1 + CONTEXTS, bool), use > max(least, LEAST_USE)))
        self._base = now
        self._fill(self._articles[kept], self._vectors[kept], self._squares[kept], counts[kept])

    def _decay(self, now: float) -> np.ndarray:
        return np.exp2((self._base - now) / (HALF_LIVES * self._pace))

    def shares(self, articles: np.ndarray, now: float) -> np.ndarray:
        """Give the chance of each being read next by a reader of whom nothing is known."""
        return loops.click_shares(self._counts, self._slots.array[articles], self._decay(now))

    def vectors(self, articles: np.ndarray, kind: int = V) -> np.ndarray:
        """An article that has none gets zeros."""
        return self._vectors.reshape(-1, WIDTH).take(4 * self._slots.array[articles] + kind, 0)

    def products(self, readers: np.ndarray, articles: np.ndarray) -> np.ndarray:
        """Give u·V, as readers by articles."""
        if len(readers) != 1:
            return readers @ self.vectors(articles).T
        # For one reader, copying the articles' vectors would take longer than the products do.
        return loops.dot_products(self._vectors, self._slots.array[articles], readers[0])[None]

    def strongest_reads(
        self, reads: Histories, reader: np.ndarray, articles: np.ndarray
    ) -> np.ndarray:
        """For each of some readers, give the latest of the reads that speak most for an article."""
        pairs = as_numbers(reader), as_numbers(articles)
        return loops.strongest_reads(
            self._vectors, self._slots.array, reads.article, reads.offsets, *pairs
        )

    def readers(self, reads: Histories, hours: np.ndarray) -> np.ndarray:
        """Give u for each reader, as of their request."""
        times = (hours * HOUR).astype(np.int64)
        known = (
            self._vectors,
            self._counts,
            self._slots.array,
            reads.article,
            reads.at,
            reads.offsets,
        )
        return loops.reader_vectors(*known, times, HOUR, VISIT_GAP)

    def save(self, now: float) -> dict[str, object]:
        size, named = self._size, self._ids.named(self._articles[1 + CONTEXTS : self._size])
        counts = self._counts[:size] * self._decay(now)
        return {
            "article_id": pa.concat_arrays([pa.nulls(1 + CONTEXTS, TEXT), named]),
            "vectors": from_matrix(self._vectors[:size].reshape(size, -1)),
            "squares": from_matrix(self._squares[:size]),
            "counts": to_lists(counts.ravel(), np.arange(size + 1) * 4),
        }

    def merge(self, rows: pa.Table, counted_at: float) -> None:
        """Vectors can't be added up, so these replace all that was learned."""
        named = self._ids.of(rows["article_id"][1 + CONTEXTS :])
        vectors, self._base = to_matrix(rows["vectors"]).reshape(-1, 4, WIDTH), counted_at
        counts = flatten(rows["counts"])[0].to_numpy().reshape(-1, 4).copy()
        articles = np.append(np.full(1 + CONTEXTS, -1, np.int32), named)
        self._fill(articles, vectors, to_matrix(rows["squares"]), counts)


def _noise(hashes: np.ndarray, width: int) -> np.ndarray:
    """Give each hash a row of uniform numbers whose standard deviation is `SPREAD`."""
    bits: np.ndarray = hashes.view(np.uint64)[:, None] + np.arange(width, dtype=np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(factor)
    return ((bits >> np.uint64(40)) / 2**24 - 0.5) * SPREAD * 12**0.5
