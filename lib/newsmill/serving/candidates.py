"""Chooses a list's candidates as the job `candidates` does, without going through all articles."""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from newsmill.models.inference.decay import TO_HOURLY
from newsmill.serving.article_index import ArticleIndex
from newsmill.serving.stores.counts import COLUMNS, FIRST_SEEN, SPANS, TIME
from newsmill.serving.stores.story_table import StoryTable
from newsmill.warehouse.decisions.rules import USABLE

MAX_POOLS, MAX_TOUCHES = 64, 100


class Moment(NamedTuple):
    """Hours since 1970. The two differ where an old log is served."""

    counted: float
    """Counts decay to this, and ages count up to it."""
    public: float
    """What is published or free of embargo by this may be shown."""


@dataclass
class _Pool:
    """All that can become a candidate within the shortest half-life, in which no rate halves."""

    start: Moment
    revisions: int
    numbers: np.ndarray
    """Newest first."""
    dates: np.ndarray
    clicks: np.ndarray
    """Articles by half-lives, as of the start."""
    touched: list[np.ndarray] = field(default_factory=list)

    def covers(self, moment: Moment) -> bool:
        later = moment.counted - self.start.counted
        return 0 <= later <= SPANS.min() and moment.public >= self.start.public

    def rates(self, now: float) -> np.ndarray:
        weights = TO_HOURLY * np.exp2((self.start.counted - now) / SPANS)
        return (self.clicks @ weights).astype(np.float32)


class Candidates:
    def __init__(self, article_index: ArticleIndex, stories: StoryTable, settings: dict) -> None:
        self._article_index, self._stories = article_index, stories
        self._most_read, self._newest = settings["most_read"], settings["newest"]
        self._max_age = article_index.rules.max_age_hours or np.inf
        self._pools: dict[str | None, _Pool] = {}

    def touch(self, numbers: np.ndarray) -> None:
        """Hear of articles whose counts have changed."""
        for category, pool in list(self._pools.items()):
            pool.touched.append(numbers)
            if len(pool.touched) > MAX_TOUCHES:
                del self._pools[category]

    def choose(self, moment: Moment, category: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Give the candidates and their dates, the most read first."""
        pool = self._pool(moment, category)
        listable = self.listable(pool.numbers, pool.dates, moment)
        numbers, dates = pool.numbers[listable], pool.dates[listable]
        rates = pool.rates(moment.counted)[listable]
        # Positive floats sort as their bits do. With its place in it, a key settles ties too.
        keys = np.arange(len(rates)) - (rates.view(np.int32).astype(np.int64) << 32)
        order = np.sort(keys) & 0xFFFFFFFF
        chosen = order < self._newest
        chosen[: min(self._most_read, np.count_nonzero(rates))] = True
        if len(dates) and np.isnan(dates[-1]) and not np.isnan(dates[0]):
            chosen &= ~np.isnan(dates[order])
        order = order[chosen]
        return numbers[order], dates[order]

    def dates(self, numbers: np.ndarray) -> np.ndarray:
        """Date articles, the undated by the logs. NaN is left where they don't either."""
        given, seen = (
            self._article_index.dated_at[numbers],
            self._stories.records[numbers, FIRST_SEEN],
        )
        dates = np.where(np.isnan(given) & np.isfinite(seen), seen, given)
        return np.fmax(dates, self._article_index.embargoed_until[numbers])

    def listable(self, numbers: np.ndarray, dates: np.ndarray, moment: Moment) -> np.ndarray:
        is_public = self._article_index.are_public(numbers, moment.public)
        return is_public & self._allowed(numbers, dates, moment)

    def _allowed(self, numbers: np.ndarray, dates: np.ndarray, moment: Moment) -> np.ndarray:
        return self._article_index.is_allowed[numbers] & ~(dates < moment.counted - self._max_age)

    def _clicks(self, numbers: np.ndarray, now: float) -> np.ndarray:
        records = self._stories.records.take(numbers, 0).T
        return (records[COLUMNS["clicks"]] * np.exp2((records[TIME] - now) / SPANS[:, None])).T

    def _pool(self, moment: Moment, category: str | None) -> _Pool:
        pool, revisions = self._pools.get(category), self._article_index.revisions
        if pool is None or pool.revisions != revisions or not pool.covers(moment):
            numbers = self._likely(
                self._within(category, np.arange(len(self._article_index))), moment
            )
            numbers, dates = self._sorted(numbers)
            pool = _Pool(moment, revisions, numbers, dates, self._clicks(numbers, moment.counted))
            if len(self._pools) >= MAX_POOLS:
                self._pools.clear()
            self._pools[category] = pool
        if pool.touched:
            self._update(pool, self._within(category, np.unique(np.concatenate(pool.touched))))
            pool.touched.clear()
        return pool

    def _update(self, pool: _Pool, touched: np.ndarray) -> None:
        is_touched = np.zeros(len(self._article_index), bool)
        is_touched[touched] = True
        kept = np.flatnonzero(~is_touched[pool.numbers])
        numbers = np.concatenate([pool.numbers[kept], touched])
        dates = np.concatenate([pool.dates[kept], self.dates(touched)])
        clicks = np.concatenate([pool.clicks, self._clicks(touched, pool.start.counted)])
        rows = np.concatenate([kept, np.arange(len(pool.clicks), len(clicks))])
        order = self._newest_first(numbers, dates)
        pool.numbers, pool.dates = numbers[order], dates[order]
        pool.clicks = clicks.take(rows[order], 0)

    def _within(self, category: str | None, numbers: np.ndarray) -> np.ndarray:
        if category is None:
            return numbers
        articles = self._article_index
        return numbers[
            np.array([category in articles[n].categories for n in numbers.tolist()], bool)
        ]

    def _likely(self, numbers: np.ndarray, moment: Moment) -> np.ndarray:
        dates, rates = self.dates(numbers), self._clicks(numbers, moment.counted) @ TO_HOURLY
        lasts = self.listable(numbers, dates, moment._replace(counted=moment.counted + SPANS.min()))
        is_read = (rates.astype(np.float32) > 0) & (
            rates >= _least(rates[lasts], self._most_read) / 2
        )
        known = np.nan_to_num(dates, nan=-np.inf)
        is_new = known >= _least(known[lasts], self._newest)
        may = self._allowed(numbers, dates, moment) & (
            self._article_index.statuses[numbers] == USABLE
        )
        # Where nothing is dated, every article is as new as any other.
        newest = self._sorted(numbers[is_new & lasts])[0][: self._newest]
        return np.union1d(newest, numbers[may & (is_read | is_new & ~lasts)])

    def _sorted(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        dates = self.dates(numbers)
        order = self._newest_first(numbers, dates)
        return numbers[order], dates[order]

    def _newest_first(self, numbers: np.ndarray, dates: np.ndarray) -> np.ndarray:
        # Complex numbers sort by both parts. Unlike `lexsort`, this is quick where few have moved.
        keys = np.fmin(-dates, sys.float_info.max) + 1j * self._article_index.shuffled[numbers]
        return keys.argsort(kind="stable")


def _least(values: np.ndarray, best: int) -> float:
    """Give the least of the `best` greatest values."""
    if not 0 < best <= len(values):
        return -np.inf if best else np.inf
    return float(np.partition(values, -best)[-best])
