"""Articles that are among the nearest, by vector, to most of the reader's latest reads.

They become candidates even if they are neither new nor popular, and the best gets a place.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from newsmill.ranking.candidates import Leads
from newsmill.ranking.readers import Pairs, Readers
from newsmill.ranking.signals.signal import Cause, Search, Signal, name_reads
from newsmill.ranking.snapshot import unit

NAME = "nearest"
LATEST_READS, NEIGHBOURS, MOST_CANDIDATES = 5, 20, 5
# Reads that are compared with the searched articles at once.
CHUNK = 512


class _Index(NamedTuple):
    """The searched articles change each hour. Newer ones are candidates anyway."""

    made_for: tuple[float, int]
    """The hour, and the articles' revision."""
    rows: np.ndarray
    numbers: np.ndarray
    directions: np.ndarray
    neighbours: dict[int, list[int]]
    """By a vector's row, the nearest first."""


def _index(search: Search) -> _Index:
    articles, hour = search.articles, search.common.moment.hour
    index: _Index | None = search.state.caches.get(NAME)
    if index is None or index.made_for != (hour, articles.revision):
        with_vector = np.flatnonzero(articles.vector_rows.array)
        numbers = search.common.chooser.searched(with_vector, search.common.moment)
        rows, made_for = articles.vector_rows.array[numbers], (hour, articles.revision)
        if index and np.array_equal(rows, index.rows):
            index = index._replace(made_for=made_for)
        else:
            index = _Index(made_for, rows, numbers, unit(articles.vectors(numbers)), {})
        search.state.caches[NAME] = index
    return index


def _neighbours(search: Search, reads: np.ndarray) -> list[list[int]]:
    index, rows = _index(search), search.articles.vector_rows.array
    new = np.array(
        [n for n in np.unique(reads).tolist() if rows[n] not in index.neighbours], np.int32
    )
    for start in range(0, len(new), CHUNK):
        some = new[start : start + CHUNK]
        closeness = unit(search.articles.vectors(some)) @ index.directions.T
        for read, own in zip(some.tolist(), closeness, strict=True):
            index.neighbours[rows[read]] = _standing_out(own, index.numbers, read)
    return [index.neighbours[row] for row in rows[reads].tolist()]


def _standing_out(closeness: np.ndarray, numbers: np.ndarray, read: int) -> list[int]:
    """Give the nearest articles, as far as they are nearer to the very nearest than to the mean."""
    count = min(NEIGHBOURS + 1, len(numbers))
    best = np.argpartition(closeness, -count)[-count:] if count else np.zeros(0, np.int64)
    best = best[np.argsort(-closeness[best])]
    if not len(best := best[numbers[best] != read]):
        return []
    is_near = closeness[best] > (closeness[best[0]] + closeness.mean()) / 2
    return list(numbers[best[is_near]].tolist())


def leads(search: Search) -> Leads | None:
    """Each of the latest reads votes for its neighbours."""
    articles, reads = search.articles, search.readers.reads
    if not articles.has_vectors:
        return None
    latest = reads.latest(LATEST_READS)
    latest = latest.where(articles.vector_rows.array[latest.article] > 0)
    if not len(latest.events):
        return None
    neighbours, read, found = _neighbours(search, latest.article), latest.article.tolist(), []
    for reader in np.flatnonzero(np.diff(latest.offsets)).tolist():
        own = range(latest.offsets[reader + 1] - 1, latest.offsets[reader] - 1, -1)
        votes = Counter(other for place in own for other in neighbours[place])
        known = reads.article[reads.offsets[reader] : reads.offsets[reader + 1]]
        elected = [a for a, count in votes.most_common() if count > len(own) / 2 and a not in known]
        for article in elected[:MOST_CANDIDATES]:
            cause = next(read[place] for place in own if article in neighbours[place])
            found.append((reader, article, votes[article], cause))
    return Leads(*np.array(found, np.int64).reshape(-1, 4).T)


def score(readers: Readers) -> np.ndarray | None:
    """One vote gives a half, which is too little for the reserved place."""
    found = readers.leads(NAME)
    return None if found is None else readers.spread(found, found.strength / (found.strength + 1))


def _cause(readers: Readers, pairs: Pairs) -> np.ndarray:
    found = readers.leads(NAME)
    assert found
    return readers.spread(found, found.cause, np.int32)[pairs]


SIGNAL = Signal(
    score,
    meaning="Whether most of the reader's last five reads have the article among their nearest.",
    weight=0.05,
    source="text",
    strong=1,
    reason="Close to {}",
    cause=Cause(_cause, name_reads),
    leads=leads,
    reserved_rank=8,
)
