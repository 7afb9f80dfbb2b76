"""The decayed counts of the collaborative jobs, advancing with a log."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from newsmill.jobs.collaborative.covisits import CovisitSettings
from newsmill.jobs.evaluation.log import HOUR, UNDATED, Log
from newsmill.models.inference.decay import FAINTEST, HORIZON
from newsmill.warehouse.columns import owners, spans
from newsmill.warehouse.schemas import HALF_LIFE_HOURS


class Stream:
    """Events in the order of their times, which are taken a stretch at a time."""

    def __init__(self, at: np.ndarray, half_lives: Sequence[float]) -> None:
        self._order = np.argsort(at, kind="stable")
        self._at = at[self._order]
        self._half_lives = np.array(half_lives)[:, None] * HOUR
        self._done, self._now = 0, UNDATED

    def advance(self, now: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the new events, and for each half-life their weights and the old ones' decay."""
        new = slice(self._done, int(np.searchsorted(self._at, now)))
        decay = 0.5 ** ((now - self._now) / self._half_lives)
        self._done, self._now = new.stop, now
        return self._order[new], 0.5 ** ((now - self._at[new]) / self._half_lives), decay


class ArticleTally:
    """`values` is half-lives by articles."""

    def __init__(
        self, articles: int, article: np.ndarray, at: np.ndarray, amount: np.ndarray
    ) -> None:
        self.values = np.zeros((len(HALF_LIFE_HOURS), articles))
        self.last = np.full(articles, UNDATED)
        counts = (amount > 0) & (at != UNDATED)
        self._article, self._at, self._amount = article[counts], at[counts], amount[counts]
        self._stream = Stream(self._at, list(HALF_LIFE_HOURS.values()))

    def advance(self, now: int) -> None:
        if not len(self._at):
            return
        new, weights, decay = self._stream.advance(now)
        self.values *= decay
        for values, weight in zip(self.values, weights, strict=True):
            np.add.at(values, self._article[new], weight * self._amount[new])
        np.maximum.at(self.last, self._article[new], self._at[new])


class EdgeTally:
    """Edges from owners, which are stories or clusters, to articles."""

    def __init__(
        self,
        owner: np.ndarray,
        article: np.ndarray,
        at: np.ndarray,
        amount: np.ndarray,
        half_life: float,
    ) -> None:
        keys, self._edge = np.unique(owner.astype(np.int64) << 32 | article, return_inverse=True)
        self._owners, self._articles = keys >> 32, keys & 0xFFFFFFFF
        self._weights, self._amount = np.zeros(len(keys)), amount
        self._stream = Stream(at, [half_life])
        self.arrivals = np.zeros(0)

    def advance(self, now: int) -> None:
        new, weights, decay = self._stream.advance(now)
        added = weights[0] * self._amount[new]
        self._weights *= decay[0]
        np.add.at(self._weights, self._edge[new], added)
        arrivals = np.bincount(self._articles[self._edge[new]], added, len(self.arrivals)) * 1.0
        arrivals[: len(self.arrivals)] += self.arrivals * decay[0]
        self.arrivals = arrivals

    def of(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the edges of some owners: the owner's place among them, article and weight."""
        edges, offsets = spans(*(np.searchsorted(self._owners, wanted + n) for n in (0, 1)))
        weights = self._weights.take(edges)
        live = np.flatnonzero(weights >= FAINTEST)
        owner = owners(np.searchsorted(live, offsets))
        return owner, self._articles.take(edges.take(live)), weights.take(live)


class ClassTally:
    """`values` is articles by PLSI classes."""

    def __init__(self, log: Log, reads: np.ndarray, classes: np.ndarray, half_life: float) -> None:
        """`classes` has a row for each distinct reader of the reads, in ascending order."""
        self._reader = np.unique(log.reads.reader[reads], return_inverse=True)[1]
        self._article, self._amount = log.reads.article[reads], log.read_weights[reads]
        self._stream, self._classes = Stream(log.reads.at[reads], [half_life]), classes
        self.values = np.zeros((len(log.stories), classes.shape[1]), np.float32)
        self.total = np.zeros(classes.shape[1])

    def advance(self, now: int) -> None:
        new, weights, decay = self._stream.advance(now)
        articles, row = np.unique(self._article[new], return_inverse=True)
        clicks = (weights[0] * self._amount[new]).astype(np.float32), (row, self._reader[new])
        added = csr_matrix(clicks, (len(articles), len(self._classes))) @ self._classes
        self.values *= np.float32(decay.item())
        self.values[articles] += added
        self.total = self.total * decay.item() + added.sum(0)


def article_tallies(log: Log) -> dict[str, ArticleTally]:
    """Give each of `COUNTS`."""
    size, shown, lists = len(log.stories), log.shown, owners(log.impressions.offsets)
    chance = np.bincount(lists, log.clicked) / np.diff(log.impressions.offsets)
    amounts = {"views": 1, "taken": log.clicked, "expected": chance[lists]}
    return {"clicks": ArticleTally(size, log.reads.article, log.reads.at, log.read_weights)} | {
        name: ArticleTally(size, shown.article, shown.at, amount * log.shown_weights)
        for name, amount in amounts.items()
    }


def within_horizon(log: Log, start: int, end: int, half_life: float) -> np.ndarray:
    """Give the reads that count at some time from `start` to `end`."""
    since = start - int(HORIZON * half_life * HOUR)
    return np.flatnonzero((log.reads.at >= since) & (log.reads.at < end))


def covisit_tally(
    log: Log, reads: np.ndarray, half_life: float, settings: CovisitSettings
) -> EdgeTally:
    events = log.reads
    first = events.index(events.reader[reads], events.at[reads] - int(settings.window_hours * HOUR))
    earlier, offsets = spans(np.maximum(first, reads - settings.max_lookback), reads)
    later = reads[owners(offsets)]
    ends = events.article[earlier], events.article[later]
    return EdgeTally(*ends, events.at[later], log.read_weights[later], half_life)


def cluster_tally(log: Log, reads: np.ndarray, half_life: float) -> EdgeTally:
    clusters, offsets = log.clusters(log.reads.reader[reads])
    read = reads[owners(offsets)]
    article, at = log.reads.article[read], log.reads.at[read]
    return EdgeTally(clusters, article, at, log.read_weights[read], half_life)
